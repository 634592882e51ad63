-- Sources and schemas that break what a search would like to assume.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
SET client_min_messages = warning;

-- Ids need be unique only among the training rows, so query_filter sees only those.
CREATE TABLE splits (split text, n int, x real[], label text);
INSERT INTO splits VALUES ('train', 1, '{1}', 'a'), ('train', 2, '{2}', 'b'),
                          ('test', 1, '{3}', 'b'), ('test', 2, '{4}', 'a');
SELECT cknn_create_model('model', 'classification', 'splits', 'x', 'label',
                         id => 'n', filter => $$split = 'train'$$);
SELECT query_id, label FROM cknn_classify_batch('model', query_filter => $$label = 'a'$$);

INSERT INTO splits VALUES ('train', NULL, '{5}', 'a');
SELECT * FROM cknn_classify_batch('model');
DELETE FROM splits WHERE n IS NULL;

-- A child table can repeat its parent's primary key.
CREATE TABLE parent (id int PRIMARY KEY, x int, y int);
CREATE TABLE child () INHERITS (parent);
INSERT INTO parent VALUES (1, 1, 1);
INSERT INTO child VALUES (1, 2, 2);
SELECT cknn_create_model('family', 'regression', 'parent', 'x', 'y');

-- A closer overload of an internal function is never called.
CREATE FUNCTION cknn_row_vector(jsonb, bytea, bytea, real[], int) RETURNS cvector
    RETURN '[1]'::cvector;
SELECT cknn_predict_label('model', 1);
DROP FUNCTION cknn_row_vector(jsonb, bytea, bytea, real[], int);
SELECT cknn_predict_label('model', 1, k => 1);

-- A label's cast to text comes and goes between predictions.
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE moods AS SELECT 1 AS id, 1 AS x, 'calm'::mood AS y;
SELECT cknn_predict_label(cknn_create_model('m', 'classification', 'moods', 'x', 'y'), 1);
CREATE FUNCTION shout(mood) RETURNS text RETURN 'CALM';
CREATE CAST (mood AS text) WITH FUNCTION shout;
SELECT cknn_predict_label('m', 1);
DROP FUNCTION shout CASCADE;
SELECT cknn_predict_label('m', 1);

-- A function that is wrongly STABLE can pass the WHERE clause, and then give NULL.
CREATE SEQUENCE calls;
CREATE FUNCTION flaky(anyelement) RETURNS anyelement STABLE LANGUAGE plpgsql
    AS $$BEGIN RETURN CASE WHEN hashint8(nextval('calls')) % 9 <> 0 THEN $1 END; END$$;
CREATE TABLE steady AS
SELECT i AS id, ARRAY[i, i % 7]::real[] AS x, chr(97 + i % 2) AS y, (i % 11)::numeric AS z
FROM generate_series(1, 300) i;
CREATE VIEW shaky AS
SELECT id, flaky(x)::cvector(2) AS x, flaky(y) AS y, flaky(y) AS word, flaky(z) AS z FROM steady;
SELECT cknn_learn_projection('flaky_pca', 'shaky', 'x', 1) IS NOT NULL;
SELECT cknn_create_model('labels', 'classification', 'shaky', 'x, word', 'y', id => 'id',
                         class_weights => 'balanced', scale => 'learned');
SELECT cknn_alter_model('labels', '{"missing": "mean", "row_weights": "z"}');
SELECT cknn_create_model('amounts', 'regression', 'shaky', 'x', 'z', id => 'id',
                         scope_by => 'y', scale => 'learned');
SELECT * FROM cknn_importance('amounts');
SELECT * FROM cknn_tune('labels', sample => 100);
DROP TABLE steady, flaky_pca CASCADE;
DROP FUNCTION flaky;
DROP SEQUENCE calls;

DROP TABLE splits, parent, moods CASCADE;
DROP TYPE mood;
