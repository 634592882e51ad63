-- Options where they meet each other, and options that cannot be meant

\pset format unaligned
\pset tuples_only on
\pset null NULL
SET client_min_messages = warning;
CREATE SCHEMA option_edges;
SET search_path = option_edges, public;

-- Queries of a small batch, which use the index one by one, can share candidates.
CREATE TABLE line (id int PRIMARY KEY, x cvector(2), y int);
INSERT INTO line SELECT i, ARRAY[i, 0], i FROM generate_series(1, 3000) i;
SELECT cknn_create_model('refined', 'regression', 'line', 'x', 'y',
                         k => 3, dims => 2, candidates => 10);
SELECT index_definition FROM cknn_models WHERE model = 'refined'::regclass \gexec
ANALYZE line;
CREATE TABLE twins AS SELECT i AS id, '[7,0]'::cvector AS x FROM generate_series(1, 3) i;
SELECT query_id, array_agg(id ORDER BY rank)
FROM cknn_neighbors_batch('refined', 'twins') GROUP BY 1 ORDER BY 1;
SELECT route FROM cknn_stats();

-- A whole Minkowski distance is whole, so max_distance can be set to it.
SELECT cknn_create_model('cubic', 'regression', 'line', 'x', 'y',
                         k => 100, metric => ' minkowski(3) ', filter => 'id <= 100');
SELECT count(*) FROM cknn_neighbors('cubic', '[0,0]') WHERE distance = rank;
SELECT cknn_alter_model('cubic', '{"metric": "minkowski()"}');

-- Altering a model keeps its view's options.
ALTER VIEW cubic SET (security_barrier = true);
SELECT cknn_alter_model('cubic', '{"k": 1}');
SELECT reloptions FROM pg_class WHERE oid = 'cubic'::regclass;

-- Options that cannot mean what was intended
SELECT cknn_alter_model('cubic', '{"filter": "random() < 0.5"}');
SELECT cknn_alter_model('cubic', '{"weights": "1/d"}');
SELECT cknn_create_model('leaky', 'regression', 'line', 'x, y', 'y');

-- Each named feature has its own length, whatever their total.
SELECT cknn_predict_value('leaky', '{"x": [1], "y": [2, 3]}');
CREATE TABLE forms AS SELECT 1 AS id, '{"x": [1], "y": [2, 3]}'::jsonb AS body;
SELECT * FROM cknn_regress_batch('leaky', 'forms', query_features => 'body');

-- Should two scopes come to share an id, candidates still stay in their own.
CREATE TABLE tickets (tenant text, number int, x cvector(2), y text);
INSERT INTO tickets VALUES ('ab', 1, '[3,4]', 'mine');
SELECT cknn_create_model('scoped', 'classification', 'tickets', 'x', 'y', id => 'number',
                         scope_by => 'tenant', dims => 2, candidates => 5);
INSERT INTO tickets VALUES ('cd', 1, '[0,0]', 'theirs');
UPDATE tickets SET y = y WHERE tenant = 'ab';
SELECT target, distance FROM cknn_neighbors('scoped', '[0,0]', scope => 'ab');

-- One call converts a scope as a batch does: padding is dropped.
CREATE TABLE padded AS SELECT 1 AS number, 'ab'::char(5) AS tenant, '[0,0]'::cvector AS x;
SELECT label FROM cknn_classify_batch('scoped', 'padded');
SELECT cknn_predict_label('scoped', x, scope => tenant) FROM padded;

DROP SCHEMA option_edges CASCADE;
