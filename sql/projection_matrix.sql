-- Sparse projections, and those that carry their own matrix

\pset tuples_only on
\pset format unaligned
\pset null NULL

-- Text
SELECT ' Sparse( 4, 2, -1, 0.50 ) '::cknn_projection, 'MATRIX(2,2, [1, 2] , [3 4.0])'::cknn_projection;
\set VERBOSITY terse
SELECT 'sparse(4,2,0)'::cknn_projection;
SELECT 'sparse(4,2,0,0)'::cknn_projection;
SELECT 'sparse(4,2,0,1.5)'::cknn_projection;
SELECT 'sparse(4,2,0,NaN)'::cknn_projection;
SELECT 'matrix(2,2,[1,2])'::cknn_projection;
SELECT 'matrix(2,1,[1,2],[3,4])'::cknn_projection;
SELECT 'matrix(2,1,[1,2,3])'::cknn_projection;
SELECT 'matrix(2,1,[1,NaN])'::cknn_projection;
SELECT 'matrix(1000000,1000000,[1])'::cknn_projection;
\set VERBOSITY default

-- Creating, importing and learning
CREATE TABLE points (x real[]);
INSERT INTO points VALUES ('{1,5}'), ('{2,5}'), ('{4,5}'), (NULL);
SELECT cknn_create_projection('thin', 4, 2, method => 'sparse');
SELECT cknn_import_projection('given', '{{1,2,3},{0,-1,0.5}}');
SELECT cknn_project('[1,10,100]', 'given');
SELECT cknn_project('[7,9]', cknn_learn_projection('learned', 'points', 'x', 1));
SELECT name, method, input_dims, output_dims, seed, density, recipe FROM cknn_projections ORDER BY 1;

SELECT cknn_create_projection('bad', 4, 2, method => 'pca');
SELECT cknn_create_projection('bad', 4, 2, density => 0.5);
SELECT cknn_import_projection('bad', '{1,2}');
SELECT cknn_import_projection('bad', '{{1,NULL}}');
SELECT cknn_import_projection('bad', '{{1,2},{1e39,4}}');
SELECT cknn_learn_projection('bad', 'points', 'x', 3);
SELECT cknn_learn_projection('bad', 'points', 'x', 0);
\set VERBOSITY terse
INSERT INTO points VALUES ('{1,2,3}');
SELECT cknn_learn_projection('bad', 'points', 'x', 1);
TRUNCATE points;
SELECT cknn_learn_projection('bad', 'points', 'x', 1);
\set VERBOSITY default
SELECT to_regclass('bad');

-- With no recipe, the table's rows are the matrix.  A model keeps the one it was given.
INSERT INTO points VALUES ('{1,0,0}');
ALTER TABLE points ADD id int PRIMARY KEY DEFAULT 1;
SELECT cknn_create_model('model', 'regression', 'points', 'x', 'id', projection => 'given');
UPDATE given SET weights = '[9,9,9]' WHERE component = 1;
SELECT 'given'::cknn_projection;
SELECT distance FROM cknn_neighbors('model', '[0,0,0]');

-- A table that no longer holds a matrix is refused, and is not listed.
ALTER TABLE given DROP CONSTRAINT given_pkey, ALTER weights DROP NOT NULL, ALTER weights TYPE cvector;
CREATE FUNCTION load_after(change text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    EXECUTE change;
    RETURN 'given'::text::cknn_projection;
EXCEPTION WHEN wrong_object_type THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN detail;
END $$;
SELECT load_after('DELETE FROM given WHERE component = 1');
SELECT load_after('UPDATE given SET component = 1');
SELECT load_after('UPDATE given SET component = -component');
SELECT load_after('UPDATE given SET weights = NULL WHERE component = 2');
SELECT load_after($$UPDATE given SET weights = '[1,2]' WHERE component = 2$$);
SELECT load_after($$UPDATE given SET recipe = 'gaussian(3,2,0)' WHERE component = 2$$);
SELECT load_after('DELETE FROM given');
UPDATE given SET component = 1;
SELECT name FROM cknn_projections ORDER BY 1;

DROP VIEW model;
DROP TABLE points, thin, given, learned;
DROP FUNCTION load_after;
