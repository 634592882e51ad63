-- A fit's table: who may use what is in it, and what happens when that is gone

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never
SET client_min_messages = warning;
SET enable_seqscan = off;

CREATE ROLE regress_cknn_owner;
CREATE ROLE regress_cknn_other;
CREATE SCHEMA app;
GRANT ALL ON SCHEMA app TO PUBLIC;
SET search_path = app, public;
ALTER DEFAULT PRIVILEGES FOR ROLE regress_cknn_owner IN SCHEMA app GRANT ALL ON TABLES TO PUBLIC;
SET ROLE regress_cknn_owner;

CREATE TABLE train (id int PRIMARY KEY, town text, size float8, y int);
INSERT INTO train SELECT i, 't' || i % 3, i * 10, i FROM generate_series(1, 30) i;
CREATE FUNCTION model(name text, source regclass = 'train') RETURNS regclass
    RETURN cknn_create_model(name, 'regression', source, 'town, size', 'y', k => 1, scale => 'standard');

-- The nearest row to this query is 7, and once there is a row 31, that one.
CREATE FUNCTION ask(model regclass = NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    value float8 = cknn_predict_value(coalesce(model, 'm'::text::regclass), '{"town": "t1", "size": 71}');
BEGIN
    RETURN value || ' by ' || (SELECT route FROM cknn_stats());
END $$;

-- It has no grants, whatever the defaults, and takes no name that is in use.
CREATE TABLE m_fit (mine int);
SELECT cknn_materialize(model('m'));
SELECT fit, (SELECT array_agg(DISTINCT grantee::regrole) FROM aclexplode(relacl)), relowner::regrole, indexed
FROM cknn_models JOIN pg_class c ON c.oid = fit;
DROP TABLE m_fit;
ALTER TABLE m_fit2 RENAME TO m_fit;
REVOKE ALL ON m FROM PUBLIC;
SELECT substring(index_definition FROM 'public.cknn_fit_input\(.*size\)') AS key FROM cknn_models \gset

-- A writer needs no right to the fit, and gets nothing from it.
SET ROLE regress_cknn_other;
INSERT INTO train VALUES (31, 't1', 71, 31);
SELECT ask();
SELECT cknn_transform('m', '[1]');
SELECT :key FROM train WHERE id = 1;
SELECT cknn_fit_vector(:key) FROM train;
SELECT cknn_fit_features(:key) FROM train;
SELECT id FROM train ORDER BY :key <-> array_fill(0, '{22}')::cvector LIMIT 1;
SELECT '(2 columns)'::cknn_input;
SELECT input_dims, options -> 'scale', indexed, fit FROM cknn_models;

-- Nor does a copy of the view help, or an index on a table of one's own.
SELECT pg_get_viewdef('m') AS definition \gset
CREATE VIEW copy WITH (security_invoker) AS :definition
SELECT ask('copy');
SELECT vector FROM copy;
CREATE TABLE mine AS TABLE train;
CREATE INDEX stolen ON mine USING cknn (:key);
SELECT cknn_check_index('stolen');
DROP TABLE mine;

-- A superuser who alters or drops that copy leaves the fit and its index alone.
RESET ROLE;
SELECT cknn_alter_model('copy', '{}');
SELECT cknn_drop_model('copy');
SELECT ask();

-- SELECT on the model grants what it learned, though not its table.
SET ROLE regress_cknn_owner;
GRANT SELECT ON m TO regress_cknn_other;
SET ROLE regress_cknn_other;
SELECT ask(), vector = cknn_transform('m', '{"town": "t1", "size": 71}') FROM m WHERE id = 31;
SELECT count(*) FROM m_fit;
SELECT input_dims FROM cknn_models;
SET ROLE regress_cknn_owner;
SELECT input_dims FROM cknn_models;
REVOKE SELECT ON m FROM regress_cknn_other;
SET ROLE regress_cknn_other;
SELECT ask();

-- A model that changes hands needs its table to follow.
RESET ROLE;
BEGIN;
ALTER VIEW m OWNER TO regress_cknn_other;
SAVEPOINT moved;
SELECT ask();
ROLLBACK TO moved;
ALTER TABLE m_fit OWNER TO regress_cknn_other;
INSERT INTO train VALUES (32, 't1', 999, 32);
SELECT ask();
ROLLBACK;

-- A superuser's change gives the table to the model's owner.
SET ROLE regress_cknn_owner;
SELECT cknn_create_model('plain', 'regression', 'train', 'size', 'y');
SELECT fit IS NULL FROM cknn_models WHERE name = 'plain';
RESET ROLE;
SELECT cknn_calibrate('plain');
SELECT relowner::regrole FROM pg_class WHERE relname = 'plain_fit';
SELECT cknn_drop_model('plain');
SET ROLE regress_cknn_owner;

-- Without the fit, writes go on, and the index is marked.  Rows that come back do not mend it.
CREATE TABLE saved AS TABLE m_fit;
TRUNCATE m_fit;
DELETE FROM train WHERE id = 31;
INSERT INTO train VALUES (31, 't1', 71, 31);
UPDATE train SET size = 2000 WHERE id = 1;
SELECT ask();
SELECT cknn_calibrate('m');
SELECT features, indexed, problem FROM cknn_models;
INSERT INTO m_fit TABLE saved;
SELECT ask(), indexed, problem FROM cknn_models;
SELECT cknn_check_index('m_cknn');
SET enable_sort = off;
SELECT id FROM train ORDER BY :key <-> cknn_transform('m', '{"town": "t1", "size": 71}') LIMIT 1;
RESET enable_sort;
SELECT cknn_materialize('m');
SELECT ask(), indexed, cknn_check_index('m_cknn') FROM cknn_models;

-- A build without the fit marks it too, and fitting again mends both.
TRUNCATE m_fit;
REINDEX INDEX m_cknn;
SELECT cknn_alter_model('m', '{}');
SELECT ask(), indexed FROM cknn_models;
TRUNCATE train, m_fit;
INSERT INTO train SELECT i, 't' || i % 3, i * 10, i FROM generate_series(1, 30) i;
SELECT count(*) > 0 FROM cknn_train('m', 'regression', 'train', 'town, size', 'y',
    '{"replace": true, "k": 1, "scale": "standard", "method": "pca"}');
SELECT ask() LIKE '% by index', indexed, trained_rows, trained_at >= now() - interval '1 hour', score > 0
FROM cknn_models;

-- Here the dims would tell how many categories there are.  They survive the loss of the fit.
SELECT cknn_alter_model('m', '{"dims": 22, "weights": "softmax"}');
SELECT input_dims, dims, weights LIKE 'softmax(%', trained_rows, score FROM cknn_models;
SET ROLE regress_cknn_other;
SELECT input_dims, dims, weights, projection, trained_rows, options ?| '{dims,weights}', method
FROM cknn_models;
SET ROLE regress_cknn_owner;
TRUNCATE m_fit;
SELECT cknn_alter_model('m', '{}');
SELECT dims, weights LIKE 'softmax(%' FROM cknn_models;

-- A changed byte is noticed.  TRUNCATE makes this connection read the table again.
TRUNCATE saved;
INSERT INTO saved TABLE m_fit;
TRUNCATE m_fit;
INSERT INTO m_fit SELECT digest, chunk, set_byte(bytes, 30, get_byte(bytes, 30) # 1) FROM saved;
SELECT ask();
SELECT cknn_drop_model('m');

-- A matrix that was given is private too, and cannot be fitted again.
SELECT cknn_create_model('given', 'regression', 'train', 'size', 'y', projection => 'matrix(1,1,[12345])');
SELECT pg_get_viewdef('given') ~ '12345', projection FROM cknn_models;
TRUNCATE given_fit;
SELECT cknn_alter_model('given', '{}');
SELECT cknn_alter_model('given', '{"projection": "matrix(1,1,[2])"}');
SELECT cknn_transform('given', 4);
SELECT cknn_drop_model('given');

-- DROP VIEW leaves the table and the index.  The next model of that name takes both over.
SELECT cknn_materialize(model('m'));
GRANT SELECT ON m_fit TO regress_cknn_other;
DROP VIEW m;
INSERT INTO train VALUES (31, 't1', 71, 31);
SELECT cknn_materialize(model('m'));
SELECT ask(), fit, has_table_privilege('regress_cknn_other', fit, 'SELECT'),
       (SELECT count(DISTINCT digest) FROM m_fit)
FROM cknn_models;
ALTER VIEW m RENAME TO old;
SELECT model('m');
SELECT name, fit FROM cknn_models ORDER BY name;
SELECT count(cknn_drop_model(model)) FROM cknn_models;

-- A fit follows the renaming of an enum's labels, as a feature and as the target.
CREATE TYPE mood AS ENUM ('calm', 'wild');
CREATE TABLE days (id int PRIMARY KEY, mood mood, size float8, next mood);
INSERT INTO days SELECT i, 'calm', i, CASE WHEN i > 27 THEN 'wild' ELSE 'calm' END::mood
FROM generate_series(1, 30) i;
SELECT cknn_materialize(cknn_create_model('m', 'classification', 'days', 'mood, size', 'next',
                                          scale => 'standard', class_weights => 'balanced', k => 4));
ALTER TYPE mood RENAME VALUE 'calm' TO 'spare';
ALTER TYPE mood RENAME VALUE 'wild' TO 'calm';
ALTER TYPE mood ADD VALUE 'first' BEFORE 'spare';
TRUNCATE saved;
INSERT INTO saved TABLE m_fit;
TRUNCATE m_fit;
INSERT INTO m_fit TABLE saved;

-- Rows 25 to 28 vote: (1 / 3) / (1 / 3 + 3 / 27) for the one.
SELECT label, round(probability::numeric, 9), nearest_distance < 1 FROM cknn_classify('m', ROW('spare', 26.5));
SELECT cknn_drop_model('m');

-- A temporary model's fit is temporary, so it backs no permanent index, and needs no worker.
SELECT model('pg_temp.brief');
SELECT relpersistence, index_definition FROM cknn_models JOIN pg_class c ON c.oid = fit;
SELECT cknn_materialize('brief');
BEGIN;
SET LOCAL enable_seqscan = on;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SET LOCAL parallel_leader_participation = off;
SELECT count(cknn_transform('brief', t)) FROM train t;
RESET parallel_leader_participation;
SELECT ask('brief');
SELECT workers > 0 FROM cknn_stats();
COMMIT;
DISCARD TEMP;

-- A pack holds types whose layout can change as text.
CREATE TYPE pair AS (a int, b int);
CREATE TABLE packs AS SELECT cknn_pack(ROW(1, 2)::pair, NULL::text, cknn_pack(1, 'two')) AS pack;
SELECT cknn_pack(pack) FROM packs;
ALTER TYPE pair ALTER ATTRIBUTE a TYPE date;
SELECT cknn_pack(pack) FROM packs;

RESET ROLE;
DROP SCHEMA app CASCADE;
DROP OWNED BY regress_cknn_owner;
DROP ROLE regress_cknn_owner, regress_cknn_other;
