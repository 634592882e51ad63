-- A seeded sample does not depend on the settings that change how an id prints.

\pset tuples_only on
\pset format unaligned
SET client_min_messages = warning;

-- PCA samples 10,000 of these.
CREATE TABLE events (at timestamptz, span interval, share float8, raw bytea, x cvector(2), y int,
                     PRIMARY KEY (at, span, share, raw));
INSERT INTO events
SELECT '2020-01-01 UTC'::timestamptz + i * '1 hour'::interval, i * '1 day'::interval, i / 7.0,
       int4send(i), ARRAY[i % 101, i % 103], i % 3
FROM generate_series(1, 12000) i;

CREATE FUNCTION sampled() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    PERFORM cknn_create_model('model', 'classification', 'events', 'x', 'y', dims => 1, method => 'pca');
    SELECT md5(cknn_projection_send(projection)) INTO result FROM cknn_models;
    result = result || (SELECT float8send(sum(value))::text FROM cknn_diagnose('model', 20));
    DROP VIEW model;
    RETURN result;
END $$;

SET TimeZone = 'UTC';
SELECT sampled() AS usual \gset
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = 'German';
SET IntervalStyle = 'iso_8601';
SET extra_float_digits = -3;
SELECT sampled() = :'usual';

-- Ids print as they do by default.
SET bytea_output = 'escape';
SELECT cknn_row_hash(7, NULL, at, span, share, raw) =
       hashtextextended('("2020-01-01 01:00:00+00","1 day",0.14285714285714285,"\\x00000001")', 7)
FROM events ORDER BY at LIMIT 1;

DROP FUNCTION sampled;
DROP TABLE events;
