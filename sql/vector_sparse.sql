-- pgvector's text form of a sparse vector

\pset tuples_only on
\pset format unaligned
\set VERBOSITY terse

SELECT v, v::cvector, cknn_vector(v)
FROM unnest(ARRAY['{1:0.5,4:2}/5', ' { 3 : -1e2 , 1:7 } / 3 ', '{}/2', '{2:0}/2']) v;
SELECT cknn_dims('{1:0.5,7:2}/23608'), cknn_norm('{1:3,23608:4}/23608');

SELECT format('SELECT cknn_vector(%L)', v)
FROM unnest(ARRAY['{0:1}/3', '{4:1}/3', '{1:1,1:2}/3', '{1:1}/0', '{1:1}/1000001', '{1:1}/',
                  '{1:1}/3x', '{1}/3', '{1:}/3', '{1:1,}/3', '{1:1 2:2}/3', '{1:NaN}/3',
                  '{1.5:1}/3', '{1:1)}/3', '{1:1,7:2}']) v \gexec
SELECT '{1:1}/3'::cvector(2);

-- In a text column it is a vector, not a category, and so it is as a query.
CREATE TABLE documents (id int PRIMARY KEY, counts text, topic text);
INSERT INTO documents VALUES (1, '{1:3}/900', 'a'), (2, '{900:4}/900', 'b'), (3, '{}/900', 'c');
SELECT cknn_create_model('topics', 'classification', 'documents', 'counts', 'topic', k => 3);
SELECT id, distance FROM cknn_neighbors('topics', '{900:4}/900');
SELECT id, distance FROM cknn_neighbors('topics', '{}/900');

DROP VIEW topics;
DROP TABLE documents;
