-- Storing a model's search vectors in its source

\pset tuples_only on
\pset format unaligned

CREATE TABLE train (id int PRIMARY KEY, x cvector(3), y int);
INSERT INTO train SELECT i, ARRAY[i, i % 3, i % 5], i % 2 FROM generate_series(1, 20) i;
CREATE VIEW generated AS
SELECT attname, format_type(atttypid, atttypmod), attstorage IN ('p', 'm') AS inline
FROM pg_attribute WHERE attrelid = 'train'::regclass AND attgenerated = 's' AND NOT attisdropped
ORDER BY attnum;

SELECT cknn_create_model('first', 'classification', 'train', 'x', 'y', dims => 2,
                         filter => 'id > 1');
CREATE TABLE before AS SELECT * FROM cknn_neighbors_batch('first');
SELECT name, materialized FROM cknn_models;

SELECT cknn_materialize('first', 'z');
SELECT name, materialized FROM cknn_models;
TABLE generated;
SELECT bool_and(z = cknn_project(x, 'gaussian(3,2,0)')) FROM train;
SELECT reloptions FROM pg_class WHERE oid = 'first'::regclass;

-- No answer changes.
SELECT count(*), count(*) FILTER (WHERE before = after)
FROM before FULL JOIN cknn_neighbors_batch('first') after USING (query_id, rank);

-- New and changed rows keep up.
INSERT INTO train VALUES (21, '[100,0,0]', 7), (22, NULL, 8);
UPDATE train SET x = '[-100,0,0]', y = 9 WHERE id = 2;
SELECT cknn_predict_label('first', '[100,0,0]', k => 1),
       cknn_predict_label('first', '[-100,0,0]', k => 1);

-- A matching column is reused: by the same model, and by a new one.
SELECT cknn_materialize('first');
SELECT cknn_create_model('second', 'regression', 'train', 'x', 'y', dims => 2);

-- So is one that the user made.
ALTER TABLE train ADD own cvector(2) GENERATED ALWAYS AS (cknn_project(x, 'gaussian(3,2,5)')) STORED;
SELECT cknn_create_model('own', 'regression', 'train', 'x', 'y', dims => 2, seed => 5);

-- Another seed does not match.
SELECT cknn_create_model('third', 'regression', 'train', 'x', 'y', dims => 2, seed => 1);
SELECT name, materialized FROM cknn_models ORDER BY name;
SELECT cknn_materialize('third', 'y');
SELECT cknn_materialize('third');
SELECT attname FROM generated;

-- A rollback undoes it, in this connection too.
SELECT cknn_create_model('fourth', 'regression', 'train', 'x', 'y', k => 1, dims => 1);
BEGIN;
SELECT cknn_materialize('fourth', 'undone');
SELECT cknn_predict_value('fourth', '[100,0,0]');
ROLLBACK;
SELECT materialized, cknn_predict_value(model, '[100,0,0]') FROM cknn_models WHERE name = 'fourth';

-- With no projection, the column holds the converted features.  Partitions get it too.
CREATE TABLE parted (id int PRIMARY KEY, x float8[], y int) PARTITION BY HASH (id);
CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO parted VALUES (1, '{3,4}', 1);
SELECT cknn_create_model('on_parted', 'regression', 'parted', 'x', 'y');
SELECT cknn_materialize('on_parted', 'z');
SELECT z, nearest_distance FROM part, cknn_regress('on_parted', '[0,0]');

-- Vectors of 4 kB stay out of the TOAST table.
SELECT cknn_create_model('wide', 'regression', 'train', 'x', 'y', dims => 1000);
SELECT cknn_materialize('wide', 'wide');
SELECT pg_relation_size(reltoastrelid) FROM pg_class WHERE oid = 'train'::regclass;

-- Only a table can take a column, and only a model can ask.
CREATE VIEW train_view AS SELECT id, x, y FROM train;
SELECT cknn_create_model('on_view', 'regression', 'train_view', 'x', 'y', dims => 2, id => 'id');
SELECT cknn_materialize('on_view');
SELECT cknn_materialize('train_view');

SET client_min_messages = warning;
DROP TABLE train, before, parted CASCADE;
