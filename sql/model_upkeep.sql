-- A change to a model makes its index and column again, and dropping it takes them along.

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never
SET enable_seqscan = off;

CREATE ROLE regress_cknn_other;
CREATE SCHEMA app;
GRANT ALL ON SCHEMA app TO PUBLIC;
SET search_path = app, public;

CREATE TABLE train (id int PRIMARY KEY, x cvector(3), y int);
INSERT INTO train SELECT i, ARRAY[i, i * i % 7, i % 5], -i FROM generate_series(1, 40) i;
CREATE FUNCTION model(name text, options jsonb, source regclass = 'train') RETURNS regclass
    SET client_min_messages = warning
    RETURN cknn_alter_model(cknn_create_model(name, 'regression', source, 'x', 'y', k => 1), options);

-- Row 7 is its own nearest neighbor.
CREATE FUNCTION ask(model text = 'm') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    value float8 = -cknn_predict_value(model::regclass, '[7,0,2]');
BEGIN
    RETURN value || ' by ' || (SELECT route FROM cknn_stats());
END $$;

-- What cknn has added to the schema
CREATE VIEW added AS
SELECT coalesce(string_agg(name, ' ' ORDER BY name), 'nothing') FROM (
    SELECT relname::text FROM pg_class c
    WHERE relnamespace = 'app'::regnamespace
      AND (relname ~ '_fit$' OR relam = (SELECT oid FROM pg_am WHERE amname = 'cknn'))
    UNION ALL
    SELECT attrelid::regclass || '.' || attname FROM pg_attribute
    WHERE attgenerated = 's' AND NOT attisdropped) s (name);

-- index_definition can be run twice, and cknn_materialize finds what it made.
SELECT model('m', '{"scale": "standard"}');
SELECT replace(index_definition, 'CREATE INDEX', 'CREATE INDEX CONCURRENTLY') AS definition
FROM cknn_models \gset
:definition;
:definition;
ALTER INDEX m_cknn RENAME TO nearest;
ALTER INDEX nearest SET (clusters = 2);
SELECT index_definition FROM cknn_models \gset
:index_definition;
SELECT cknn_materialize('m'), ask(), materialized, vector_column, indexed FROM cknn_models;
SELECT cknn_materialize('m', 'z');

-- A change that keeps the vectors keeps the index.
SELECT 'nearest'::regclass::oid AS built \gset
SELECT cknn_alter_model('m', '{"weights": "distance", "scale": "standard"}'), cknn_calibrate('m');
SELECT 'nearest'::regclass::oid = :built, count(DISTINCT digest) FROM m_fit;

-- Any other builds it again, with its name and options, and the old fit goes.
CREATE TABLE before AS TABLE m_fit;
SELECT cknn_alter_model('m', '{"metric": "cosine", "dims": 2, "method": "pca", "filter": "id < 30"}');
SELECT ask(), regexp_replace(pg_get_indexdef('nearest'::regclass), '[-0-9a-f]{36}', '#');
SELECT count(DISTINCT digest), count(before.chunk) FROM m_fit LEFT JOIN before USING (digest);
SELECT cknn_alter_model('m', '{"filter": "id < 35"}');
SELECT ask(), pg_get_expr(indpred, indrelid) FROM pg_index WHERE indexrelid = 'nearest'::regclass;

-- A row that the new index cannot take leaves the model as it was.
INSERT INTO train VALUES (41, '[3e38,3e38,3e38]', NULL);
SELECT cknn_alter_model('m', '{"filter": null, "scale": [9, 9, 9], "dims": null}');
SELECT ask(), dims FROM cknn_models;
DELETE FROM train WHERE id = 41;

-- With nothing fitted, the index is on a plain expression.  No index serves every metric.
SELECT cknn_alter_model('m', '{"scale": null, "method": "gaussian", "metric": null, "filter": null}');
SELECT ask(), pg_get_indexdef('nearest'::regclass), (SELECT count(*) FROM m_fit);
ALTER INDEX nearest RENAME TO m_cknn;
SELECT cknn_alter_model('m', '{"scale": "standard", "dims": null, "metric": "manhattan"}');
SELECT cknn_materialize('m');
TABLE added;
SELECT cknn_drop_model('m');
TABLE added;

-- A seeded column is made again, with its grants and its index.
SELECT cknn_materialize(model('m', '{"dims": 2}'), 'z');
CREATE INDEX on_z ON train USING cknn (z);
GRANT SELECT (z) ON train TO regress_cknn_other;
SELECT cknn_alter_model('m', '{"dims": 3}');
SELECT ask(), cknn_dims(z), has_column_privilege('regress_cknn_other', 'train', 'z', 'SELECT'), (TABLE added)
FROM train WHERE id = 1;

