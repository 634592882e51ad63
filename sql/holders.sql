-- Large numbers are kept in a function, for just as long as something uses it.

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never
SET client_min_messages = warning;
SET enable_seqscan = off;

CREATE ROLE regress_cknn_owner;
CREATE ROLE regress_cknn_other;
CREATE SCHEMA data AUTHORIZATION regress_cknn_owner;
CREATE SCHEMA app;
GRANT ALL ON SCHEMA app TO PUBLIC;
SET search_path = app, data, public;
ALTER DEFAULT PRIVILEGES FOR ROLE regress_cknn_owner REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
SET ROLE regress_cknn_owner;

-- The schema of each such function
CREATE VIEW holders AS
SELECT coalesce(string_agg(regexp_replace(pronamespace::regnamespace::text, '_\d+', ''), ' '), 'none')
FROM pg_proc WHERE proname LIKE 'cknn\_numbers\_%';
GRANT SELECT ON holders TO PUBLIC;

CREATE FUNCTION point(i int) RETURNS cvector IMMUTABLE
    RETURN ARRAY(SELECT i * j % 101 FROM generate_series(2, 41) j);
CREATE FUNCTION model(name text, source regclass = NULL) RETURNS regclass
    RETURN cknn_create_model(name, 'regression', coalesce(source, 'train'::text::regclass),
                             'x', 'y', id => 'id', k => 1, dims => 4, method => 'pca');
