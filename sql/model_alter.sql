-- cknn_alter_model: what it keeps, and what it refuses

\pset tuples_only on
\pset format unaligned
\pset null NULL

CREATE TABLE train (id int PRIMARY KEY, x cvector(2), y text);
INSERT INTO train VALUES (1, '[1,0]', 'a'), (2, '[0,2]', 'b');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', k => 1, scale => '{3,1}');
SELECT cknn_materialize('model', 'stored');

CREATE ROLE regress_cknn_reader;
GRANT SELECT ON train, model TO regress_cknn_reader;
COMMENT ON VIEW model IS 'kept';
CREATE VIEW answer AS SELECT label, nearest_distance FROM cknn_classify('model', '[0,0]');
CREATE VIEW every_column AS TABLE model;
TABLE answer;

-- A column made with another scale is given up, and taken again when it matches.
SELECT cknn_alter_model('model', '{"scale": [0.5, 1]}');
SELECT materialized, vector_column FROM cknn_models;
TABLE answer;
SELECT cknn_alter_model('model', '{"scale": "{3,1}"}');
SELECT materialized, vector_column FROM cknn_models;
TABLE answer;

-- Dependent views, grants and comments outlast a change of dimensions.
SELECT cknn_alter_model('model', '{"scale": null, "projection": "matrix(2,1,[7,2])"}');
TABLE answer;
SELECT count(*) FROM every_column;
SELECT obj_description('model'::regclass), reloptions FROM pg_class WHERE oid = 'model'::regclass;
SET ROLE regress_cknn_reader;
SELECT cknn_predict_label('model', '[0,0]');
SELECT cknn_alter_model('model', '{"k": 2}');
RESET ROLE;

-- A change can be rolled back.
BEGIN;
SELECT cknn_alter_model('model', '{"projection": null}');
TABLE answer;
ROLLBACK;
TABLE answer;

-- Refusals change nothing.
CREATE TABLE before AS SELECT m::text FROM cknn_models m;
SELECT cknn_alter_model('model', '{"id": "y"}');
SELECT cknn_alter_model('model', '{"scope_by": null}');
SELECT cknn_alter_model('model', '{"k": 2, "neighbors": 3}');
SELECT cknn_alter_model('model', '{"k": 2.5}');
SELECT cknn_alter_model('model', '{"k": 2, "metric": "manhattan"}');
SELECT cknn_alter_model('model', '{"weights": [2, 1]}');
SELECT cknn_alter_model('model', '{"seed": 3}');
SELECT cknn_alter_model('model', '{"projection": "gaussian(3,1,0)"}');
SELECT cknn_alter_model('model', '{"projection": "gaussian(2,1,0)", "dims": 1}');
SELECT cknn_alter_model('model', '{"projection": null, "candidates": 3}');
SELECT cknn_alter_model('model', '[]');
SELECT cknn_alter_model('model', '3');
SELECT cknn_alter_model('model', NULL);
SELECT cknn_alter_model('answer', '{}');
SELECT cknn_alter_model('train', '{}');
\set VERBOSITY sqlstate
SELECT cknn_alter_model('model', '{"filter": "true) OR (true"}');
\set VERBOSITY default
SELECT cknn_alter_model('model', '{}');
SELECT m::text = (TABLE before) FROM cknn_models m;

SET client_min_messages = warning;
DROP TABLE train, before CASCADE;
DROP ROLE regress_cknn_reader;