-- A fit is not published unless its owner chose that, and then it is each time.
SELECT cknn_alter_model('m', '{"method": "pca"}');
SELECT ask(), (TABLE added);
SELECT cknn_materialize('m', 'z', public => true);
SELECT cknn_alter_model('m', '{"dims": 2}');
SELECT ask(), cknn_materialize('m', public => true), (TABLE added);

-- What something else uses stays.
CREATE VIEW reads_z AS SELECT z FROM train;
SELECT cknn_alter_model('m', '{"dims": 1}');
SELECT cknn_drop_model('m');
TABLE added;
DROP VIEW reads_z;
ALTER TABLE train DROP z;

SELECT cknn_materialize(model('m', '{"dims": 2}')), model('twin', '{"dims": 2}');
SELECT index_definition FROM cknn_models WHERE name = 'm' \gexec
SELECT cknn_drop_model('m');
SELECT ask('twin'), (TABLE added);

-- So does a column that the model only found, and an index on a column of the user's.
CREATE INDEX on_x ON train USING cknn (x);
SELECT cknn_drop_model('twin');
ALTER TABLE train ADD mine cvector GENERATED ALWAYS AS (cknn_project(x, 'gaussian(3,2,0)')) STORED;
SELECT model('m', '{"dims": 2}');
SELECT cknn_alter_model('m', '{"dims": null}');
SELECT cknn_alter_model('m', '{"metric": "cosine"}');
SELECT ask(), (TABLE added);
SELECT cknn_drop_model('m');
TABLE added;
DROP INDEX on_x;
ALTER TABLE train DROP mine;

-- An index follows the model to a new source, and is built for each partition that had one.
CREATE TABLE whole (LIKE train INCLUDING INDEXES) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF whole FOR VALUES FROM (0) TO (20);
CREATE TABLE high PARTITION OF whole DEFAULT;
INSERT INTO whole TABLE train;
SELECT cknn_materialize(model('m', '{"scale": "standard"}'));
SELECT cknn_alter_model('m', '{"source": "whole"}');
SELECT ask(), indrelid::regclass FROM pg_index WHERE indexrelid = 'm_cknn'::regclass;
SELECT replace(index_definition, 'm_cknn ON app.whole', 'on_low ON low') AS definition FROM cknn_models \gset
DROP INDEX m_cknn;
:definition;
SELECT cknn_alter_model('m', '{"metric": "cosine"}');
SELECT ask(), (TABLE added);
SELECT cknn_drop_model('m');

-- A role that does not own the table cannot change its index, which keeps its fit.
GRANT SELECT ON train TO regress_cknn_other;
SET ROLE regress_cknn_other;
SELECT model('m', '{"scale": "standard"}');
SELECT cknn_materialize('m');
RESET ROLE;
SELECT cknn_materialize('m');
SET ROLE regress_cknn_other;
SELECT ask();
SELECT cknn_alter_model('m', '{"metric": "correlation"}');
SELECT ask(), count(DISTINCT digest) FROM m_fit;
SELECT cknn_drop_model('m');
RESET ROLE;
DROP TABLE m_fit CASCADE;

-- A call sees the rows of a table that an earlier call in its statement rewrote, or says so.
SELECT model('m', '{"dims": 2}');
SELECT cknn_materialize('m'), cknn_calibrate('m'), model('twin', '{"scale": "standard"}');
SELECT cknn_predict_value(cknn_alter_model('m', '{"dims": 3}'), '[7,0,2]');
SELECT count(cknn_drop_model(model)) FROM cknn_models;

-- Only a model can be dropped, by its owner, and not from under a view.
SELECT model('m', '{"scale": "standard"}');
CREATE VIEW reads_m AS SELECT id FROM m;
SELECT cknn_drop_model('m');
SELECT cknn_drop_model('reads_m');
SELECT cknn_drop_model(NULL);
SET ROLE regress_cknn_other;
SELECT cknn_drop_model('m');
RESET ROLE;
DROP VIEW reads_m;
SELECT cknn_drop_model('m');

