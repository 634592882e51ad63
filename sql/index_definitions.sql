-- index_definition either runs and then serves its model, or is NULL.

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never
SET client_min_messages = warning;
CREATE SCHEMA app;
SET search_path = app, public;
SET enable_seqscan = off;

CREATE FUNCTION outcome(source regclass, features text, scale text = NULL, filter text = NULL)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    definition text;
BEGIN
    PERFORM cknn_create_model('m', 'regression', source, features, 'y', scale => scale,
                              filter => filter, id => 'id');
    SELECT index_definition INTO definition FROM cknn_models WHERE name = 'm';
    IF definition IS NOT NULL THEN
        EXECUTE definition;
        PERFORM cknn_predict_value('m', jsonb_build_object(features, 1));
        definition = (SELECT route FROM cknn_stats());
    END IF;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
    RETURN coalesce(definition, 'none');
END $$;

SELECT string_agg(quote_literal(i), ',') AS labels FROM generate_series(1, 600) i \gset
CREATE TYPE many AS ENUM (:labels);
CREATE TABLE plain (id int, x int, e many, y int, stored int GENERATED ALWAYS AS (2 * x) STORED,
                    stored_e many GENERATED ALWAYS AS (e) STORED);
CREATE TABLE parted (id int, x int, e many, y int) PARTITION BY RANGE (id);
CREATE TABLE part PARTITION OF parted DEFAULT;
CREATE TYPE shape AS (id int, x int, e many, y int);
CREATE TABLE typed OF shape;

-- So many labels need a new column, which only the first of these can have.
SELECT source, outcome(source::regclass, number), outcome(source::regclass, number, '{2}'),
       outcome(source::regclass, label)
FROM (VALUES ('plain', 'x', 'e'), ('plain', 'stored', 'stored_e'), ('part', 'x', 'e'),
             ('typed', 'x', 'e')) s (source, number, label);

-- A partition's model can use the column of its parent's.
SELECT cknn_create_model('child', 'regression', 'part', 'e', 'y', id => 'id');
SELECT cknn_materialize('child');
SELECT cknn_materialize(cknn_create_model('parent', 'regression', 'parted', 'e', 'y', id => 'id'));
SELECT index_definition FROM cknn_models WHERE name = 'child' \gexec

-- Filters that no index can have as its predicate
SELECT outcome('plain', 'x', filter => filter)
FROM unnest(ARRAY['tableoid > 0', 'plain IS NOT NULL',
                  (SELECT format('id NOT IN (%s)', string_agg(hashint4(i)::text, ','))
                   FROM generate_series(1, 3000) i)]) filter;

-- Virtual columns, from PostgreSQL 18 on
DO $$ BEGIN
    IF current_setting('server_version_num')::int >= 180000 THEN
        EXECUTE 'ALTER TABLE plain ADD virtual int GENERATED ALWAYS AS (2 * x) VIRTUAL';
        ASSERT outcome('plain', 'virtual') = 'none';
        ASSERT outcome('plain', 'x', filter => 'virtual > 0') = 'index';
    END IF;
END $$;

DROP SCHEMA app CASCADE;
