-- Each model's index_definition runs, and the model then uses that index.

\pset tuples_only on
\pset format unaligned
\pset null NULL

CREATE SCHEMA indexed;
SET search_path = indexed, public;
SET client_min_messages = warning;

CREATE DOMAIN embedding AS cvector(3);
CREATE TABLE original AS
SELECT i AS id, a, b, c, ARRAY[a, b, c]::cvector(3) AS v, ARRAY[a, b, c] AS "An array",
       ARRAY[a, b, c]::embedding AS e, to_jsonb(ARRAY[a, b, c]) AS j, i % 3 AS y
FROM generate_series(1, 1000) i, LATERAL (SELECT i % 7 AS a, i % 11 AS b, i % 13 AS c) abc;
SELECT cknn_import_projection('imported', '{{1,0,1},{0,1,0}}') IS NOT NULL;

CREATE FUNCTION try(features text, options text = 'k => 5', source text = 'train',
                    OUT definition text, OUT route text, OUT same_answer boolean)
LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    scanned text;
BEGIN
    CREATE TABLE train AS TABLE original;
    CREATE VIEW train_view AS TABLE train;
    CREATE MATERIALIZED VIEW train_copy AS TABLE original;
    EXECUTE format($sql$SELECT cknn_create_model('model', 'classification', %L, %L, 'y',
                                                 id => 'id', %s)$sql$, source, features, options);
    scanned := array_agg(n) FROM cknn_neighbors('model', '[3,4,5]') n;
    definition := index_definition FROM cknn_models WHERE model = to_regclass('model');
    EXECUTE coalesce(definition, 'CREATE INDEX ON train USING cknn (v)');
    same_answer := scanned = array_agg(n)::text FROM cknn_neighbors('model', '[3,4,5]') n;
    route := s.route FROM cknn_stats() s;
    DROP MATERIALIZED VIEW train_copy CASCADE;
    DROP TABLE train CASCADE;
END $$;

SELECT * FROM try('v');
SELECT * FROM try('v', $$metric => 'cosine'$$);
SELECT * FROM try('v', $$metric => 'correlation'$$);
SELECT * FROM try('v', $$filter => 'y > 0'$$);
SELECT * FROM try('e');
SELECT * FROM try('j');
SELECT * FROM try('"An array"');
SELECT * FROM try('a, b, c');
SELECT * FROM try('v', 'dims => 2, seed => 7');
SELECT * FROM try('a, b, c', $$dims => 2, method => 'sparse', metric => 'correlation'$$);
SELECT * FROM try('v', 'dims => 2, candidates => 20');
SELECT * FROM try('v', source => 'train_copy');

-- A few numbers of the model's own are spelled out.
SELECT * FROM try('v', $$scale => '{1,2,3}', metric => 'cosine'$$);
SELECT route, same_answer FROM try('v', $$scale => 'standard'$$);
SELECT route, same_answer FROM try('v', $$dims => 2, method => 'pca'$$);
SELECT regexp_replace(definition, '[-0-9a-f]{36}', '#'), route, same_answer
FROM try('v', $$projection => 'imported'$$);
SELECT * FROM try('v', $$scale => '{1,2,3}'$$, 'train_copy');

-- These have no definition.  A view still uses its table's index.
SELECT * FROM try('v', $$metric => 'manhattan'$$);
SELECT * FROM try('v', source => 'train_view');
CREATE TABLE wide (id int PRIMARY KEY, v cvector(8001), y int);
SELECT cknn_create_model('too_wide', 'classification', 'wide', 'v', 'y');
SELECT index_definition FROM cknn_models WHERE model = 'too_wide'::regclass;

-- With no urging, a model takes up an index and lets it go.
SELECT cknn_create_model('model', 'classification', 'original', 'v', 'y', id => 'id', k => 1);
CREATE FUNCTION nearest(OUT id text, OUT route text) LANGUAGE plpgsql AS $$
BEGIN
    id := n.id FROM cknn_neighbors('model', '[3,3,3]') n;
    route := s.route FROM cknn_stats() s;
END $$;
ANALYZE original;
SELECT * FROM nearest();
CREATE INDEX wrong_metric ON original USING cknn (v cvector_cosine_ops);
SELECT * FROM nearest();
CREATE INDEX right_metric ON original USING cknn (v);
SELECT * FROM nearest();

-- NULL queries, targets and features, and a query of the wrong length
SELECT * FROM cknn_classify('model', NULL::cvector);
INSERT INTO original (id, v, y) VALUES (0, '[3,3,3]', NULL), (-1, NULL, 1);
SELECT * FROM nearest();
SELECT * FROM cknn_classify('model', '[1,2]');

DROP INDEX right_metric;
SELECT * FROM nearest();

DROP SCHEMA indexed CASCADE;
