-- Categories, times and gaps as features

\pset tuples_only on
\pset format unaligned
\pset null NULL
\set SHOW_CONTEXT never
SET client_min_messages = warning;
CREATE SCHEMA app;
SET search_path = app, public;

CREATE FUNCTION distances(model regclass, query anyelement) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format('%s:%s', id, round(distance::numeric, 4)::float8), ' ' ORDER BY rank)
    FROM cknn_neighbors(model, query, k => 4) $$;

-- Different categories are 1 apart under every metric, and under a standard scale.
CREATE TABLE paint (id int PRIMARY KEY, color text, y int);
INSERT INTO paint VALUES (1, 'secret', 0), (2, 'NaN', 0), (3, NULL, 0);
INSERT INTO paint SELECT i, 'red', 0 FROM generate_series(4, 8) i;
SELECT cknn_create_model('by_color', 'regression', 'paint', 'color', 'y', scale => 'standard');
SELECT metric, distances(cknn_alter_model('by_color', jsonb_build_object('metric', metric)), 'secret'::text)
FROM unnest('{chebyshev,manhattan,minkowski(3),euclidean}'::text[]) metric;

-- No value is stored as it stands.
SELECT position('red' IN bytes) > 0, position('secret' IN bytes) > 0, pg_get_viewdef('by_color') ~ '\mred'
FROM by_color_fit;

-- NULL is skipped, or is a category.  New categories count at once, in a stored column too.
-- They are about 1 from each other, and about the root of 1.5 from the rest.
SELECT distances('by_color', ROW(NULL::text));
SELECT cknn_materialize(cknn_alter_model('by_color', '{"missing": "mean"}'), public => true);
SELECT distances('by_color', ROW(NULL::text));
INSERT INTO paint VALUES (9, 'green', 0), (10, 'blue', 0);
SELECT distances('by_color', '{"color": "blue"}'::jsonb), distances('by_color', 'green'::text);
ALTER TABLE paint RENAME color TO hue;
SELECT features, materialized, distances('by_color', '{"hue": "blue"}'::jsonb) FROM cknn_models;

-- An enum's labels can be added and renamed under an index.
CREATE TYPE mood AS ENUM ('calm', 'wild');
CREATE TABLE days (id int PRIMARY KEY, mood mood, y int);
INSERT INTO days VALUES (1, 'calm', 0), (2, 'wild', 0);
SELECT cknn_create_model('by_mood', 'regression', 'days', 'mood', 'y');
SELECT index_definition FROM cknn_models WHERE name = 'by_mood' \gexec
ALTER TYPE mood ADD VALUE 'sad';
ALTER TYPE mood ADD VALUE 'glad' BEFORE 'calm';
INSERT INTO days VALUES (3, 'sad', 0), (4, 'glad', 0);
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
ALTER TYPE mood RENAME VALUE 'calm' TO 'still';
SET enable_seqscan = off;
SELECT mood, distances('by_mood', mood) FROM days ORDER BY id;
SELECT route FROM cknn_stats();
SELECT cknn_check_index('by_mood_cknn');
RESET enable_seqscan;

-- Values are equal as their column says, whatever the query's type.  A leading zero makes a code.
CREATE TABLE codes (id int PRIMARY KEY, size numeric, padded char(4), zip text, mixed text, y int);
INSERT INTO codes VALUES (1, 1.0, 'a', '01001', '12', 0), (2, 2, 'b', '1001', 'n/a', 0);
SELECT cknn_create_model('by_code', 'regression', 'codes', 'size, padded, zip', 'y');
SELECT distances('by_code', ROW(1.00, 'a ', 1001));
SELECT cknn_alter_model('by_code', '{"categorical": "size, zip"}');
SELECT distances('by_code', ROW(1.00, 'a ', '01001')), distances('by_code', '{"size": 2, "padded": "b", "zip": 1001}'::json);
SELECT distances('by_code', '[1,2,3]'::cvector);

-- Text that has both kinds needs a decision.
SELECT cknn_create_model('by_mixed', 'regression', 'codes', 'mixed', 'y');
SELECT cknn_alter_model('by_code', '{"features": "size, mixed", "categorical": ["mixed"]}');
SELECT distances('by_code', ROW(2, 'n/a'));

-- Times are days since 1970.
SET TimeZone = 'Pacific/Auckland';
SELECT cknn_features(date '1970-01-03', timestamp '1969-12-31 12:00', timestamptz '1970-01-01 06:00+00',
                     interval '1 month 36 hours', time '18:00');
SELECT cknn_vector(date 'infinity');

-- Gaps are filled in rows and queries, in arrays too.  A blank is NULL.
CREATE TABLE gaps (id int PRIMARY KEY, a int, b text, pair real[], v cvector(1), w cvector(2), y int);
INSERT INTO gaps VALUES (1, 0, '0', '{0,0}', '[0]', '[0,0]', 0), (2, 6, ' ', '{NULL,8}', '[2]', '[2,2]', 0),
                        (3, NULL, '8', NULL, NULL, NULL, 0);
SELECT cknn_create_model('filled', 'regression', 'gaps', 'a, b', 'y');
SELECT distances('filled', '[0,0]'::cvector), distances('filled', '{"a": 0, "b": ""}'::jsonb);
SELECT cknn_alter_model('filled', '{"missing": "mean", "features": "a, b, pair, v"}');
SELECT id, features FROM filled ORDER BY id;
SELECT distances('filled', ARRAY[NULL, 8, NULL, NULL, 1]), distances('filled', ROW(NULL, 8, NULL, NULL));

