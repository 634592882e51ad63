-- Queries given by name, and scopes, at the call

\pset tuples_only on
\pset format unaligned
\pset null NULL

CREATE TABLE homes (id serial PRIMARY KEY, area real, pool boolean, town smallint, price int);
INSERT INTO homes (area, pool, town, price)
VALUES (50, false, 1, 100), (50, true, 1, 200), (90, true, 2, 300), (50, true, NULL, 400);
SELECT cknn_create_model('model', 'regression', 'homes', 'area, pool', 'price', k => 1);

-- Each of these is the second home.
SELECT cknn_predict_value('model', '[50,1]'),
       cknn_predict_value('model', ROW(50, true)),
       cknn_predict_value('model', '{"pool": true, "area": 50, "note": "unused"}'),
       cknn_predict_value('model', '{"area": "50", "pool": 1}'::json),
       cknn_predict_value('model', '[50,1]'::jsonb);

-- node-postgres writes an array like this, which is no JSON object.
SELECT cknn_predict_value('model', '{"50","1"}');

-- A NULL feature gives no prediction, but a missing one is a mistake.
SELECT value, n_neighbors FROM cknn_regress('model', '{"area": 50, "pool": null}');
SELECT value, n_neighbors FROM cknn_regress('model', ROW(NULL::real, true));
SELECT cknn_predict_value('model', '{"area": 50, "Pool": true}');
SELECT cknn_predict_value('model', '{}'::jsonb);
SELECT cknn_predict_value('model', r) FROM (SELECT 50 AS area) r;
SELECT cknn_predict_value('model', ROW(50, true, 1));
SELECT cknn_predict_value('model', '{"area": "large", "pool": true}');
SELECT cknn_predict_value('model', '{"area": [50, 60], "pool": true}');
SELECT cknn_predict_value('model', '{"area": {"m2": 50}, "pool": true}');

-- A batch reads JSON objects too.
CREATE TABLE forms (id int PRIMARY KEY, body jsonb, area real);
INSERT INTO forms VALUES (1, '{"area": 89, "pool": true}', 89), (2, NULL, 1), (3, '{"area": 1}', 1);
SELECT query_id, value
FROM cknn_regress_batch('model', 'forms', query_features => 'body', query_filter => 'id < 3');
SELECT * FROM cknn_regress_batch('model', 'forms', query_features => 'body');
SELECT * FROM cknn_regress_batch('model', 'forms');

-- A scope is converted to its column's type.
SELECT cknn_create_model('local', 'regression', 'homes', 'area', 'price', scope_by => 'town');
SELECT cknn_predict_value('local', 0, scope => 1), cknn_predict_value('local', 0, scope => '2'),
       cknn_predict_value('local', 0, scope => 2::bigint),
       cknn_predict_value('local', 0, scope => 2.0);
SELECT value, n_neighbors FROM cknn_regress('local', 0, scope => 3);
SELECT cknn_predict_value('local', 0, scope => 'north');
SELECT cknn_predict_value('local', 0, scope => 65537);
SELECT cknn_predict_value('local', 0, scope => 1.6);

-- It is required where there are scopes, and refused where there are none.
SELECT cknn_predict_value('local', 0);
SELECT cknn_predict_value('local', 0, scope => NULL::int);
SELECT * FROM cknn_regress_batch('local', 'forms');
SELECT cknn_predict_value('model', '[50,1]', scope => 1);
SELECT query_id, value, n_neighbors FROM cknn_regress_batch('local', 'homes');

DROP VIEW model, local;
DROP TABLE homes, forms;
