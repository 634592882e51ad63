-- Small inputs that are easy to get wrong

\pset tuples_only on
\pset format unaligned
\pset null NULL

CREATE TABLE train (id serial PRIMARY KEY, x cvector, y text);
CREATE TABLE queries (id serial PRIMARY KEY, x cvector);
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', k => 1);

-- Asks in every way, and returns the distinct answers: there must be only one.
CREATE FUNCTION nearest(query cvector, k int = 1)
RETURNS TABLE (rank int, id text, target text, distance float8) LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM queries;
    INSERT INTO queries (x) SELECT query FROM generate_series(1, 100);

    SELECT rank, id, target, distance FROM cknn_neighbors('model', query, k)
    UNION SELECT rank, id, target, distance FROM cknn_neighbors_batch('model', 'queries', k)
    UNION SELECT rank, n.id, target, distance FROM queries, cknn_neighbors('model', x, k) n
    ORDER BY 1, 2;
END;

-- Empty source
INSERT INTO queries (x) SELECT ARRAY[i] FROM generate_series(1, 25) i;
SELECT count(*), count(label), sum(n_neighbors) FROM cknn_classify_batch('model', 'queries');
SELECT * FROM cknn_classify('model', 0);
SELECT count(*) FROM cknn_classify_batch('model');

-- Far from the origin, where |x|^2 + |q|^2 - 2 x.q cancels
INSERT INTO train (x, y) VALUES ('[10000,0]', 'a'), ('[10001,0]', 'b');
SELECT * FROM nearest('[10000.75,0]');

-- The squares differ but their roots are equal, so the smaller id wins.
TRUNCATE train RESTART IDENTITY;
INSERT INTO train (x, y) VALUES ('[1,1.4901161e-08]', 'a'), ('[1,0]', 'b');
SELECT * FROM nearest('[0,0]');
UPDATE train SET y = y WHERE id = 1;
SELECT * FROM nearest('[0,0]');

-- The order in which rows are stored never breaks a tie.
TRUNCATE train RESTART IDENTITY;
INSERT INTO train (x, y) VALUES ('-1', 'a'), ('1', 'b');
SELECT * FROM nearest('0');
UPDATE train SET y = y WHERE id = 1;
SELECT * FROM nearest('0');
CREATE INDEX backwards ON train (id DESC);
CLUSTER train USING backwards;
SELECT * FROM nearest('0');

-- Many ties, with the winners stored last
TRUNCATE train;
INSERT INTO train SELECT i, '[1,1]', 'same' FROM generate_series(5000, 1, -1) i;
SELECT * FROM nearest('[4,5]', k => 3);

-- Leave-one-out omits the row itself, not its duplicate.
TRUNCATE train RESTART IDENTITY;
INSERT INTO train (x, y) VALUES ('0', 'a'), ('0', 'b');
SELECT query_id, label FROM cknn_classify_batch('model');
DELETE FROM train WHERE y = 'b';
SELECT * FROM cknn_classify_batch('model');

-- Awkward labels come back unchanged.
TRUNCATE train RESTART IDENTITY;
INSERT INTO train (x, y) VALUES ('1', 'NULL'), ('2', ''), ('3', 'a,b'), ('4', 'Zoë'), ('5', ' "\');
SELECT quote_nullable(label), label = y AND cknn_predict_label('model', x) = y
FROM cknn_classify_batch('model', 'train') JOIN train ON id = query_id::int ORDER BY id;

-- A tied vote goes to the smaller label, as a number and not as text.
CREATE TABLE numbers (id serial PRIMARY KEY, x int, y int);
INSERT INTO numbers (x, y) VALUES (1, 10), (5, 9);
SELECT cknn_create_model('vote', 'classification', 'numbers', 'x', 'y', k => 2);
SELECT label, probability FROM cknn_classify('vote', 0);

-- Labels that are equal in their type are one class, however they print.
CREATE TABLE decimals (id serial PRIMARY KEY, x int, y numeric);
INSERT INTO decimals (x, y) VALUES (1, 2.0), (2, 2.00), (3, 1), (4, 2);
SELECT cknn_create_model('equal', 'classification', 'decimals', 'x', 'y');
SELECT label::numeric = 2, probability FROM cknn_classify('equal', 0, top => 4);

-- Unscaled, the feature with the larger unit decides.
CREATE TABLE units (id serial PRIMARY KEY, x int[], y float8);
INSERT INTO units (x, y) VALUES ('{1000,1}', 100), ('{1100,5}', 300), ('{2000,3}', 500);
SELECT cknn_create_model('price', 'regression', 'units', 'x', 'y', k => 1);
SELECT cknn_predict_value('price', '[1010,5]');

-- The deviation of large, close targets does not cancel.
UPDATE units SET y = 1e15 + id;
SELECT value = 1e15 + 1.5, neighbor_stddev FROM cknn_regress('price', '[1010,5]', k => 2);

-- The mean of targets near the limit of float8 does not overflow.
UPDATE units SET y = 1.5e308;
SELECT value, neighbor_stddev FROM cknn_regress('price', '[1010,5]', k => 2);

SET client_min_messages = warning;
DROP TABLE train, queries, numbers, decimals, units CASCADE;
