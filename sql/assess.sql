-- Evaluating, diagnosing and tuning, on inputs small enough to work out by hand

\pset tuples_only on
\pset format unaligned
\pset null NULL

CREATE TABLE train (id int PRIMARY KEY, x real, y int);
INSERT INTO train VALUES (1, 0, 9), (2, 1, 9), (3, 3, 10), (4, 7, 10), (5, NULL, 9), (6, 2, NULL);
SELECT cknn_create_model('classes', 'classification', 'train', 'x', 'y', k => 1),
       cknn_create_model('amounts', 'regression', 'train', 'x', 'y', k => 1);

-- The nearest others of rows 1 to 4 are 2, 1, 2 and 3, so only row 3 is wrong, by 1.
SELECT metric, label, round(value::numeric, 4) FROM cknn_evaluate('classes');
SELECT * FROM cknn_confusion('classes');
SELECT metric, label, round(value::numeric, 4) FROM cknn_evaluate('amounts');

-- One row is right, one has an unknown label, one has no prediction, and one no truth.
CREATE TABLE test (x real, y numeric);
INSERT INTO test VALUES (0, 9.0), (8, 2), (NULL, 10), (1, NULL);
SELECT * FROM cknn_confusion('classes', 'test');
SELECT metric, round(value::numeric, 4) FROM cknn_evaluate('classes', 'test') WHERE label IS NULL;

-- What too few rows leave undefined is NULL.
SELECT * FROM cknn_evaluate('classes', 'test', query_filter => 'false');
SELECT * FROM cknn_evaluate('amounts', 'test', query_filter => 'y = 2');
SELECT count(*) FROM cknn_confusion('classes', 'test', query_filter => 'false');

-- The rows' distances are 1,3,7; 1,2,6; 2,3,4; 4,6,7.  So the dimension is
-- 8 / ln(49/3 * 36/2 * 16/6 * 49/24), and the least error is (1 - sqrt(1/2)) / 2.
SELECT measure, round(value::numeric, 4) FROM cknn_diagnose('classes');
SELECT string_agg(measure, ' ') FROM cknn_diagnose('amounts');

-- At k=3 the other class outvotes every row, unless near rows count for more.
SELECT method, dims, k, weights, score, round(std_error::numeric, 4), bytes_per_row, recommended
FROM cknn_tune('classes');
SELECT settings FROM cknn_tune('classes') WHERE recommended;

-- The default grid, for several numbers of features
CREATE TABLE wide (id int PRIMARY KEY, x real[], y int);
CREATE FUNCTION default_dims(nfeatures int) RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE
    found int[];
BEGIN
    INSERT INTO wide SELECT i, array_fill(i, ARRAY[nfeatures]), i FROM generate_series(1, 3) i;
    PERFORM cknn_create_model('wide_model', 'regression', 'wide', 'x', 'y');
    found := array_agg(DISTINCT dims) FROM cknn_tune('wide_model') WHERE method = 'gaussian';
    DROP VIEW wide_model;
    DELETE FROM wide;
    RETURN found;
END $$;
SELECT n, default_dims(n) FROM unnest('{3,4,20,100,784,2000}'::int[]) n;
SELECT DISTINCT method FROM cknn_tune('classes', dims => '{}') ORDER BY method;

-- Identical rows have no dimension, and no distance to distort.
CREATE TABLE same AS SELECT id, 1 AS x, 'a' AS y FROM generate_series(1, 30) id;
SELECT cknn_create_model('alike', 'classification', 'same', 'x', 'y', id => 'id');
SELECT measure, value FROM cknn_diagnose('alike');

-- Errors
\set SHOW_CONTEXT never
SELECT * FROM cknn_evaluate(NULL);
SELECT * FROM cknn_evaluate('train');
SELECT * FROM cknn_evaluate('classes', k => 0);
SELECT * FROM cknn_evaluate('classes', query_features => 'x');
SELECT * FROM cknn_confusion('amounts');
CREATE VIEW unlabelled AS SELECT x FROM test;
SELECT * FROM cknn_evaluate('classes', 'unlabelled');
INSERT INTO test VALUES (0, 9.4);
SELECT * FROM cknn_evaluate('classes', 'test');

SELECT * FROM cknn_diagnose('classes', sample => 1);
SELECT * FROM cknn_diagnose('classes', seed => NULL);
SELECT * FROM cknn_tune('classes', sample => NULL);
SELECT * FROM cknn_tune('classes', ks => '{}');
SELECT * FROM cknn_tune('classes', ks => '{1,NULL}');
SELECT * FROM cknn_tune('classes', ks => '{0}');
SELECT * FROM cknn_tune('classes', dims => '{-1}');
SELECT * FROM cknn_tune('classes', dims => array_fill(1, '{101}'));
SELECT * FROM cknn_tune('classes', tolerance => -0.1);
SELECT * FROM cknn_tune('classes', tolerance => 'NaN');
SELECT cknn_alter_model('classes', '{"metric": "manhattan"}');
SELECT * FROM cknn_tune('classes', dims => '{1}');

INSERT INTO same SELECT id, id, 'b' FROM generate_series(31, 10000) id;
SET cknn.work_mem = '64kB';
SELECT * FROM cknn_diagnose('alike', sample => 10000);
RESET cknn.work_mem;

DELETE FROM train WHERE id > 1;
SELECT * FROM cknn_diagnose('classes');
SELECT * FROM cknn_tune('classes');
SELECT * FROM cknn_confusion('classes');

-- A model that was made before its rows were loaded had no chance to warn of their gaps.
CREATE TABLE gaps (id int PRIMARY KEY, x int, y int);
SELECT cknn_create_model('gappy', 'regression', 'gaps', 'x', 'y');
INSERT INTO gaps VALUES (1, 1, 1), (2, 2, 2), (3, NULL, 3), (4, NULL, 4), (5, NULL, 5);
SELECT count(*) > 0 FROM cknn_evaluate('gappy');
UPDATE gaps SET x = 10 * id WHERE x IS NULL;
SELECT cknn_alter_model('gappy', '{"max_distance": 2}');
SELECT count(*) > 0 FROM cknn_evaluate('gappy');

DROP VIEW classes, amounts, alike, unlabelled, gappy;
DROP FUNCTION default_dims;
DROP TABLE train, test, wide, same, gaps;
