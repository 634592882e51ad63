-- Metrics, weights and scales on inputs small enough to work out by hand

\pset tuples_only on
\pset format unaligned
\pset null NULL

CREATE TABLE train (id serial PRIMARY KEY, x float8[], y text);
CREATE TABLE numbers (id serial PRIMARY KEY, x float8[], y int);

-- From [0,0] to [3,-4]: 5, 7, 4, and the cube root of 91
INSERT INTO train (x, y) VALUES ('{3,-4}', 'a');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', k => 1);
CREATE FUNCTION distance_by(metric text, query text) RETURNS numeric LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cknn_alter_model('model', jsonb_build_object('metric', metric));
    RETURN (SELECT round(distance::numeric, 9) FROM cknn_neighbors('model', query));
END $$;
SELECT metric, distance_by(metric, '[0,0]')
FROM unnest('{Euclidean,manhattan,chebyshev,minkowski(3),minkowski(1),minkowski(2),minkowski(inf),
              cosine,correlation}'::text[]) metric;

-- A zero vector is at cosine distance 1, and so is a constant one by correlation.
TRUNCATE train RESTART IDENTITY;
INSERT INTO train (x, y) VALUES ('{0,0}', 'z'), ('{2,1}', 'a');
SELECT cknn_alter_model('model', '{"metric": "cosine"}');
SELECT cknn_predict_label('model', '[1,0]'), cknn_predict_label('model', '[-1,0]');
SELECT query, distance_by('correlation', query) FROM unnest('{"0.1 0.1","9 8","8 9"}'::text[]) query;
DROP VIEW model;

-- Parallel vectors are at cosine distance 0, and rounding never makes that negative.
TRUNCATE train RESTART IDENTITY;
INSERT INTO train (x, y) VALUES (array_fill(0.3, '{1536}'), 'a');
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', metric => 'cosine');
SELECT distance BETWEEN 0 AND 1e-12 FROM cknn_neighbors('model', array_fill(0.7, '{1536}'));
DROP VIEW model;

-- A rare class: 2 votes of 8 rows against 1 vote of 1 row
TRUNCATE train RESTART IDENTITY;
INSERT INTO train (x, y)
SELECT ARRAY[x], CASE x WHEN 3 THEN 'rare' ELSE 'common' END
FROM unnest('{1,2,3,50,51,52,53,54,55}'::int[]) x;
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', k => 3);
SELECT label, probability FROM cknn_classify('model', 0);
SELECT cknn_alter_model('model', '{"class_weights": "balanced"}');
SELECT label, probability FROM cknn_classify('model', 0, top => 9);

-- A class that came later counts as the smallest: 1 against 2/8.
INSERT INTO train (x, y) VALUES ('{0}', 'new'), ('{99}', 'new');
SELECT label, probability FROM cknn_classify('model', 0, top => 9);

-- Renaming an enum's label keeps its size, in this connection and in a new one.
CREATE TYPE kind AS ENUM ('rare', 'common');
CREATE TABLE kinds AS SELECT id, x, y::kind FROM train WHERE y <> 'new';
SELECT cknn_create_model('by_kind', 'classification', 'kinds', 'x', 'y', k => 3, id => 'id',
                         class_weights => 'balanced');
SELECT label, probability FROM cknn_classify('by_kind', 0, top => 9);
ALTER TYPE kind RENAME VALUE 'common' TO 'usual';
SELECT label, probability FROM cknn_classify('by_kind', 0, top => 9);
\connect
SELECT cknn_alter_model('by_kind', '{"max_distance": 9}');
SELECT label, probability FROM cknn_classify('by_kind', 0, top => 9);

-- Exact matches share the whole vote.
INSERT INTO numbers (x, y) VALUES ('{0}', 10), ('{0}', 20), ('{1}', 1000);
SELECT cknn_create_model('value', 'regression', 'numbers', 'x', 'y', k => 3, weights => 'distance');
SELECT value, neighbor_stddev FROM cknn_regress('value', 0);
SELECT id, weight FROM cknn_neighbors('value', 0);

-- Weights by rank are normalized over the rows that vote.
SELECT cknn_alter_model('value', '{"weights": [3, 1, 4]}');
SELECT id, weight FROM cknn_neighbors('value', 0);
SELECT cknn_alter_model('value', '{"max_distance": 0}');
SELECT value, n_neighbors FROM cknn_regress('value', 0);
SELECT cknn_predict_value('value', 0, k => 2);
SELECT cknn_alter_model('value', '{"weights": [0, 0, 1]}');
SELECT value, n_neighbors FROM cknn_regress('value', 0);
DROP VIEW value;

-- Nothing is near.  A row at exactly max_distance still votes.
TRUNCATE numbers RESTART IDENTITY;
INSERT INTO numbers (x, y) VALUES ('{0}', 0), ('{1}', 1);
SELECT cknn_create_model('value', 'regression', 'numbers', 'x', 'y', k => 1, max_distance => 1);
SELECT query, value, n_neighbors FROM unnest('{9,2}'::int[]) query, cknn_regress('value', query);
DROP VIEW value;

-- Once scaled, the feature with the larger unit no longer decides.
TRUNCATE numbers RESTART IDENTITY;
INSERT INTO numbers (x, y) VALUES ('{1000,1}', 100), ('{1100,5}', 300), ('{2000,3}', 500);
SELECT cknn_create_model('value', 'regression', 'numbers', 'x', 'y', k => 1, scale => 'standard');
SELECT cknn_predict_value('value', '[1010,5]');

-- Scaling comes before float4, in which these times are equal.
CREATE TABLE times (id serial PRIMARY KEY, x float8, y text);
INSERT INTO times (x, y) VALUES (1700000000, 'a'), (1700000003, 'b');
SELECT cknn_create_model('clock', 'classification', 'times', 'x', 'y', k => 1, scale => 'standard');
SELECT cknn_predict_label('clock', 1700000002), cknn_predict_label('clock', '1700000002'),
       cknn_predict_label('clock', '{"x": 1700000002}');
SELECT cknn_materialize('clock', public => true);
SELECT cknn_predict_label('clock', 1700000002);
SELECT query_id, label FROM cknn_classify_batch('clock', 'times');

SET client_min_messages = warning;
DROP TABLE train, numbers, kinds, times CASCADE;
DROP TYPE kind;
DROP FUNCTION distance_by;
