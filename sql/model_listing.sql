-- What cknn_models says of a model's options, and of a model that is broken

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never
SET client_min_messages = warning;
CREATE SCHEMA app;
SET search_path = app, public;

CREATE TABLE train (id int PRIMARY KEY, x cvector(3), y text);
INSERT INTO train SELECT i, ARRAY[i, i % 3, i % 5], i % 2 FROM generate_series(1, 9) i;
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y');
SELECT options, problem FROM cknn_models;

-- Each model's options bring it back from any of the others.
CREATE TABLE states AS SELECT * FROM cknn_models LIMIT 0;
SELECT format('DO $$ BEGIN PERFORM cknn_alter_model(%L, %L); END $$', 'model', options),
       'INSERT INTO states TABLE cknn_models'
FROM unnest(ARRAY[
    '{}',
    '{"k": 2, "weights": [2, 1], "max_distance": 0.1, "filter": "y <> ''\"''"}',
    '{"dims": 2, "seed": -9223372036854775808, "method": "sparse", "candidates": 4}',
    '{"projection": "sparse(3,2,1,0.5)", "scale": [1, 0.1, 1e-20]}',
    '{"projection": "matrix(3,1,[1,2,3])", "class_weights": "balanced"}',
    '{"dims": 2, "method": "pca", "scale": "standard", "metric": "correlation"}']) options \gexec
CREATE FUNCTION restores(first states, second states) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cknn_alter_model('model', first.options);
    PERFORM cknn_alter_model('model', second.options);
    RETURN (SELECT to_jsonb(m) - '{fit,index_definition}'::text[]
                   = to_jsonb(second) - '{fit,index_definition}'::text[] FROM cknn_models m);
END $$;
SELECT count(*), bool_and(restores(a, b)) FROM states a, states b;
DROP VIEW model;

-- Format 1 is read as it stands, and becomes format 3 when it is altered.
CREATE PROCEDURE write_model(name text, settings text) LANGUAGE plpgsql AS $f$
BEGIN
    EXECUTE format($$CREATE VIEW %I WITH (security_invoker) AS
        SELECT id, y AS target, x AS features, cknn_vector(x) AS vector,
               NULL::cknn_projection AS projection, NULL::text AS classes, %L::jsonb AS settings
        FROM train, (SELECT) s WHERE y IS NOT NULL AND x IS NOT NULL$$,
        name, '{"task": "classification", "k": 1, "input_dims": 3}' || settings::jsonb);
END $f$;
CALL write_model('old', '{"format": 1, "factor": [1, 2, 3]}');
CREATE VIEW dependent AS SELECT * FROM old;
SELECT scale, cknn_predict_label('old', '[1,1,1]') FROM cknn_models;
SELECT DISTINCT settings FROM dependent;
SELECT cknn_alter_model('old', '{"k": 3}');
SELECT DISTINCT settings FROM dependent;

-- A broken model is listed with its cause.  Other views that have a projection are not.
CALL write_model('extra_1', '{"format": 1, "scale": "standard"}');
CALL write_model('extra_2', '{"format": 2, "colour": "red"}');
CALL write_model('later', '{"format": 4}');
CALL write_model('renamed', '{"format": 2}');
ALTER VIEW renamed RENAME projection TO matrix;
CALL write_model('trusting', '{"format": 2}');
ALTER VIEW trusting RESET (security_invoker);
SELECT name, task, problem FROM cknn_models ORDER BY name;
SELECT cknn_predict_label('extra_2', '[1,1,1]');
SELECT count(*) FROM cknn_describe_model('extra_2'::regclass);

DROP SCHEMA app CASCADE;
