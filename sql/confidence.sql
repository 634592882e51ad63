-- What cknn_predict answers at the edges, and when a calibration is kept, dropped or refused

\set SHOW_CONTEXT never
\pset null -
CREATE SCHEMA app;
SET search_path = app, public;

-- Each row's two nearest others are 1 away and have its kind, but at the ends of a run.
CREATE TYPE side AS ENUM ('left', 'right');
CREATE TABLE points (id int PRIMARY KEY, x float8, kind side, shop text);
INSERT INTO points
    SELECT i, i + 1000 * (i > 30)::int, CASE WHEN i > 30 THEN 'right' ELSE 'left' END::side, 'a'
    FROM generate_series(1, 60) i;
SELECT cknn_create_model('kinds', 'classification', 'points', 'x', 'kind', k => 2,
                         max_distance => 100),
       cknn_create_model('ids', 'regression', 'points', 'x', 'id', k => 2, max_distance => 100);

-- Uncalibrated, with one notice for the statement
SELECT p.* FROM unnest('{5.5,1040.5}'::float8[]) x, cknn_predict('kinds', x) p;

SELECT cknn_calibrate('kinds'), cknn_calibrate('ids');
SELECT name, calibrated FROM cknn_models ORDER BY 1;

-- A usual query, a remote one, one past max_distance, and NULL.  56 of the 60 values are exact.
CREATE TABLE queries (id int PRIMARY KEY, x float8);
INSERT INTO queries VALUES (1, 5.5), (2, 50), (3, 500), (4, NULL);
SELECT query_id, label, round(probability::numeric, 1) AS probability,
       ARRAY(SELECT jsonb_object_keys(probabilities)) AS listed, label_set, accepted, typicality,
       n_neighbors, nearest_distance, num_nonnulls(value, low, high) AS others
FROM cknn_predict_batch('kinds', 'queries');
SELECT * FROM cknn_predict_batch('ids', 'queries');

-- Sets need 1 / (1 - c) - 1 rows, and accepting needs log(0.1) / log(c).
SELECT c, label_set, accepted, low, high
FROM unnest('{0.96,0.97,0.99}'::float8[]) c,
     LATERAL (SELECT label_set, accepted FROM cknn_predict('kinds', 5.5, c)) k,
     LATERAL (SELECT round(low::numeric, 6) AS low, round(high::numeric, 6) AS high
              FROM cknn_predict('ids', 5.5, c)) v;

-- Labels follow a renaming, and the calibration lasts through what changes no answer.
ALTER TYPE side RENAME VALUE 'right' TO 'starboard';
ALTER TABLE points RENAME x TO place;
SELECT cknn_alter_model('kinds', '{"objective": "log_loss", "k": 2}');
SELECT cknn_alter_model(model, options) FROM cknn_models WHERE name = 'kinds';
SELECT cknn_materialize('kinds');
SELECT label, probabilities ? 'starboard' FROM cknn_predict('kinds', 5.5);

CREATE FUNCTION keeps_calibration(change jsonb) RETURNS boolean LANGUAGE plpgsql
SET client_min_messages = warning AS $$
BEGIN
    PERFORM cknn_calibrate('ids');
    PERFORM cknn_alter_model('ids', change);
    RETURN calibrated FROM cknn_models WHERE name = 'ids';
END $$;
SELECT change FROM unnest(ARRAY[
    '{"weights": "distance"}', '{"metric": "chebyshev"}', '{"max_distance": 50}',
    '{"filter": "id > 1"}', '{"scale": "standard"}', '{"match": "shop = query.shop"}',
    '{"groups": "id"}', '{"row_weights": "id"}', '{"target": "place"}', '{"features": "id"}',
    '{"missing": "mean"}', '{"metric": null, "dims": 1}', '{"seed": 1}']::jsonb[]) change
WHERE keeps_calibration(change);
SELECT cknn_alter_model('kinds', '{"k": 1}');
SELECT cknn_calibrate('kinds');

-- A new target may have another type than the two labels that were kept.
CREATE TABLE coded AS SELECT id, place, 2000000000 + 4 * (id / 31) AS code, kind::text FROM points;
SELECT cknn_calibrate(cknn_create_model('codes', 'classification', 'coded', 'place', 'code'));
SELECT cknn_alter_model('codes', '{"target": "kind", "weights": "softmax"}');

-- Rows that were learned from are refused even if match keeps them from finding themselves.
CREATE TABLE sales AS SELECT id, place, kind FROM points;
ALTER TABLE sales ADD PRIMARY KEY (id);
CREATE VIEW all_sales AS TABLE sales;
SELECT cknn_create_model('earlier', 'classification', 'sales', 'place', 'kind',
                         filter => 'id <= 50');
SELECT cknn_alter_model('earlier', '{"match": "id < query.id", "weights": "softmax"}');
SELECT cknn_calibrate('earlier', 'sales');
SELECT cknn_calibrate('earlier', 'all_sales');
SELECT cknn_calibrate('earlier', 'sales', '{"query_filter": "id > 50"}');

-- Rows that may be copies, and labels that the model lacks, draw a notice.
CREATE TABLE copies AS SELECT place, kind FROM sales WHERE id <= 40;
SELECT cknn_create_model('whole', 'classification', 'sales', 'place', 'kind');
SELECT cknn_calibrate('whole', 'copies');
DELETE FROM sales WHERE kind = 'left';
SELECT cknn_calibrate('whole', 'copies');
BEGIN READ ONLY;
SELECT cknn_calibrate('whole');
ROLLBACK;

-- Only a calibration under the policy holds there.  Every label is every one in sight.
CREATE ROLE regress_cknn_clerk;
GRANT USAGE, CREATE ON SCHEMA app TO regress_cknn_clerk;
GRANT SELECT ON points, kinds TO regress_cknn_clerk;
ALTER TABLE points ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON points USING (kind::text = current_setting('app.kind'));
SET ROLE regress_cknn_clerk;
SET app.kind = 'left';
SELECT label, label_set, accepted FROM cknn_predict('kinds', 5);
SELECT cknn_calibrate(cknn_create_model('own', 'classification', 'points', 'place', 'kind'));
SELECT set_config('app.kind', kind, true), (cknn_predict('own', 500)).label_set
FROM unnest('{left,starboard,none}'::text[]) kind;
SELECT cknn_calibrate('kinds');
RESET ROLE;

SELECT cknn_predict('kinds', 1, 95);
SELECT cknn_predict('kinds', 1, 1);
SELECT cknn_predict('kinds', 1, 'NaN');
SELECT cknn_predict('kinds', 1, NULL);
SELECT cknn_predict('kinds', 1, options => '{"k": 1}');
SELECT cknn_predict_batch('kinds', options => '[]');
SELECT cknn_calibrate('kinds', options => '{"rows": 9}');
SELECT cknn_calibrate('kinds', options => '{"sample": 0}');
SELECT cknn_calibrate('kinds', options => '{"seed": "many"}');
SELECT cknn_calibrate('kinds', options => '{"query_filter": "id < 0"}');
SELECT cknn_calibrate('kinds', 'points');
SELECT cknn_calibrate('kinds', 'queries');
SELECT cknn_calibrate('points');
SELECT calibrated FROM cknn_models WHERE name = 'kinds';

SET client_min_messages = warning;
DROP SCHEMA app CASCADE;
DROP ROLE regress_cknn_clerk;
