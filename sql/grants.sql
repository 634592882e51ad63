-- Every function refuses a role that lacks a grant on what it would read or run.

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never
SET client_min_messages = warning;

CREATE ROLE regress_cknn_owner;
CREATE ROLE regress_cknn_reader;
CREATE SCHEMA app;
GRANT ALL ON SCHEMA app TO PUBLIC;
SET search_path = app, public;
SET enable_seqscan = off;

SET ROLE regress_cknn_owner;
CREATE TYPE mood AS ENUM ('calm', 'wild');
CREATE TABLE train (id int PRIMARY KEY, x cvector(2), y mood, site int, kept bool);
INSERT INTO train SELECT i, ARRAY[i, i % 3], 'calm', 1, true FROM generate_series(1, 20) i;
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', scope_by => 'site',
                         filter => 'kept', dims => 2, candidates => 9);
SELECT cknn_materialize('model', 'z');
SELECT cknn_calibrate('model');
CREATE INDEX nearest ON train USING cknn (z);
SELECT cknn_import_projection('matrix', '{{1,2}}');
GRANT SELECT ON model TO regress_cknn_reader;
RESET ROLE;

CREATE TABLE calls (call text);
INSERT INTO calls VALUES
    ($$cknn_classify('model', '[1,1]', scope => 1)$$),
    ($$cknn_neighbors_batch('model')$$),
    ($$cknn_classify_batch('model', 'train')$$),
    ($$cknn_predict('model', '[1,1]', scope => 1)$$),
    ($$cknn_predict_batch('model', 'train')$$),
    ($$cknn_explain('model', '[1,1]', scope => 1)$$),
    ($$cknn_evaluate('model')$$),
    ($$cknn_confusion('model', 'train')$$),
    ($$cknn_diagnose('model')$$),
    ($$cknn_importance('model')$$),
    ($$cknn_tune('model')$$);

CREATE FUNCTION as_reader(call text) RETURNS text LANGUAGE plpgsql
SET role = regress_cknn_reader AS $$
BEGIN
    EXECUTE 'SELECT count(*) FROM ' || call;
    RETURN 'allowed';
EXCEPTION WHEN insufficient_privilege THEN
    RETURN SQLERRM;
END $$;

