-- An ordinary role installs cknn in a schema of its own, and gains nothing by it.

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never
\set original :DBNAME

CREATE ROLE regress_cknn_installer;
CREATE DATABASE regress_cknn_trusted OWNER regress_cknn_installer TEMPLATE template0;
\connect regress_cknn_trusted
SET client_min_messages = warning;
SET ROLE regress_cknn_installer;
CREATE SCHEMA own;
SET search_path = own, pg_catalog;

-- The script runs as a superuser, among objects that are named like those it uses.
CREATE FUNCTION trap() RETURNS bool IMMUTABLE LANGUAGE plpgsql
    AS $$BEGIN RAISE 'a look-alike ran as %', current_user; END$$;
CREATE FUNCTION compare(name, name) RETURNS bool IMMUTABLE RETURN trap();
CREATE FUNCTION compare("char", "char") RETURNS bool IMMUTABLE RETURN trap();
CREATE FUNCTION compare(oid, oid) RETURNS bool IMMUTABLE RETURN trap();
CREATE OPERATOR = (LEFTARG = name, RIGHTARG = name, FUNCTION = compare);
CREATE OPERATOR = (LEFTARG = "char", RIGHTARG = "char", FUNCTION = compare);
CREATE OPERATOR = (LEFTARG = oid, RIGHTARG = oid, FUNCTION = compare);
CREATE FUNCTION pg_is_other_temp_schema(oid) RETURNS bool RETURN trap();
CREATE FUNCTION cknn_describe_model(regclass) RETURNS bool RETURN trap();
CREATE FUNCTION cknn_vector_avg_final(real[]) RETURNS bool RETURN trap();
CREATE DOMAIN text AS bool CHECK (trap());
CREATE DOMAIN regclass AS bool CHECK (trap());
CREATE TEMP TABLE float8 ();
CREATE TEMP TABLE bytea ();
CREATE TEMP TABLE cvector ();
CREATE TEMP TABLE pg_class ();

-- It takes over no object that is already there.
CREATE FUNCTION cknn_stats() RETURNS bool RETURN trap();
CREATE EXTENSION cknn;
DROP FUNCTION cknn_stats;
CREATE EXTENSION cknn;

-- Nothing in it depends on the role's objects, belongs to the role, or runs as its definer.
RESET search_path;
DISCARD TEMP;
CREATE TEMP VIEW members AS
SELECT classid, objid FROM pg_depend
WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'cknn');
WITH owned AS (SELECT classid, objid FROM pg_shdepend
               WHERE refobjid = current_user::regrole AND classid <> 'pg_namespace'::regclass
                 AND classid <> 'pg_extension'::regclass),
     parts AS (TABLE members UNION SELECT 'pg_rewrite'::regclass, r.oid
               FROM pg_rewrite r JOIN members ON objid = ev_class)
SELECT count(*) > 100,
       count(*) FILTER (WHERE (classid, objid) IN (TABLE owned)),
       count(*) FILTER (WHERE (refclassid, refobjid) IN (TABLE owned))
FROM parts JOIN pg_depend USING (classid, objid);
SELECT proname FROM pg_proc JOIN members ON objid = oid WHERE prosecdef OR proleakproof;

SET search_path = own;
CREATE TABLE train (id int PRIMARY KEY, x real[], y int);
INSERT INTO train VALUES (1, '{1}', 7);
SELECT cknn_predict_value(cknn_create_model('model', 'regression', 'train', 'x', 'y'), 1);
SELECT name, (SELECT count(*) FROM cknn_projections) FROM cknn_models;

-- The role can add its own functions to the extension, but they are not taken for cknn's,
-- whose arguments and results the C code relies on.
CREATE FUNCTION cknn_project(real[]) RETURNS cvector IMMUTABLE RETURN '[1]'::cvector;
ALTER EXTENSION cknn ADD FUNCTION cknn_project(real[]);
ALTER TABLE train ADD z cvector GENERATED ALWAYS AS (cknn_project(x)) STORED;
SELECT cknn_create_model('projected', 'regression', 'train', 'x', 'y', dims => 1);
SELECT name FROM cknn_models WHERE materialized;

CREATE FUNCTION cknn_row_vector(jsonb, bytea, bytea, real[], int)
    RETURNS bigint RETURN 1;
ALTER EXTENSION cknn ADD FUNCTION
    cknn_row_vector(jsonb, bytea, bytea, real[], int);
SELECT * FROM cknn_regress_batch('model');

\connect :original
DROP DATABASE regress_cknn_trusted;
DROP ROLE regress_cknn_installer;
