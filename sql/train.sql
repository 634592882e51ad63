-- cknn_train's report, its errors, and training again in place
\set SHOW_CONTEXT never
CREATE SCHEMA app;
SET search_path = app, public;

-- The classes lie far apart, so the plain model with one neighbor is never wrong.
CREATE TABLE points (id int PRIMARY KEY, x float8, shop int, kind text);
INSERT INTO points
    SELECT i, i + 1000 * (i % 4 = 0)::int, i % 3, CASE WHEN i % 4 = 0 THEN 'far' ELSE 'near' END
    FROM generate_series(1, 60) i;
INSERT INTO points VALUES (61, 5, 0, NULL);
SELECT * FROM cknn_train('kinds', 'classification', 'points', 'x', 'kind', '{"scope_by": "shop"}');

-- Training again keeps grants, dependents and the options that select rows.
GRANT SELECT ON kinds TO pg_monitor;
CREATE VIEW guess AS SELECT cknn_predict_label('kinds', 990, scope => 1);
SELECT cknn_alter_model('kinds', '{"k": 2, "max_distance": 1, "filter": "id > 4"}');
SELECT * FROM cknn_train('kinds', 'classification', 'points', 'x', 'kind');
SELECT * FROM cknn_train('kinds', 'regression', 'points', 'x', 'id', '{"replace": true}');
SELECT * FROM cknn_train('kinds', 'classification', 'points', '*', 'kind', '{"replace": true}')
    WHERE fact IN ('rows', 'features', 'left out', 'filter', 'scope_by', 'k');
SELECT *, has_table_privilege('pg_monitor', 'kinds', 'SELECT') FROM guess;
SELECT * FROM cknn_train('points', 'classification', 'points', 'x', 'kind', '{"replace": true}');
SET ROLE pg_read_all_data;
SELECT * FROM cknn_train('kinds', 'classification', 'points', 'x', 'kind', '{"replace": true}');
RESET ROLE;

CREATE FUNCTION train_with(options jsonb) RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*) FROM cknn_train('bad', 'classification', 'points', 'x', 'kind', options) $$;
SELECT train_with('[]');
SELECT train_with('{"epochs": 3}');
SELECT train_with('{"replace": "yes"}');
SELECT train_with('{"target": "shop"}');
SELECT train_with('{"k": 0}');
SELECT train_with('{"dims": 0}');
SELECT train_with('{"method": "svd"}');
SELECT train_with('{"method": "supervised", "dims": 2}');
SELECT train_with('{"method": "supervised", "metric": "manhattan"}');
SELECT train_with('{"weights": "softmax(0)"}');
SELECT train_with('{"objective": "r2"}');
SELECT train_with('{"match": "x < query.price"}');
SELECT train_with('{"filter": "false"}');
SELECT train_with('{"filter": "id = 1"}');
SELECT train_with('{"filter": "shop = 1", "groups": "shop"}');
SELECT * FROM cknn_train('bad', 'classification', 'points', NULL, 'kind');
SELECT to_regclass('bad');

-- Two rows are enough to make a model, and one class is too.
SELECT * FROM cknn_train('pair', 'classification', 'points', 'x', 'kind', '{"filter": "id < 3"}')
    WHERE fact IN ('rows', 'score', 'k', 'weights');

-- The learned options need rows.
CREATE TABLE nothing (LIKE points INCLUDING INDEXES);
SELECT cknn_create_model('bad', 'regression', 'nothing', 'x', 'shop', weights => 'softmax');
SELECT cknn_create_model('bad', 'regression', 'nothing', 'x', 'shop', method => 'supervised');

SET client_min_messages = warning;
DROP SCHEMA app CASCADE;

-- A model can be trained again for a target of another type.
CREATE TABLE pairs AS
SELECT i AS id, i AS x, 1000000000 + (i > 50)::int AS number, (i > 50)::text AS word
FROM generate_series(1, 100) i;
SELECT count(*) > 0 FROM cknn_train('pair', 'classification', 'pairs', 'x', 'number', '{"id": "id"}');
SELECT count(*) > 0 FROM cknn_train('pair', 'classification', 'pairs', 'x', 'word', '{"replace": true}');
SELECT label FROM cknn_predict('pair', 99);

-- What would fail only as it writes is refused before it reads a row.
CREATE VIEW unreadable AS SELECT id, x / 0 AS x, word FROM pairs;
CREATE VIEW reader AS SELECT target FROM pair;
SELECT cknn_alter_model('pair', '{"target": "number"}');
SET default_transaction_read_only = on;
SELECT cknn_train('new', 'classification', 'unreadable', 'x', 'word', '{"id": "id"}');
SELECT cknn_create_model('new', 'classification', 'unreadable', 'x', 'word', id => 'id');
SELECT cknn_alter_model('pair', '{"source": "unreadable"}');
SELECT cknn_calibrate('pair', 'unreadable');
SELECT cknn_materialize('pair');
SELECT cknn_learn_projection('new', 'unreadable', 'x', 1);
RESET default_transaction_read_only;
SELECT cknn_learn_projection('pairs', 'unreadable', 'x', 1);
SELECT cknn_create_model('pairs', 'classification', 'unreadable', 'x', 'word');
SELECT cknn_create_projection('twice', 2, 1) IS NULL;
SELECT cknn_create_projection('twice', 2, 1) IS NULL;
DROP TABLE twice;
CREATE TYPE taken AS ENUM ();
SELECT cknn_train('taken', 'classification', 'unreadable', 'x', 'word', '{"id": "id"}');
SELECT cknn_train('pg_catalog.new', 'classification', 'unreadable', 'x', 'word', '{"id": "id"}');
DROP TYPE taken;
DROP VIEW reader, pair, unreadable;
DROP TABLE pairs;
