-- Creating, listing and dropping models

\pset null NULL

CREATE TABLE train (id int PRIMARY KEY, x cvector(2), y text, amount numeric);
INSERT INTO train VALUES (1, '[0,0]', 'a', 10), (2, '[3,4]', 'b', 20), (3, '[6,8]', 'b', 60);

SELECT cknn_create_projection('p', 2, 3, seed => 9);
SELECT cknn_create_model('plain', 'classification', 'train', 'x', 'y');
SELECT cknn_create_model('named', 'regression', 'train', 'x', 'amount', k => 2, projection => 'p');
SELECT cknn_create_model('seeded', 'regression', 'train', 'x', 'amount', k => 2,
                         dims => 3, seed => 9);
SELECT cknn_create_model('filtered', 'classification', 'train', 'x', 'y', filter => 'amount > 10');
DROP TABLE p;

SELECT name, task, source, features, target, k, projection, materialized
FROM cknn_models ORDER BY name;

-- dims and seed make the same projection as cknn_create_projection.
SELECT n.id, n.distance = s.distance AS same,
       n.distance = cknn_project(x, 'gaussian(2,3,9)') <-> cknn_project('[1,1]', 'gaussian(2,3,9)')
           AS projected
FROM cknn_neighbors('named', '[1,1]') n JOIN cknn_neighbors('seeded', '[1,1]') s USING (rank)
JOIN train ON train.id = n.id::int ORDER BY rank;

SELECT id FROM cknn_neighbors('filtered', '[0,0]');

-- A model is always current.
INSERT INTO train VALUES (4, '[0,1]', 'c', 15);
UPDATE train SET amount = 0 WHERE id = 2;
SELECT id FROM cknn_neighbors('filtered', '[0,0]');

-- It cannot be written through.
\set VERBOSITY sqlstate
DELETE FROM plain;
UPDATE plain SET target = 'z';
INSERT INTO plain (id) VALUES (9);
\set VERBOSITY default
SELECT id, y FROM train ORDER BY id;

-- It follows renames, in a connection that has already used it.
CREATE SCHEMA moved;
ALTER TABLE train RENAME x TO point;
ALTER TABLE train RENAME y TO class;
ALTER TABLE train RENAME id TO key;
ALTER TABLE train RENAME TO examples;
ALTER VIEW filtered RENAME TO renamed;
ALTER VIEW renamed SET SCHEMA moved;
SELECT model, source, features, target, id, filter
FROM cknn_models WHERE model = 'moved.renamed'::regclass;
SELECT query_id, label FROM cknn_classify_batch('moved.renamed', 'examples', k => 1);

-- It depends on its source, and DROP VIEW removes it.
\set VERBOSITY sqlstate
DROP TABLE examples;
ALTER TABLE examples DROP class;
\set VERBOSITY default
DROP VIEW plain, named, seeded, moved.renamed;
SELECT count(*) FROM cknn_models;

-- Nothing of a dropped model lingers under its name.
SELECT cknn_create_model('plain', 'regression', 'examples', 'point', 'key', k => 2);
SELECT cknn_predict_value('plain', '[0,0]');

DROP VIEW plain;
DROP TABLE examples;
DROP SCHEMA moved;
