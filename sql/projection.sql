-- Projections as values and as stored tables

\pset null NULL

SELECT 'gaussian(784,128,42)'::cknn_projection AS plain,
       ' Gaussian ( 3, 2, -9223372036854775808 ) '::cknn_projection AS spaced;

\set VERBOSITY terse
SELECT 'gaussian(3,2'::cknn_projection;
SELECT 'gaussian(3,2,1,0)'::cknn_projection;
SELECT 'gaussian(3,2,1) x'::cknn_projection;
SELECT 'gaussian(3,two,1)'::cknn_projection;
SELECT 'cauchy(3,2,1)'::cknn_projection;
SELECT 'gaussian(0,2,1)'::cknn_projection;
SELECT 'gaussian(3,1000001,1)'::cknn_projection;
SELECT 'gaussian(1000000,1000000,1)'::cknn_projection;
\set VERBOSITY default

-- These numbers must never change: stored columns depend on them.
SELECT cknn_create_projection('p', 3, 2, seed => 42);
SELECT * FROM p ORDER BY component;

-- A unit vector picks a column of the matrix.
SELECT cknn_project('[1,0,0]', 'p') AS literal, cknn_project(ARRAY[0, 1, 0], 'p') AS array,
       cknn_project('[0,0,1]'::jsonb, 'gaussian(3,2,42)') AS json;
SELECT cknn_project('[0,0,0]', 'p') AS zero, cknn_project(NULL, 'p') AS no_vector,
       cknn_project('[1,2,3]', NULL) AS no_projection;
SELECT cknn_project('[1,2]', 'p');
SELECT cknn_project(array_fill(3e38, '{1000}'), 'gaussian(1000,8,0)');

-- Names are SQL identifiers.
CREATE SCHEMA "My Schema";
SELECT cknn_create_projection('Folded', 2, 1),
       cknn_create_projection('"My Schema"."It''s ""P"" (1)"', 2, 1, 7);
SELECT 'FOLDED'::cknn_projection, '"My Schema"."It''s ""P"" (1)"'::cknn_projection;
SELECT projection, method, input_dims, output_dims, seed FROM cknn_projections ORDER BY name;
DROP TABLE folded;
DROP SCHEMA "My Schema" CASCADE;

-- A failed call leaves nothing behind.
\set VERBOSITY terse
SELECT cknn_create_projection('p', 3, 2);
SELECT cknn_create_projection('bad', 3, 0);
SELECT cknn_create_projection('bad', NULL, 2);
SELECT cknn_create_projection('bad', 3, 2, method => 'cauchy');
SELECT cknn_create_projection(NULL, 3, 2);
SELECT cknn_create_projection('two words', 3, 2);
SELECT cknn_create_projection('nowhere.bad', 3, 2);
SELECT name FROM cknn_projections;
\set VERBOSITY default

-- Only a table of the right shape resolves.
SELECT cknn_project(1, 'missing');
CREATE TABLE other (component int);
SELECT cknn_project(1, 'other');
CREATE VIEW lookalike AS TABLE p;
SELECT cknn_project(1, 'lookalike');
CREATE TABLE copied (LIKE p);
SELECT cknn_project(1, 'copied');

-- The recipe alone defines the value.
INSERT INTO copied SELECT component, '[0,0,0]', recipe FROM p;
SELECT cknn_project('[1,2,3]', 'copied') = cknn_project('[1,2,3]', 'p') AS same;
UPDATE copied SET recipe = 'gaussian(3,2,1)' WHERE component = 1;
SELECT cknn_project('[1,2,3]', 'copied');
DROP VIEW lookalike;
DROP TABLE other, copied;

-- A name is resolved once, so what used it outlives the table.
CREATE TABLE train (x real[]);
INSERT INTO train VALUES ('{1,0,0}'), (NULL);
ALTER TABLE train ADD z cvector(2) GENERATED ALWAYS AS (cknn_project(x, 'p')) STORED;
CREATE INDEX ON train (cknn_project(x, 'p'));
DROP TABLE p;
INSERT INTO train VALUES ('{0,1,0}');
TABLE train;
SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = 'train'::regclass;
DROP TABLE train;

-- A prepared statement keeps what it resolved.
SELECT cknn_create_projection('p', 3, 2, 42);
PREPARE project AS SELECT cknn_project('[0,0,1]', 'p');
UPDATE p SET recipe = 'gaussian(3,2,1)';
EXECUTE project;
SELECT 'p'::cknn_projection;
DROP TABLE p;

-- A projection can be used in the transaction that creates it.
BEGIN;
SELECT cknn_create_projection('p', 3, 2, 43);
SELECT 'p'::cknn_projection;
ROLLBACK;
SELECT count(*) FROM cknn_projections;
