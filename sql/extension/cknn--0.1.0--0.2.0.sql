\echo Use "ALTER EXTENSION cknn UPDATE TO '0.2.0'" to load this file. \quit

-- Users' views and grants refer to the objects of 0.1.0, so none is dropped.
