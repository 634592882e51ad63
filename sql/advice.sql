-- Models that work as they were asked to, but would mislead

\pset tuples_only on
\pset format unaligned
CREATE SCHEMA app;
SET search_path = app, public;

CREATE TABLE t (id int PRIMARY KEY, x float8, rare float8, y int, seldom int, twin int, pair int[],
                price numeric, name text, comma text, thousands text, spaced text, listed text,
                epoch bigint, close float8, year bigint);
INSERT INTO t
SELECT i, sqrt(i), CASE WHEN i <= 6 THEN i END, i % 3, CASE WHEN i % 3 = 0 THEN 1 END, i % 3,
       ARRAY[i, i % 3], i / 7.0, 'n' || i, i || ',9', i || ',900', i || ' 900', '[' || i || ',9]',
       1700000000 + 50 * (i % 2), 48.1 + i / 1e9, 1700000001 + i * 100000
FROM generate_series(1, 300) i;

CREATE PROCEDURE try(features text, target text, task text = 'classification', scale text = NULL,
                     filter text = NULL) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cknn_create_model('m', task, 't', features, target, scale => scale, filter => filter);
    DROP VIEW m;
END $$;

-- Nothing to say
CALL try('x, listed', 'y');
CALL try('x', 'price', 'regression');
CALL try('x, rare', 'y', filter => 'id < 10');
CALL try('epoch, close, year', 'y', scale => 'standard');

-- Most rows have a NULL
CALL try('x, rare', 'y');
CALL try('x', 'seldom');

-- The target is among the features
CALL try('x, y', 'y');
CALL try('x, twin, pair', 'y');

-- Every class has one row
CALL try('x', 'price');
CALL try('x', 'name');

-- Formatted numbers
CALL try('comma, thousands', 'y');
CALL try('spaced', 'y');

-- Values that real cannot tell apart, even with a multiplier
CALL try('epoch, close, year', 'y');
CALL try('epoch', 'y', scale => '{0.001}');

-- Altering speaks only of what it changes.
SELECT cknn_create_model('m', 'classification', 't', 'epoch, rare', 'y', scale => 'standard',
                         filter => 'id < 10');
SELECT cknn_alter_model('m', '{"scale": null}');
SELECT cknn_alter_model('m', '{"filter": null}');
SELECT cknn_alter_model('m', '{"k": 1}');

SET client_min_messages = warning;
DROP SCHEMA app CASCADE;