-- A row with no vector at all is still skipped.
SELECT cknn_alter_model('filled', '{"features": "pair"}');
SELECT id, features FROM filled ORDER BY id;
SELECT cknn_alter_model('filled', '{"features": "w"}');
SELECT id, features FROM filled ORDER BY id;

-- Bad options change nothing.
CREATE TABLE before AS SELECT m::text FROM cknn_models m;
SELECT cknn_alter_model('filled', '{"missing": "median"}');
SELECT cknn_alter_model('filled', '{"categorical": "a"}');
SELECT cknn_alter_model('filled', '{"features": "pair", "categorical": "pair"}');
SELECT cknn_alter_model('filled', '{"features": "a, b", "filter": "id = 3"}');
SELECT cknn_alter_model('filled', '{"features": "a, pair", "scale": [1, 2, 3, 4]}');
SELECT cknn_alter_model('filled', '{"objective": "roc_auc"}');
SELECT cknn_alter_model('filled', '{"objective": "best"}');
SELECT cknn_alter_model('filled', '{"row_weights": "b"}');
UPDATE gaps SET a = -1 WHERE id = 2;
SELECT cknn_alter_model('filled', '{"row_weights": "a"}');
SELECT cknn_alter_model('filled', '{"groups": "a, b"}');
\set VERBOSITY terse
SELECT cknn_alter_model('filled', '{"match": "nope < query.a"}');
SELECT cknn_alter_model('filled', '{"match": "a < 5"}');
SELECT cknn_alter_model('filled', '{"match": []}');
SELECT cknn_alter_model('filled', '{"filter": []}');
SELECT cknn_alter_model('filled', '{"match": "a < query.a OR b = query.b"}');
SELECT cknn_alter_model('filled', '{"match": "a <> ANY (query.a)"}');
SELECT cknn_alter_model('filled', '{"match": "a < query.a; DROP TABLE gaps"}');
SELECT cknn_alter_model('filled', '{"match": "pair = ANY (query.pairs)"}');
SELECT m::text FROM cknn_models m EXCEPT TABLE before;

-- Bands are words.  JSON gives a category as its text would, and its null is a gap.
CREATE TABLE bands (id int PRIMARY KEY, age text, y int);
INSERT INTO bands VALUES (1, '[18-25]', 10), (2, '(65+)', 20), (3, NULL, 30);
SELECT cknn_create_model('banded', 'regression', 'bands', 'age', 'y', k => 1);
SELECT cknn_alter_model('banded', '{"missing": "mean"}');
CREATE TABLE asked (id int PRIMARY KEY, age json);
INSERT INTO asked VALUES (1, '"(65+)"'), (2, 'null');
SELECT id, cknn_predict_value('banded', asked) FROM asked ORDER BY id;
SELECT query_id, value FROM cknn_regress_batch('banded', 'asked');
SELECT cknn_predict_value('banded', NULL::text), cknn_predict_value('banded', NULL::bands) IS NULL;

-- Words stay a category when a number joins them, and when their table is empty.
INSERT INTO bands VALUES (4, '7', 40);
SELECT cknn_predict_value(cknn_alter_model('banded', '{"target": "id"}'), '7');
CREATE TABLE no_bands (LIKE bands INCLUDING ALL);
SELECT cknn_alter_model('banded', '{"source": "no_bands"}');
INSERT INTO no_bands TABLE bands;
SELECT cknn_predict_value('banded', '(65+)');

-- A time is read as the column's type would store it, and text can have gaps.
SET TimeZone = 'America/New_York';
CREATE TABLE hours AS
SELECT i AS id, timestamptz '2024-01-05 00:00' + i * interval '1 hour' AS at, i % 2 AS odd
FROM generate_series(0, 12) i;
SELECT cknn_create_model('hourly', 'regression', 'hours', 'at, odd', 'id', k => 1, id => 'id',
                         scale => '[100, 1]');
CREATE TABLE local AS SELECT 1 AS id, timestamp '2024-01-05 10:00' AS at, 0 AS odd;
SELECT cknn_predict_value('hourly', local), cknn_predict_value('hourly', to_jsonb(local)),
       (SELECT value FROM cknn_regress_batch('hourly', 'local', id_column => 'id'))
FROM local;
SELECT cknn_alter_model('hourly', '{"features": "odd, at"}');
SELECT cknn_alter_model('hourly', '{"features": "odd, at", "scale": [1, 100], "missing": "mean"}');
SELECT cknn_predict_value('hourly', '[0, null]'), cknn_predict_value('hourly', '{0,NULL}');
RESET TimeZone;

-- An enum's labels stay apart past those that are listed.
SELECT format('CREATE TYPE many AS ENUM (%s)', string_agg(quote_literal(i), ',')) AS command
FROM generate_series(1, 1050) i \gset
:command;
CREATE TABLE labels AS SELECT i AS id, i::text::many AS label FROM generate_series(990, 1050) i;
SELECT cknn_create_model('labelled', 'regression', 'labels', 'label', 'id', id => 'id');
SELECT id FROM cknn_neighbors('labelled', '{"label": "1040"}') WHERE distance = 0;

DROP SCHEMA app CASCADE;
