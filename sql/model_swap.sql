-- Altering a model's source, features and target

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never
SET client_min_messages = warning;
CREATE ROLE regress_cknn_reader;
CREATE SCHEMA app;
GRANT USAGE ON SCHEMA app TO PUBLIC;
SET search_path = app, public;

CREATE TYPE team AS ENUM ('x', 'y');
CREATE TABLE old (id int PRIMARY KEY, small cvector(2), large cvector(3), loose real[], label text,
                  team team, "Day" date, site int);
INSERT INTO old VALUES (1, '[0,0]', '[9,9,9]', '{1}', 'a', 'x', '2020-01-01', 1),
                       (2, '[9,9]', '[0,0,0]', '{2}', 'b', 'y', '2020-01-02', 1);
SELECT cknn_create_model('model', 'classification', 'old', 'small', 'label', k => 1, dims => 2,
                         class_weights => 'balanced', scale => 'standard', filter => 'site = 1');
SELECT cknn_materialize('model');
GRANT SELECT ON model, old TO regress_cknn_reader;
COMMENT ON VIEW model IS 'kept';
CREATE VIEW answers AS SELECT id, cknn_predict_label('model', old) FROM old;
CREATE VIEW inputs AS SELECT id, features FROM model;
CREATE VIEW state AS
    SELECT source, features, target, id, input_dims, dims, filter, materialized, obj_description(model),
           has_table_privilege('regress_cknn_reader', model, 'SELECT')
    FROM cknn_models;

-- A longer embedding: the scale and the projection are made again.
SELECT cknn_alter_model('model', '{"features": "large"}');
TABLE state;
SELECT cknn_predict_label('model', '[1,1,1]');
TABLE inputs;
SELECT format_type(atttypid, atttypmod) FROM pg_attribute
WHERE attrelid = 'inputs'::regclass AND attname = 'features';

-- A model cannot learn from itself.
CREATE VIEW loop AS SELECT id, features AS large, target AS label, 1 AS site FROM model;
SELECT cknn_alter_model('model', '{"source": "loop"}');
DROP VIEW loop;

-- Labels of type name have a collation of their own.
CREATE TABLE named AS SELECT id, small, label::name FROM old;
SELECT cknn_create_model('by_name', 'classification', 'named', 'small', 'label', id => 'id',
                         class_weights => 'balanced');
SELECT cknn_predict_label(cknn_alter_model('by_name', '{"k": 1}'), '[8,8]');
SELECT cknn_predict_label(cknn_alter_model('by_name', '{"class_weights": null}'), '[1,1]');
DROP VIEW by_name;

-- Another type is refused only while something reads that column of the model.
SELECT cknn_alter_model('model', '{"features": "loose"}');
DROP VIEW inputs;
SELECT cknn_alter_model('model', '{"features": "loose", "target": "team"}');
TABLE answers;
SELECT features, target, classes FROM model;

-- The model depends on the new type, and no longer once it is given up.
SELECT count(*) FROM pg_depend WHERE objid = 'model'::regclass AND refobjid = 'team'::regtype;
SELECT cknn_alter_model('model', '{"target": "label"}');
ALTER TABLE old DROP team;
DROP TYPE team;

-- Options that name columns follow renames, and keep their columns from being dropped.
SELECT cknn_alter_model('model', '{"groups": "site", "row_weights": "id", "categorical": null,
                                   "match": "query.\"Day\" >= \"Day\" AND (label != query.other)"}');
ALTER TABLE old RENAME "Day" TO day;
ALTER TABLE old RENAME site TO "Day";
SELECT options -> 'match', options -> 'groups', options -> 'row_weights' FROM cknn_models;
\set VERBOSITY terse
ALTER TABLE old DROP day;
\set VERBOSITY default
ALTER TABLE old RENAME "Day" TO site;

-- In a new source, columns are found by name.  Its key differs, and it has partitions.
CREATE TABLE new (label varchar, site int, day timestamptz, number bigint, loose float8[],
                  PRIMARY KEY (site, number)) PARTITION BY LIST (site);
CREATE TABLE new_1 PARTITION OF new FOR VALUES IN (1);
INSERT INTO new VALUES ('c', 1, '2020-01-01', 1, '{1}'), ('d', 1, '2020-01-01', 2, '{2}');
SELECT cknn_alter_model('model', '{"source": "new"}');
SELECT cknn_alter_model('model', '{"source": "new", "row_weights": null, "match": null}');
TABLE state;
TABLE answers;

-- And back, which leaves the view with columns that it no longer needs.
SELECT cknn_alter_model('model', '{"source": "old", "groups": null}');
DROP TABLE new;
TABLE state;
SELECT id, id_2, shard, named FROM model;

-- None of these changes anything.
CREATE TEMP TABLE scratch (LIKE old INCLUDING INDEXES);
INSERT INTO scratch (id, loose, label, site) VALUES (1, '{1}', 'a', 1);
SELECT cknn_alter_model('model', '{"source": "scratch"}');
SELECT cknn_alter_model('model', '{"source": "model"}');
SELECT cknn_alter_model('model', '{"source": "nowhere"}');
SELECT cknn_alter_model('model', '{"features": null}');
SELECT cknn_alter_model('model', '{"task": "regression"}');
SELECT cknn_alter_model('model', '{"features": "large", "projection": "gaussian(2,2,0)"}');
TABLE answers;

DROP SCHEMA app CASCADE;
DROP ROLE regress_cknn_reader;