CREATE TABLE t (id int PRIMARY KEY, x cvector(3), y int);
INSERT INTO t SELECT id, x, y FROM train;
CREATE VIEW parts AS
SELECT (SELECT string_agg(attname, ',' ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = 't'::regclass AND attgenerated <> '') AS columns,
       (SELECT string_agg(indexrelid::regclass::text, ',' ORDER BY indexrelid::regclass::text)
        FROM pg_index WHERE indrelid = 't'::regclass AND NOT indisprimary) AS indexes;

-- A user's own column and indexes stay, though a model has used them.
CREATE INDEX t_x_cknn ON t USING cknn (x);
CREATE INDEX by_hand ON t USING cknn (cknn_project(x, 'gaussian(3,2,0)'));
SELECT cknn_drop_model(model('m', '{}', 't'));
SELECT cknn_drop_model(model('m', '{"dims": 2}', 't'));
ALTER TABLE t ADD mine cvector GENERATED ALWAYS AS (cknn_project(x, 'gaussian(3,2,0)')) STORED;
SELECT cknn_materialize(model('m', '{"dims": 2}', 't'));
SELECT cknn_drop_model('m');
TABLE parts;
ALTER TABLE t DROP mine;
DROP INDEX t_x_cknn, by_hand;

-- With no projection, there is nothing to store.
SELECT cknn_materialize(model('m', '{"dims": 2}', 't'));
SELECT cknn_alter_model('m', '{"dims": null}');
TABLE parts;

-- Each partial index is built again.
SELECT cknn_materialize(cknn_alter_model('m', '{"scale": "standard"}'));
SELECT replace(index_definition, 'm_cknn', 'part') || ' WHERE id < 10' AS definition
FROM cknn_models WHERE name = 'm' \gset
:definition;
SELECT cknn_alter_model('m', '{"scale": "standard", "metric": "cosine"}');
TABLE parts;
DROP INDEX part;

-- The index follows the vectors into a column, and back.
SELECT cknn_materialize('m', public => true);
SELECT indexed, vector_column FROM cknn_models WHERE name = 'm';
TABLE parts;
SELECT cknn_materialize('m');
SELECT indexed, vector_column FROM cknn_models WHERE name = 'm';
TABLE parts;

-- A second model reads the column, though its view does not name it.
SELECT cknn_materialize('m', public => true);
SELECT model('twin', '{"scale": "standard", "metric": "cosine"}', 't');
SELECT cknn_drop_model('m');
SELECT indexed, vector_column FROM cknn_models WHERE name = 'twin';
SELECT cknn_drop_model('twin');
ALTER TABLE t DROP m_vector;

-- A model does not grant the fit of an earlier one, which an index has kept in its table.
SELECT cknn_materialize(model('m', '{"scale": "standard"}', 't'));
DROP VIEW m;
SELECT model('m', '{"scale": "standard"}');
GRANT SELECT ON m TO regress_cknn_other;
SET ROLE regress_cknn_other;
SELECT cknn_fit_vector(cknn_fit_input('m_fit', substring(pg_get_indexdef('m_cknn'::regclass) FROM '[-0-9a-f]{36}')::uuid, '[1,1,1]'::cvector));

-- A stranger's copy of the view keeps no fit alive.
SELECT 'CREATE VIEW copy WITH (security_invoker) AS ' || pg_get_viewdef('m') AS definition \gset
:definition;
RESET ROLE;
DROP INDEX m_cknn;
SELECT cknn_alter_model('m', '{"scale": "standard", "dims": 2}');
SELECT count(DISTINCT digest) FROM m_fit;
DROP VIEW copy;

-- The list shows a model that has changed hands without its fit.
ALTER VIEW m OWNER TO regress_cknn_other;
SELECT problem FROM cknn_models WHERE name = 'm';
SELECT cknn_drop_model('m');

-- A write with a bad value names the index.
CREATE TABLE plain AS SELECT id, id % 7 AS a, id::text AS b, y FROM t;
SELECT cknn_materialize(cknn_create_model('checked', 'regression', 'plain', 'a, b', 'y', scale => 'standard'));
\set SHOW_CONTEXT errors
INSERT INTO plain VALUES (0, 1, 'one', 0);
\set SHOW_CONTEXT never

-- Labels that can no longer be read are fitted again.
CREATE TYPE pair AS (a int, b int);
CREATE TABLE pairs AS SELECT i AS id, i AS x, (i % 2, 0)::pair AS y FROM generate_series(1, 30) i;
SELECT cknn_create_model('paired', 'classification', 'pairs', 'x', 'y', k => 1, class_weights => 'balanced');
ALTER TYPE pair ADD ATTRIBUTE c int;
SELECT cknn_predict_label('paired', 3);
SELECT cknn_alter_model('paired', '{}');
SELECT cknn_predict_label('paired', 3);

SET client_min_messages = warning;
DROP SCHEMA app CASCADE;
DROP ROLE regress_cknn_other;
