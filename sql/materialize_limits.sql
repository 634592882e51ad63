-- What cknn_materialize does with tables that leave it little choice.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
SET client_min_messages = warning;

-- Vectors are kept in the row, and move out of it when they would not fit.
CREATE TABLE wide (id int PRIMARY KEY, x cvector(1536), y int);
INSERT INTO wide SELECT i, array_fill(i, ARRAY[1536]), i FROM generate_series(1, 3) i;
SELECT cknn_materialize(cknn_create_model('whole', 'regression', 'wide', 'x', 'y'));
SELECT cknn_materialize(cknn_create_model('third', 'regression', 'wide', 'x', 'y', dims => 512));
SELECT attname, attstorage FROM pg_attribute
WHERE attrelid = 'wide'::regclass AND attgenerated = 's' ORDER BY attnum;
SELECT cknn_predict_value('third', array_fill(2, ARRAY[1536]), k => 1);

SELECT string_agg(format('ADD c%s text DEFAULT repeat(''a'', 21)', i), ', ') AS texts
FROM generate_series(1, 100) i \gset
ALTER TABLE wide :texts;
INSERT INTO wide (id, x, y) SELECT 4, array_agg(sin(i)), 4 FROM generate_series(1, 1536) i;
SELECT cknn_predict_value('whole', x, k => 1), cknn_predict_value('third', x, k => 1)
FROM wide WHERE id = 4;

-- Generated features serve as they are, but cannot be projected into another column.
SELECT cknn_materialize(cknn_create_model('direct', 'regression', 'wide', 'third_vector', 'y'));
SELECT cknn_materialize(
    cknn_create_model('twice', 'regression', 'wide', 'third_vector', 'y', dims => 2));

-- Every row needs a vector, and the error names one that has none.
CREATE TABLE ragged (id int PRIMARY KEY, x char(12), y int);
INSERT INTO ragged VALUES (1, '1,2,3', 1), (2, '1,2', 2), (3, '3,2,1', 3);
SELECT cknn_create_model('odd', 'regression', 'ragged', 'x', 'y', dims => 2, filter => 'id <> 2');
SELECT cknn_materialize('odd');
DELETE FROM ragged WHERE id = 2;
SELECT cknn_materialize('odd'), cknn_materialize('odd');

DROP TABLE wide, ragged CASCADE;
