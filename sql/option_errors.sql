-- Wrong and contradictory options

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never

CREATE TABLE train (id int PRIMARY KEY, x cvector(2), n int, y int, place point);
INSERT INTO train VALUES (1, '[1,2]', 1, 1), (2, '[2,1]', 2, 2), (3, '[0,5]', 3, 2);

CREATE FUNCTION create_with(options text, task text = 'classification', features text = 'x')
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT cknn_create_model(%L, %L, %L, %L, %L, %s)',
                   'model', task, 'train', features, 'y', options);
END $$;

-- metric
SELECT create_with($$metric => 'l2'$$);
SELECT create_with($$metric => 'minkowski'$$);
SELECT create_with($$metric => 'minkowski(3)x'$$);
SELECT create_with($$metric => 'minkowski(0.5)'$$);
SELECT create_with($$metric => 'minkowski(nan)'$$);
SELECT create_with($$metric => 'minkowski(1001)'$$);
SELECT create_with($$metric => 'correlation'$$, features => 'n');
SELECT create_with($$metric => 'manhattan', dims => 2$$);
SELECT create_with($$metric => 'minkowski(3)', dims => 1, method => 'pca'$$);

-- weights and class_weights
SELECT create_with($$weights => 'inverse'$$);
SELECT create_with($$weights => '{3,2,1}'$$);
SELECT create_with($$k => 2, weights => '{1,-1}'$$);
SELECT create_with($$k => 2, weights => '{0,0}'$$);
SELECT create_with($$k => 2, weights => '{1,NaN}'$$);
SELECT create_with($$class_weights => 'auto'$$);
SELECT create_with($$class_weights => 'balanced'$$, 'regression');

-- scale
SELECT create_with($$scale => 'minmax'$$);
SELECT create_with($$scale => '{1,2,3}'$$);
SELECT create_with($$scale => '{1,Infinity}'$$);
SELECT create_with($$scale => 'standard', filter => 'id > 3'$$);

-- The projection, and candidates
SELECT create_with($$dims => 1, method => 'svd'$$);
SELECT create_with($$method => 'pca'$$);
SELECT create_with($$seed => 1$$);
SELECT create_with($$projection => 'gaussian(2,1,0)', method => 'sparse'$$);
SELECT create_with($$dims => 3, method => 'pca'$$);
SELECT create_with($$dims => 1, method => 'pca', filter => 'id > 3'$$);
SELECT create_with($$candidates => 10$$);
SELECT create_with($$dims => 1, candidates => 0$$);
SELECT create_with($$dims => 1, candidates => 4$$);
SELECT create_with($$dims => 1, candidates => 100001$$);

-- max_distance, scope_by and column lists
SELECT create_with($$max_distance => -1$$);
SELECT create_with($$max_distance => 'NaN'$$);
SELECT create_with($$scope_by => 'missing'$$);
SELECT create_with($$scope_by => 'n, id'$$);
SELECT create_with($$scope_by => 'place'$$);
SELECT create_with('k => 1', features => 'x, place');
SELECT create_with('k => 1', features => 'x, n,');
SELECT create_with('k => 1', features => 'n, n');

-- None of that left anything behind.
SELECT relname FROM pg_class
WHERE relnamespace = 'public'::regnamespace AND relname !~ '^cknn|_fit' ORDER BY relname;

-- A call's k is held to candidates too.
SELECT create_with($$dims => 1, candidates => 5$$);
SELECT cknn_predict_label('model', '[0,0]', k => 6);
SELECT * FROM cknn_classify_batch('model', k => 6);

DROP VIEW model;
DROP TABLE train;
DROP FUNCTION create_with;
