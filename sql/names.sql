-- Names with spaces, capitals, quotes and keywords

\pset tuples_only on
\pset format unaligned

CREATE SCHEMA "My Schema";
CREATE TABLE "My Schema"."Train ""Set""" ("Row, Id" int PRIMARY KEY, "It's X" real[], "select" text);
INSERT INTO "My Schema"."Train ""Set""" VALUES (1, '{0,0}', 'a'), (2, '{9,9}', 'b'), (3, '{8,8}', 'c');
CREATE TABLE "Query %s" ("Key.1" text, "Zoë" cvector);
INSERT INTO "Query %s" VALUES ('q1', '[1,1]'), ('q2', '[8,8]'), ('q3', '[0,0]');

SELECT cknn_create_projection('"My Schema"."P 1"', 2, 4);
SELECT cknn_create_model('"My Schema"."The ""Model"""', 'classification',
                         '"My Schema"."Train ""Set"""', '"It''s X"', '"select"', k => 1,
                         projection => '"My Schema"."P 1"', id => '"Row, Id"',
                         filter => '"Row, Id" < 3') AS model \gset
SELECT name, source, features, target FROM cknn_models;
SELECT cknn_materialize(:'model', '"Stored ""Z"""');
SELECT cknn_dims("Stored ""Z""") FROM "My Schema"."Train ""Set""" LIMIT 1;

SELECT cknn_predict_label(:'model', '[8,8]');
SELECT query_id, label FROM cknn_classify_batch(:'model');
SELECT query_id, label
FROM cknn_classify_batch(:'model', '"Query %s"', query_features => '"Zoë"', id_column => '"Key.1"',
                         query_filter => $$"Key.1" <> 'q3'$$);

-- Unquoted names fold to lower case, and the source's names may be the model's own.
CREATE TABLE clash (target int PRIMARY KEY, id real, features text, vector int, settings int);
INSERT INTO clash VALUES (1, 5, 'a', 0, 0), (2, 6, 'b', 0, 1), (3, 7, 'c', 1, 1);
SELECT cknn_create_model('Folded', 'classification', 'clash', ' ID ', 'Features',
                         filter => 'vector = 0');
SELECT query_id, id, target
FROM cknn_neighbors_batch('folded', 'clash', 1, query_filter => 'settings = 1');
SELECT cknn_create_model('exact', 'classification', 'clash', '"ID"', 'features');

-- Nothing depends on the search path.
SET search_path = pg_catalog;
SELECT public.cknn_create_model('public.pathless', 'classification', 'public.clash', 'id', 'features',
                                k => 1, dims => 2);
SELECT public.cknn_materialize('public.pathless', 'z');
SELECT query_id, label FROM public.cknn_classify_batch('public.pathless', 'public.clash');
RESET search_path;

SET client_min_messages = warning;
DROP SCHEMA "My Schema" CASCADE;
DROP TABLE "Query %s", clash CASCADE;
