-- Bad arguments to cknn_create_model

CREATE TABLE train (id int PRIMARY KEY, x cvector(2), loose real[], y text, place point, day date);

-- name, task and source
SELECT cknn_create_model(NULL, 'classification', 'train', 'x', 'y');
SELECT cknn_create_model('two words', 'classification', 'train', 'x', 'y');
\set VERBOSITY terse
SELECT cknn_create_model('nowhere.model', 'classification', 'train', 'x', 'y');
SELECT cknn_create_model('train', 'classification', 'train', 'x', 'y');
\set VERBOSITY default
SELECT cknn_create_model('model', 'clustering', 'train', 'x', 'y');
SELECT cknn_create_model('model', NULL, 'train', 'x', 'y');
SELECT cknn_create_model('model', 'classification', NULL, 'x', 'y');
SELECT cknn_create_model('model', 'classification', 'train_pkey', 'id', 'id');

-- Columns
SELECT cknn_create_model('model', 'classification', 'train', 'missing', 'y');
SELECT cknn_create_model('model', 'classification', 'train', '', 'y');
SELECT cknn_create_model('model', 'classification', 'train', 'x + x', 'y');
SELECT cknn_create_model('model', 'classification', 'train', 'place', 'y');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'missing');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y, day');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'place');
SELECT cknn_create_model('model', 'regression', 'train', 'x', 'y');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', id => 'missing');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', id => 'place');

-- k and the projection
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', k => 0);
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', k => 100001);
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', dims => 0);
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y',
                         projection => 'gaussian(3,2,0)');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y',
                         projection => 'gaussian(2,2,0)', dims => 2);
-- Neither the column's type nor any row says how many dimensions to project from.
SELECT cknn_create_model('model', 'classification', 'train', 'loose', 'y', dims => 2);

-- A filter is one boolean expression, and nothing more.
\set VERBOSITY sqlstate
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', filter => 'id');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', filter => 'missing > 0');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', filter => 'count(*) > 0');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', filter => 'true, true');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', filter => 'true LIMIT 1');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', filter => 'true) OR (true');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y',
                         filter => 'true; DROP TABLE train');
\set VERBOSITY default

-- None of that left anything behind.
SELECT relname FROM pg_class
WHERE relnamespace = 'public'::regnamespace AND relname !~ '^cknn|_fit' ORDER BY relname;

-- A filter keeps its own precedence, and may end in a comment.
INSERT INTO train (id, x, y) VALUES (1, '[1,0]', 'a'), (2, '[2,0]', NULL), (3, '[3,0]', 'c');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y',
                         filter => $$id = 1 OR id = 2 OR y = ';)' -- not row 3$$);
SELECT id FROM cknn_neighbors('model', '[0,0]');

SELECT cknn_drop_model('model');
DROP TABLE train;
