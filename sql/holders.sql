-- A public column's numbers are kept in a function, if they are large.

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never
SET client_min_messages = warning;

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
CREATE FUNCTION publish(model regclass) RETURNS text RETURN cknn_materialize(model, 'z', true);

-- Row 7 is its own nearest neighbor.
CREATE FUNCTION ask(model regclass) RETURNS float8 RETURN cknn_predict_value(model, point(7));
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA app TO PUBLIC;

CREATE TABLE data.train (id int, x cvector(40), y int);
INSERT INTO train SELECT i, point(i), i FROM generate_series(1, 60) i;

-- Small numbers, recipes and private indexes need none, and a failed call leaves none.
SELECT cknn_materialize(cknn_create_model('small', 'regression', 'train', 'x', 'y', id => 'id',
                                          dims => 1, method => 'pca'), public => true),
       cknn_materialize(cknn_create_model('recipe', 'regression', 'train', 'x', 'y', id => 'id',
                                          dims => 4)),
       cknn_materialize(model('private'));
SELECT publish(model('m')), 1 / (random() * 0)::int;
TABLE holders;
SELECT count(cknn_drop_model(model)) FROM cknn_models;

-- New numbers replace the function, and a model with none drops it.
SELECT publish(model('m'));
SELECT regexp_replace(pg_get_expr(adbin, adrelid), '[-0-9a-f]{16,}', '#', 'g')
FROM pg_attrdef WHERE adrelid = 'train'::regclass;
SELECT cknn_alter_model('m', '{"dims": 5}');
SELECT ask('m'), cknn_dims(z), (TABLE holders) FROM train WHERE id = 1;
SELECT cknn_alter_model('m', '{"method": "gaussian"}');
TABLE holders;
SELECT cknn_drop_model('m');

-- A model uses a column with literals, and can leave that for one without.
SELECT model('m');
SELECT projection FROM cknn_models \gset
ALTER TABLE train ADD spelled cvector GENERATED ALWAYS AS (cknn_project(x, :'projection')) STORED;
SELECT cknn_materialize('m', public => true);
TABLE holders;
SELECT publish('m');
SELECT bool_and(z::text = spelled::text), (TABLE holders) FROM train;
ALTER TABLE train DROP spelled;

-- One with equal numbers reads the column too.  The function outlasts a column that is
-- dropped by hand, until a model beside it next changes.
SELECT ask(model('twin'));
SELECT name, vector_column FROM cknn_models ORDER BY name;
DROP VIEW m;
ALTER TABLE train DROP z;
SELECT ask('twin'), (TABLE holders);
SELECT cknn_drop_model('twin');
TABLE holders;

-- Everything can be renamed and moved.
SELECT publish(model('m'));
BEGIN;
RESET ROLE;
ALTER VIEW m RENAME TO n;
ALTER VIEW n SET SCHEMA data;
ALTER TABLE train RENAME x TO features;
ALTER TABLE train SET SCHEMA app;
ALTER SCHEMA data RENAME TO elsewhere;
ALTER EXTENSION cknn SET SCHEMA app;
INSERT INTO train VALUES (61, point(61), 61);
SELECT ask('elsewhere.n'), cknn_materialize('elsewhere.n', public => true);
DROP EXTENSION cknn CASCADE;
TABLE holders;
ROLLBACK;

-- A role with no right to the function or its schema can write and search.
ALTER TABLE train SET SCHEMA app;
GRANT SELECT, INSERT ON train, m TO regress_cknn_other;
SET ROLE regress_cknn_other;
INSERT INTO train VALUES (61, point(61), 61);
SELECT ask('m'), count(vector) FROM m;
SET ROLE regress_cknn_owner;
ALTER TABLE train SET SCHEMA data;
SELECT cknn_drop_model('m');

-- One that cannot create in the source's schema gets the function beside its model.
REVOKE CREATE ON SCHEMA data FROM regress_cknn_owner;
SELECT publish(model('m'));
TABLE holders;
SELECT cknn_drop_model('m');
GRANT CREATE ON SCHEMA data TO regress_cknn_owner;

-- One that can create no function has its numbers spelled out.
BEGIN;
RESET ROLE;
REVOKE USAGE ON LANGUAGE sql FROM PUBLIC;
SET ROLE regress_cknn_owner;
SELECT publish(model('m'));
SELECT ask('m'), (TABLE holders);
ROLLBACK;

-- No function is temporary, since a copy of a temporary table's column can be permanent.
CREATE TEMP TABLE brief AS TABLE train;
SELECT publish(model('of_brief', 'brief'));
TABLE holders;
CREATE TABLE lasting (LIKE brief INCLUDING ALL);
SELECT publish(model('pg_temp.m'));
DISCARD TEMP;
SELECT count(z), (TABLE holders) FROM lasting;
ALTER TABLE train DROP z;

-- From PostgreSQL 16 on, a partition can bring a function of its own, with any numbers.
DO $$ BEGIN
    IF current_setting('server_version_num')::int >= 160000 THEN
        CREATE TABLE whole (LIKE train) PARTITION BY RANGE (id);
        CREATE TABLE first PARTITION OF whole DEFAULT;
        CREATE TABLE same AS TABLE train;
        CREATE TABLE other AS SELECT * FROM train WHERE id < 30;
        INSERT INTO whole TABLE train;
        PERFORM publish(model('of_' || t, t::regclass))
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
SELECT publish(model('m'));
SELECT 'data.' || substring(pg_get_expr(adbin, adrelid) FROM '''(.*?)''') AS holder
FROM pg_attrdef WHERE adrelid = 'train'::regclass \gset
SELECT pg_get_functiondef(:'holder'::regprocedure) AS original \gset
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