CREATE FUNCTION index(model regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (SELECT index_definition FROM cknn_models m WHERE m.model = index.model);
END $$;

-- Row 7 is its own nearest neighbor.
CREATE FUNCTION ask(model regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    value float8 = cknn_predict_value(model, point(7));
BEGIN
    RETURN value || ' by ' || (SELECT route FROM cknn_stats());
END $$;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA app TO PUBLIC;

CREATE TABLE data.train (id int, x cvector(40), y int);
INSERT INTO train SELECT i, point(i), i FROM generate_series(1, 60) i;

-- Small numbers and recipes need none, and a failed call leaves none.
SELECT cknn_create_model('small', 'regression', 'train', 'x', 'y', id => 'id', dims => 1,
                         method => 'pca'),
       cknn_create_model('recipe', 'regression', 'train', 'x', 'y', id => 'id', dims => 4);
SELECT model('m'), 1 / (random() * 0)::int;
TABLE holders;
DROP VIEW small, recipe;

-- One statement makes the index, and adds no column.
SELECT model('m');
SELECT regexp_replace(index_definition, '[-0-9a-f]{16,}', '#', 'g') FROM cknn_models;
SELECT replace(index_definition, 'INDEX', 'INDEX CONCURRENTLY nearest') AS create_index
FROM cknn_models \gset
:create_index;
SELECT ask('m'), (TABLE holders);

-- Other numbers replace it, once the index lets go.
SELECT cknn_alter_model('m', '{"k": 1}');
TABLE holders;
SELECT cknn_alter_model('m', '{"dims": 5}');
SELECT ask('m'), (TABLE holders);
DROP INDEX CONCURRENTLY nearest;
TABLE holders;
SELECT cknn_alter_model('m', '{"method": "gaussian"}');
TABLE holders;
DROP VIEW m;

-- A model with equal numbers uses the other's index, and one with literals.
SELECT index(model('m'));
SELECT ask(model('twin'));
DROP VIEW m;
SELECT ask('twin'), (TABLE holders);
DROP INDEX train_cknn_held_vector_idx;
SELECT projection FROM cknn_models \gset
CREATE INDEX spelled ON train USING cknn (cknn_project(x, :'projection'));
SELECT ask('twin'), (TABLE holders);
DROP INDEX spelled;

-- It also uses a column with literals, and can leave that for one without.
ALTER TABLE train ADD spelled cvector GENERATED ALWAYS AS (cknn_project(x, :'projection')) STORED;
SELECT cknn_materialize('twin');
TABLE holders;
SELECT cknn_materialize('twin', 'z');
SELECT bool_and(z::text = spelled::text), (TABLE holders) FROM train;
ALTER TABLE train DROP spelled;

-- The column keeps it, until it or its expression is dropped.
DROP VIEW twin;
TABLE holders;
BEGIN;
ALTER TABLE train ALTER z DROP EXPRESSION;
TABLE holders;
ROLLBACK;
BEGIN;
DROP TABLE train;
TABLE holders;
ROLLBACK;
BEGIN;
RESET ROLE;
DROP EXTENSION cknn CASCADE;
TABLE holders;
ROLLBACK;

-- A dump's script drops functions itself.
BEGIN;
SET LOCAL check_function_bodies = off;
DROP TABLE train;
TABLE holders;
ROLLBACK;
ALTER TABLE train DROP z;
TABLE holders;

-- Everything can be renamed and moved.
SELECT index(model('m'));
BEGIN;
RESET ROLE;
ALTER VIEW m RENAME TO n;
ALTER VIEW n SET SCHEMA data;
ALTER TABLE train RENAME x TO features;
ALTER TABLE train SET SCHEMA app;
ALTER SCHEMA data RENAME TO elsewhere;
ALTER EXTENSION cknn SET SCHEMA app;
INSERT INTO train VALUES (61, point(61), 61);
SELECT ask('elsewhere.n'), cknn_materialize('elsewhere.n');
TABLE holders;
ROLLBACK;

-- A role with no right to the function or its schema can write and search.
ALTER TABLE train SET SCHEMA app;
GRANT SELECT, INSERT ON train, m TO regress_cknn_other;
SET ROLE regress_cknn_other;
INSERT INTO train VALUES (61, point(61), 61);
SELECT ask('m'), count(vector) FROM m;
SET ROLE regress_cknn_owner;
DROP INDEX train_cknn_held_vector_idx;
DROP VIEW m;
ALTER TABLE train SET SCHEMA data;

-- One that cannot create in the source's schema gets the function beside its model.
GRANT USAGE ON SCHEMA data TO regress_cknn_other;
SET ROLE regress_cknn_other;
SELECT ask(model('m'));
TABLE holders;
DROP VIEW m;

-- One that can create no function has its numbers spelled out.
BEGIN;
RESET ROLE;
REVOKE USAGE ON LANGUAGE sql FROM PUBLIC;
SET ROLE regress_cknn_other;
SELECT ask(model('m'));
TABLE holders;
ROLLBACK;
SET ROLE regress_cknn_owner;

-- A temporary table's function is temporary.  A permanent column's never is.
CREATE TEMP TABLE brief AS TABLE train;
SELECT index(model('of_brief', 'brief'));
SELECT ask('of_brief'), (TABLE holders);
DISCARD TEMP;
SELECT model('pg_temp.m');
TABLE holders;
SELECT cknn_materialize('m');
DISCARD TEMP;
TABLE holders;
ALTER TABLE train DROP m_vector;

-- From PostgreSQL 16 on, a partition can bring a function of its own, with any numbers.
DO $$ BEGIN
    IF current_setting('server_version_num')::int >= 160000 THEN
        CREATE TABLE whole (LIKE train) PARTITION BY RANGE (id);
        CREATE TABLE first PARTITION OF whole DEFAULT;
        CREATE TABLE same AS TABLE train;
        CREATE TABLE other AS SELECT * FROM train WHERE id < 30;
        INSERT INTO whole TABLE train;
        PERFORM cknn_materialize(model('of_' || t, t::regclass), 'z')
        FROM unnest('{whole,same,other}'::text[]) t;
        TRUNCATE same, other;
        ALTER TABLE whole ATTACH PARTITION same FOR VALUES FROM (100) TO (200);
        ASSERT (SELECT materialized FROM cknn_models WHERE name = 'of_whole');
        ALTER TABLE whole ATTACH PARTITION other FOR VALUES FROM (200) TO (300);
        ASSERT (SELECT NOT materialized FROM cknn_models WHERE name = 'of_whole');
        DROP TABLE whole CASCADE;
    END IF;
END $$;

-- A column whose function was replaced is not the model's, and the new body never runs.
SELECT cknn_materialize(model('m'), 'z');
SELECT 'data.' || proname || '()' AS holder, pg_get_functiondef(oid) AS original
FROM pg_proc WHERE proname LIKE 'cknn\_numbers\_%' \gset
CREATE OR REPLACE FUNCTION :holder RETURNS text LANGUAGE plpgsql AS $$BEGIN RAISE 'ran'; END$$;
SELECT materialized, ask(model) FROM cknn_models;

-- A new connection has no copy of the numbers, so it cannot write until they are back.
\connect
SET client_min_messages = warning;
SET search_path = app, data, public;
\set VERBOSITY sqlstate
INSERT INTO train VALUES (62, point(62), 62);
SELECT cknn_held_vector(0, gen_random_uuid(), ROW(1));
\set VERBOSITY default
:original;
INSERT INTO train VALUES (62, point(62), 62);
SELECT materialized FROM cknn_models;

-- The row must be what the numbers are for.
SELECT substring(pg_get_expr(adbin, adrelid) FROM '[-0-9a-f]{36}') AS digest
FROM pg_attrdef WHERE adrelid = 'train'::regclass \gset
SELECT cknn_held_vector(:'holder', :'digest', ROW(x)) = z FROM train WHERE id = 62;
SELECT cknn_held_vector(:'holder', :'digest', ROW(NULL::cvector)) IS NULL;
SELECT cknn_held_vector(:'holder', :'digest', ROW(1, 2));
SELECT cknn_held_vector(:'holder', :'digest', ROW(1));

DROP SCHEMA app, data CASCADE;
DROP OWNED BY regress_cknn_owner;
DROP ROLE regress_cknn_owner, regress_cknn_other;
