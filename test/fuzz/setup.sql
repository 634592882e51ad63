CREATE EXTENSION cknn;

CREATE FUNCTION fuzz_input(text, anyelement) RETURNS anyelement AS 'cknn' LANGUAGE C;
CREATE FUNCTION fuzz_receive(bytea, anyelement) RETURNS anyelement AS 'cknn' LANGUAGE C;
CREATE FUNCTION fuzz_merge(bytea, integer, integer, VARIADIC "any") RETURNS text
    AS 'cknn' LANGUAGE C;
CREATE FUNCTION fuzz_summary(bytea, integer) RETURNS text AS 'cknn' LANGUAGE C;
CREATE FUNCTION fuzz_flip(regclass, integer, integer, bytea) RETURNS void AS 'cknn' LANGUAGE C;

CREATE TABLE train AS
    SELECT id, ARRAY[sin(id), id % 5, id / 7.0]::cvector AS x, chr(97 + id % 3) AS label,
           id / 4.0 AS amount, 'tenant ' || id % 2 AS tenant
    FROM generate_series(1, 40) id;
ALTER TABLE train ADD PRIMARY KEY (id);

SELECT cknn_create_projection('stored', 3, 2);
SELECT cknn_create_model('classes', 'classification', 'train', 'x', 'label', k => 3);
SELECT cknn_create_model('amounts', 'regression', 'train', 'x', 'amount', k => 3);
SELECT cknn_create_model('balanced', 'classification', 'train', 'x', 'label', k => 3,
                         dims => 2, method => 'pca', candidates => 9, scale => 'standard',
                         class_weights => 'balanced', weights => '{3,2,1}',
                         metric => 'correlation', max_distance => 1.5);
SELECT cknn_create_model('scaled', 'regression', 'train', 'x', 'amount', scale => '{1,2,0.5}',
                         weights => 'distance', metric => 'minkowski(1.5)');
SELECT cknn_create_model('matched', 'classification', 'train', 'x', 'label', k => 3);
SELECT cknn_alter_model('matched', jsonb_build_object(
    'match', 'amount < query.amount AND label = ANY (query.labels) AND id = ANY (query.ids)'));
SELECT cknn_calibrate(cknn_create_model('sure', 'classification', 'train', 'x', 'tenant'),
                      options => '{"sample": 6}'),
       cknn_calibrate(cknn_create_model('ranged', 'regression', 'train', 'x', 'amount'),
                      options => '{"sample": 6}');

-- Its holder has every layer, and both ways of encoding a column.
CREATE TABLE held (LIKE train INCLUDING INDEXES);
INSERT INTO held TABLE train;
SELECT cknn_create_model('held_model', 'regression', 'held', 'x, label, amount', 'id', dims => 2,
                         method => 'pca', scale => 'standard', metric => 'correlation');
SELECT cknn_materialize(cknn_alter_model('held_model', '{"missing": "mean"}'), public => true);
SELECT count(*) FROM cknn_train('trained', 'classification', 'held', 'x, label, amount', 'tenant',
    '{"dims": 2, "method": "pca", "scale": "standard", "class_weights": "balanced",
      "weights": "softmax", "k": 3}');

-- The index has packed rows with components, chains, and a NULL.
CREATE TEMP TABLE indexed (id int PRIMARY KEY, x cvector(100));
CREATE FUNCTION wave(i int) RETURNS cvector IMMUTABLE
    RETURN ARRAY(SELECT sin(i * j) / j + i % 3 FROM generate_series(1, 100) j);
INSERT INTO indexed SELECT i, wave(i) FROM generate_series(1, 400) i;
CREATE INDEX pages ON indexed USING cknn (x) WITH (clusters = 3);
INSERT INTO indexed SELECT i, CASE WHEN i > 401 THEN wave(i) END FROM generate_series(401, 420) i;