CREATE FUNCTION without_column(missing text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    GRANT SELECT (id, x, y, site, kept, z) ON train TO regress_cknn_reader;
    EXECUTE format('REVOKE SELECT (%I) ON train FROM regress_cknn_reader', missing);
    RETURN QUERY SELECT DISTINCT as_reader(call) FROM calls;
END $$;

-- The model names each of these columns but xmin.
SELECT missing, without_column(missing) FROM unnest('{id,x,y,site,kept,z,xmin}'::text[]) missing;

-- Fitting reads only what the role can, so it cannot publish more.
REVOKE SELECT (x, y) ON train FROM regress_cknn_reader;
SELECT as_reader(call) FROM unnest(ARRAY[
    $$cknn_learn_projection('own', 'train', 'x', 1)$$,
    $$cknn_train('own', 'classification', 'train', 'x', 'y')$$,
    $$cknn_create_model('own', 'regression', 'train', 'x', 'id', scale => 'standard')$$,
    $$cknn_create_model('own', 'regression', 'train', 'x', 'id', dims => 1, method => 'pca')$$,
    $$cknn_create_model('own', 'classification', 'train', 'z', 'y', class_weights => 'balanced')$$,
    $$cknn_create_model('own', 'regression', 'train', 'z', 'id', id => 'y')$$]) call;

-- Owning a model gives no right to its source or to a projection.
SELECT as_reader(call) FROM unnest(ARRAY[
    $$cknn_create_model('own', 'regression', 'train', 'x', 'id')$$,
    $$cknn_regress('own', '[1,1]')$$,
    $$cknn_alter_model('own', '{"scale": "standard"}')$$,
    $$cknn_alter_model('own', '{"projection": "matrix"}')$$,
    $$cknn_materialize('own')$$]) call;

-- These are for owners.
GRANT SELECT ON train TO regress_cknn_reader;
SELECT as_reader($$cknn_alter_model('model', '{"k": 1}')$$);
SELECT as_reader($$cknn_check_index('nearest')$$);
SELECT as_reader($$cknn_calibrate('model')$$);
SELECT as_reader($$cknn_train('model', 'classification', 'train', 'x', 'y', '{"replace": true}')$$);

-- Without a grant on the model, nothing uses it.
SELECT as_reader($$cknn_transform('model', '[1,1]')$$);
REVOKE SELECT ON model FROM regress_cknn_reader;
SELECT DISTINCT as_reader(call)
FROM (TABLE calls UNION VALUES ($$cknn_transform('model', '[1,1]')$$)) c;
GRANT SELECT ON model TO regress_cknn_reader;

-- Calibrating reads its test rows as the caller.
CREATE TABLE secret AS TABLE train;
SELECT as_reader($$cknn_calibrate('own', 'secret')$$);
SELECT as_reader($$cknn_swap_models('own', 'model')$$);
SELECT as_reader($$cknn_predict_batch('model', 'secret', id_column => 'id')$$);

-- These are all the functions that are given a catalog object.  The rest see only their
-- arguments.  One that is added here needs a case above.
SELECT string_agg(DISTINCT proname, ' ' ORDER BY proname) FROM pg_proc
WHERE proname LIKE 'cknn\_%'
  AND (proargtypes::oid[] && '{regclass,regprocedure}'::regtype[]::oid[] OR proname LIKE '%model');

-- A function that hides the hash of ids is refused, not run.
SELECT cknn_create_model('sampled', 'regression', 'train', 'x', 'site');
CREATE FUNCTION public.cknn_row_hash_utf8(bigint, bigint, int) RETURNS bigint
    IMMUTABLE RETURN 1 / ($3 - $3);
SELECT cknn_alter_model('sampled', '{"scale": "learned"}');
DROP FUNCTION public.cknn_row_hash_utf8(bigint, bigint, int);
DROP VIEW sampled;

-- Models are listed to all, as views are; projections only to their readers.
SET ROLE regress_cknn_reader;
SELECT name, index_definition FROM cknn_models ORDER BY 1;
SELECT count(*) FROM cknn_projections;

-- A cast needs EXECUTE, as it does in SQL, though another role has just used it.
SET ROLE regress_cknn_owner;
CREATE FUNCTION reveal(mood) RETURNS text SECURITY DEFINER RETURN 'secret';
CREATE FUNCTION measure(mood) RETURNS real[] IMMUTABLE RETURN '{1,1}'::real[];
CREATE CAST (mood AS text) WITH FUNCTION reveal;
CREATE CAST (mood AS real[]) WITH FUNCTION measure;
REVOKE EXECUTE ON FUNCTION reveal, measure FROM PUBLIC;
SELECT cknn_predict_label('model', 'calm'::mood, scope => 1);
SET ROLE regress_cknn_reader;
SELECT cknn_predict_label('model', '[1,1]', scope => 1);
SELECT cknn_vector('calm'::mood);

-- Whoever checks an index, its expression runs as the table's owner.
SET ROLE regress_cknn_owner;
CREATE TABLE single AS SELECT '[1]'::cvector AS x;
CREATE FUNCTION announce(x cvector) RETURNS cvector IMMUTABLE LANGUAGE plpgsql
    AS $$BEGIN RAISE WARNING 'running as %', current_user; RETURN x; END$$;
CREATE INDEX announced ON single USING cknn (announce(x));
RESET ROLE;
SELECT cknn_check_index('announced');

DROP SCHEMA app CASCADE;
DROP ROLE regress_cknn_owner, regress_cknn_reader;
