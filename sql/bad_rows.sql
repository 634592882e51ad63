-- Rows that cannot be used are skipped, and a bad value is named with its row and column.

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never
SET client_min_messages = warning;
CREATE SCHEMA app;
SET search_path = app, public;

-- Every route's answer for the query 0, which must be just one
CREATE TABLE origin AS SELECT 1 AS id, 0 AS x;
CREATE FUNCTION answers(model regclass) RETURNS SETOF float8 LANGUAGE plpgsql AS $$
DECLARE
    found_values float8[] = ARRAY(SELECT cknn_predict_value(model, i * 0) FROM generate_series(1, 3) i)
        || ARRAY(SELECT value FROM cknn_regress_batch(model, 'origin', query_features => 'x'));
BEGIN
    EXECUTE (SELECT index_definition FROM cknn_models m WHERE m.model = answers.model);
    SET LOCAL enable_seqscan = off;
    found_values = found_values || cknn_predict_value(model, 0);
    ASSERT (SELECT route FROM cknn_stats()) = 'index';
    RETURN QUERY SELECT DISTINCT unnest(found_values);
END $$;

-- A regression target that is not finite is as good as NULL.
CREATE TABLE targets (id int PRIMARY KEY, x int, f8 float8, f4 real, n numeric);
INSERT INTO targets VALUES (1, 0, 10, 10, 10), (2, 1, 'NaN', 'NaN', 'NaN'), (3, 2, 30, 30, 30),
    (4, 0, 'Infinity', '-Infinity', 'Infinity'), (5, 0, '-Infinity', 'Infinity', -1e400);
SELECT target, answers(cknn_create_model(target, 'regression', 'targets', 'x', target, k => 3))
FROM unnest('{f8,f4,n}'::text[]) target;
-- Left out, 10 and 30 predict each other.  As a test, each is 10 from their mean.
SELECT metric, value FROM cknn_evaluate('n') WHERE metric IN ('rows', 'mae');
CREATE TABLE test AS SELECT id + 10 AS id, x, f8::text FROM targets;
SELECT metric, value FROM cknn_evaluate('f8', 'test') WHERE metric IN ('rows', 'mae');
-- As a label, NaN is one like any other.
SELECT cknn_predict_label(cknn_create_model('labels', 'classification', 'targets', 'x', 'f8', k => 1), 1);

-- So is a feature that is JSON's null, alone or among others, stored or not.
CREATE TABLE docs (id int PRIMARY KEY, b jsonb, j json, zero int DEFAULT 0, y int);
INSERT INTO docs (id, b, j, y) VALUES (1, '[1]', '[1]', 10), (2, 'null', ' null', 99), (3, '3', '3', 30);
SELECT feature, answers(cknn_create_model(feature, 'regression', 'docs', feature, 'y'))
FROM unnest('{b,j}'::text[]) feature;
SELECT cknn_create_model('both', 'regression', 'docs', 'zero, b, j', 'y', scale => 'standard',
                         dims => 1, method => 'pca', metric => 'correlation');
SELECT cknn_predict_value('both', '[0,1,1]'), cknn_materialize('both', public => true);
INSERT INTO docs (id, b, j, y) VALUES (4, '[2]', 'null', 99);
SELECT query_id, value FROM cknn_regress_batch('both');
SELECT query_id, value FROM cknn_regress_batch('both', 'docs');
SELECT cknn_predict_value('b', 'null'::jsonb) IS NULL, cknn_predict_value('b', d) IS NULL,
       b::cvector IS NULL, cknn_dims(j) IS NULL, cknn_norm(b) IS NULL, cknn_normalize(b) IS NULL,
       cknn_project(b, 'gaussian(1,1,0)') IS NULL, cknn_center(j) IS NULL
FROM docs d WHERE id = 2;

-- A feature that is constant but for rounding is constant.  Small whole differences are real.
CREATE TABLE rounded (id int PRIMARY KEY, x int, f8 float8, f4 real, big bigint, y text);
INSERT INTO rounded SELECT i + 1, i, .3, .3, 1700000000000000, 'a' FROM generate_series(0, 2) i;
INSERT INTO rounded VALUES (4, 10, .1::float8 + .2::float8, .30000004, 1700000000000001, 'b');
SELECT feature, cknn_predict_label(
    cknn_create_model('by_' || feature, 'classification', 'rounded', 'x, ' || feature, 'y', k => 1,
                      scale => 'standard'),
    ROW(8, query))
FROM (VALUES ('f8', .3), ('f4', .3), ('big', 1700000000000000)) f (feature, query);

ALTER TABLE rounded ADD residue float8, ADD copied float8, ADD tiny float8;
UPDATE rounded SET residue = f8 - .3, copied = CASE y WHEN 'a' THEN f8 ELSE f8::real END,
                   tiny = CASE y WHEN 'a' THEN 1e-19 ELSE 3e-19 END;
SELECT feature, cknn_predict_label(
    cknn_create_model('by_' || feature, 'classification', 'rounded', 'x, ' || feature, 'y', k => 1,
                      scale => 'standard'),
    ROW(8, query))
FROM (VALUES ('residue', 0), ('copied', .3), ('tiny', 1e-19)) f (feature, query);

-- A bad value
CREATE TABLE mixed (id int, part text, a int, b float8, c text, v real[], y int, PRIMARY KEY (id, part));
INSERT INTO mixed SELECT i, 'p', i, i, i, ARRAY[i, i], i % 2 FROM generate_series(1, 8) i;
SELECT cknn_create_model('abc', 'classification', 'mixed', 'a, b, c', 'y');
UPDATE mixed SET c = 'n/a' WHERE id = 7;
SELECT cknn_predict_label('abc', '[1,2,3]');
SELECT cknn_alter_model('abc', '{"scale": "standard"}');
SELECT cknn_materialize('abc');
SELECT * FROM cknn_classify_batch('abc', 'mixed', id_column => 'id');
UPDATE mixed SET c = '7', b = 'NaN', v = '{1,NaN}' WHERE id = 7;
-- NaN by itself is a gap, so that row is skipped.
SELECT cknn_predict_label('abc', '[1,2,3]');
UPDATE mixed SET b = 1e300 WHERE id = 7;
SELECT cknn_predict_label('abc', '[1,2,3]');
SELECT cknn_create_model('bad', 'classification', 'mixed', 'v', 'y');
SELECT cknn_learn_projection('bad', 'mixed', 'a, v', 1);
CREATE TABLE bodies (id int PRIMARY KEY, body json);
INSERT INTO bodies VALUES (1, '[1,2,3]'), (2, 'null'), (3, '{"a": 1, "b": 2}');
SELECT * FROM cknn_classify_batch('abc', 'bodies', query_features => 'body');
UPDATE bodies SET body = '{"a": 1, "b": "two", "c": 3}' WHERE id = 3;
SELECT * FROM cknn_classify_batch('abc', 'bodies', query_features => 'body');
UPDATE bodies SET body = '[1,2]' WHERE id = 3;
SELECT * FROM cknn_classify_batch('abc', 'bodies', query_features => 'body');

-- The same among more columns than one call takes
SELECT string_agg(format('%s::float8 AS c%1$s', i), ', ') AS definitions,
       string_agg('c' || i, ', ') AS names FROM generate_series(1, 150) i \gset
CREATE TABLE wide AS SELECT 4 AS id, 1 AS y, :definitions;
SELECT cknn_create_model('all', 'regression', 'wide', :'names', 'y', id => 'id');
UPDATE wide SET c140 = 1e300;
SELECT cknn_predict_value('all', array_fill(0, ARRAY[150]));

DROP SCHEMA app CASCADE;
