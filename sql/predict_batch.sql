-- Predictions for a table of queries, and leave-one-out

\pset null NULL

CREATE TABLE train (id int PRIMARY KEY, x real, y int);
INSERT INTO train
VALUES (1, 0, 10), (2, 1, 10), (3, 3, 20), (4, 7, 40), (5, NULL, 50), (6, 2, NULL);
SELECT cknn_create_model('classes', 'classification', 'train', 'x', 'y', k => 2),
       cknn_create_model('amounts', 'regression', 'train', 'x', 'y', k => 2);

CREATE TABLE inbox (key int PRIMARY KEY, id text, x float8, other int[], y int);
INSERT INTO inbox
VALUES (10, 'a', 6, '{0}', NULL), (9, 'b', 0.25, '{7}', -1), (11, 'c', NULL, '{3}', NULL);

-- Rows come in the order of the queries' ids.  A NULL query keeps its row.
SELECT * FROM cknn_classify_batch('classes', 'inbox');
SELECT * FROM cknn_classify_batch('classes', 'inbox', top => 2);
SELECT * FROM cknn_regress_batch('amounts', 'inbox');
SELECT * FROM cknn_neighbors_batch('classes', 'inbox');

SELECT query_id, label
FROM cknn_classify_batch('classes', 'inbox', k => 1, query_features => 'other', id_column => 'id');
SELECT query_id, value FROM cknn_regress_batch('amounts', 'inbox', query_filter => 'y IS NOT NULL');
SELECT count(*) FROM cknn_neighbors_batch('classes', 'inbox', query_filter => 'false');

-- With no primary key, the id is the column named like the model's, or else ctid.
CREATE VIEW by_name AS SELECT id, x FROM inbox;
SELECT query_id FROM cknn_classify_batch('classes', 'by_name');
CREATE TEMP TABLE by_position AS SELECT x FROM inbox;
SELECT query_id FROM cknn_classify_batch('classes', 'by_position');
CREATE VIEW nameless AS SELECT x FROM inbox;
SELECT query_id FROM cknn_classify_batch('classes', 'nameless');

UPDATE inbox SET y = p.label::int
FROM cknn_classify_batch('classes', 'inbox', query_filter => 'y IS NULL') p
WHERE inbox.key = p.query_id::int;
SELECT key, y FROM inbox ORDER BY key;

-- With no queries, each training row is predicted from the others.
SELECT * FROM cknn_neighbors_batch('classes');
SELECT * FROM cknn_classify_batch('classes', k => 1);
SELECT * FROM cknn_regress_batch('amounts');

-- A query_filter then chooses the rows to predict, not their neighbors.
SELECT query_id, id FROM cknn_neighbors_batch('classes', query_filter => 'x > 5');

-- Naming the source as the queries leaves nothing out.
SELECT query_id, id, distance FROM cknn_neighbors_batch('classes', 'train', k => 1);

-- Bad calls
SELECT * FROM cknn_classify_batch('amounts', 'inbox');
SELECT * FROM cknn_regress_batch('classes', 'inbox');
SELECT * FROM cknn_classify_batch('classes', 'inbox', k => -1);
SELECT * FROM cknn_classify_batch('classes', 'inbox', query_features => 'missing');
SELECT * FROM cknn_classify_batch('classes', 'inbox', id_column => 'missing');
ALTER TABLE by_position RENAME x TO z;
SELECT * FROM cknn_classify_batch('classes', 'by_position');
UPDATE inbox SET other = '{1,2}' WHERE key = 11;
SELECT * FROM cknn_classify_batch('classes', 'inbox', query_features => 'other');

\set VERBOSITY sqlstate
SELECT * FROM cknn_classify_batch('classes', 'inbox', query_filter => 'key');
SELECT * FROM cknn_classify_batch('classes', 'inbox', query_filter => 'true) OR (true');
SELECT * FROM cknn_classify_batch('classes', 'inbox', query_filter => 'true; DELETE FROM inbox');

SET client_min_messages = warning;
DROP TABLE train, inbox CASCADE;
