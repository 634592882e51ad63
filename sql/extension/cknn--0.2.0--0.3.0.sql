\echo Use "ALTER EXTENSION cknn UPDATE TO '0.3.0'" to load this file. \quit

-- Users' views and grants refer to the objects of earlier versions, so only internal ones
-- are dropped.


-- Types

-- Among the types of one category, untyped literals choose the preferred one.  So ours get
-- a category of their own: '(1,1)' <=> '(5,5)' is then ambiguous where cube has that operator
-- too, and is not taken for two vectors.  ALTER TYPE cannot set a category.
UPDATE pg_catalog.pg_type SET typcategory = 'v'
WHERE oid IN ('cvector'::pg_catalog.regtype::pg_catalog.oid,
              'cknn_operand'::pg_catalog.regtype::pg_catalog.oid);


-- Functions that read a model's rows

-- They run its filter, its policies and its columns' casts, any of which may be unsafe in
-- parallel mode.  So the query that calls one is serial, and the search has its own workers.
ALTER FUNCTION cknn_classify(regclass, "any", integer, integer, anycompatible) PARALLEL UNSAFE;
ALTER FUNCTION cknn_classify(regclass, text, integer, integer, anycompatible) PARALLEL UNSAFE;
ALTER FUNCTION cknn_regress(regclass, "any", integer, anycompatible) PARALLEL UNSAFE;
ALTER FUNCTION cknn_regress(regclass, text, integer, anycompatible) PARALLEL UNSAFE;
ALTER FUNCTION cknn_neighbors(regclass, "any", integer, anycompatible) PARALLEL UNSAFE;
ALTER FUNCTION cknn_neighbors(regclass, text, integer, anycompatible) PARALLEL UNSAFE;
ALTER FUNCTION cknn_predict_label(regclass, "any", integer, anycompatible) PARALLEL UNSAFE;
ALTER FUNCTION cknn_predict_label(regclass, text, integer, anycompatible) PARALLEL UNSAFE;
ALTER FUNCTION cknn_predict_value(regclass, "any", integer, anycompatible) PARALLEL UNSAFE;
ALTER FUNCTION cknn_predict_value(regclass, text, integer, anycompatible) PARALLEL UNSAFE;
ALTER FUNCTION cknn_predict(regclass, "any", float8, anycompatible, jsonb) PARALLEL UNSAFE;
ALTER FUNCTION cknn_predict(regclass, text, float8, anycompatible, jsonb) PARALLEL UNSAFE;
ALTER FUNCTION cknn_classify_batch(regclass, regclass, integer, integer, text, text, text)
    PARALLEL UNSAFE;
ALTER FUNCTION cknn_regress_batch(regclass, regclass, integer, text, text, text) PARALLEL UNSAFE;
ALTER FUNCTION cknn_neighbors_batch(regclass, regclass, integer, text, text, text)
    PARALLEL UNSAFE;
ALTER FUNCTION cknn_predict_batch(regclass, regclass, float8, text, text, text, jsonb)
    PARALLEL UNSAFE;
ALTER FUNCTION cknn_evaluate(regclass, regclass, integer, text, text) PARALLEL UNSAFE;
ALTER FUNCTION cknn_confusion(regclass, regclass, integer, text, text) PARALLEL UNSAFE;
ALTER FUNCTION cknn_diagnose(regclass, integer, bigint) PARALLEL UNSAFE;
ALTER FUNCTION cknn_tune(regclass, integer[], integer[], float8, integer, bigint)
    PARALLEL UNSAFE;
ALTER FUNCTION cknn_importance(regclass) PARALLEL UNSAFE;


-- Private fits

-- A row's columns, and the name of the fit to apply to them.  An index on this holds the
-- search vectors, and no writer needs the fit.
CREATE TYPE cknn_input;

CREATE FUNCTION cknn_input_in(cstring) RETURNS cknn_input
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_input_out(cknn_input) RETURNS cstring
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE TYPE cknn_input (
    INPUT = cknn_input_in, OUTPUT = cknn_input_out, ALIGNMENT = double, CATEGORY = 'v');

CREATE FUNCTION cknn_pack(VARIADIC columns "any") RETURNS cknn_input
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION cknn_fit_input(fit regclass, digest uuid, VARIADIC columns "any")
    RETURNS cknn_input
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE;

-- These need SELECT on the fit's model.  A worker could not read a temporary one's table.
CREATE FUNCTION cknn_fit_features(cknn_input) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
CREATE FUNCTION cknn_fit_vector(cknn_input) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED COST 100;
CREATE FUNCTION cknn_input_euclidean(cknn_input, cvector) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL RESTRICTED COST 100;
CREATE FUNCTION cknn_input_cosine(cknn_input, cvector) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL RESTRICTED COST 100;

CREATE OPERATOR <-> (LEFTARG = cknn_input, RIGHTARG = cvector, FUNCTION = cknn_input_euclidean);
CREATE OPERATOR <=> (LEFTARG = cknn_input, RIGHTARG = cvector, FUNCTION = cknn_input_cosine);

CREATE OPERATOR CLASS cknn_input_l2_ops DEFAULT FOR TYPE cknn_input USING cknn AS
    OPERATOR 1 <-> (cknn_input, cvector) FOR ORDER BY pg_catalog.float_ops;
CREATE OPERATOR CLASS cknn_input_cosine_ops FOR TYPE cknn_input USING cknn AS
    OPERATOR 2 <=> (cknn_input, cvector) FOR ORDER BY pg_catalog.float_ops;

CREATE FUNCTION cknn_transform_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
ALTER FUNCTION cknn_transform(regclass, "any") SUPPORT cknn_transform_support;
ALTER FUNCTION cknn_transform(regclass, text) SUPPORT cknn_transform_support;

COMMENT ON TYPE cknn_input IS 'internal: columns of a row, and the fit to apply to them';
COMMENT ON FUNCTION cknn_input_in(cstring) IS 'refuses text as a cknn_input';
COMMENT ON FUNCTION cknn_input_out(cknn_input) IS 'number of columns in a cknn_input';
COMMENT ON FUNCTION cknn_pack("any") IS 'internal: columns of a row, as one value';
COMMENT ON FUNCTION cknn_fit_input(regclass, uuid, "any")
    IS 'internal: key of the index of a model that has a fit';
COMMENT ON FUNCTION cknn_fit_features(cknn_input) IS 'internal: features of a row, by a fit';
COMMENT ON FUNCTION cknn_fit_vector(cknn_input) IS 'internal: search vector of a row, by a fit';
COMMENT ON FUNCTION cknn_input_euclidean(cknn_input, cvector) IS 'implementation of <->';
COMMENT ON FUNCTION cknn_input_cosine(cknn_input, cvector) IS 'implementation of <=>';
COMMENT ON OPERATOR <-> (cknn_input, cvector) IS 'Euclidean distance';
COMMENT ON OPERATOR <=> (cknn_input, cvector) IS 'cosine distance';
COMMENT ON OPERATOR CLASS cknn_input_l2_ops USING cknn IS 'Euclidean distance, under a fit';
COMMENT ON OPERATOR FAMILY cknn_input_l2_ops USING cknn IS 'Euclidean distance, under a fit';
COMMENT ON OPERATOR CLASS cknn_input_cosine_ops USING cknn IS 'cosine distance, under a fit';
COMMENT ON OPERATOR FAMILY cknn_input_cosine_ops USING cknn IS 'cosine distance, under a fit';
COMMENT ON FUNCTION cknn_transform_support(internal)
    IS 'internal: keeps a temporary model out of parallel workers';


-- Predictions name the columns whose values no training row had.

ALTER TYPE cknn_prediction ADD ATTRIBUTE unknown text[];
ALTER TYPE cknn_batch_prediction ADD ATTRIBUTE unknown text[];


-- Explaining a prediction

CREATE FUNCTION cknn_explain(
    model regclass, query "any", scope anycompatible = NULL::text, options jsonb = '{}')
    RETURNS TABLE (feature text, value text, effect float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 10;
CREATE FUNCTION cknn_explain(
    model regclass, query text, scope anycompatible = NULL::text, options jsonb = '{}')
    RETURNS TABLE (feature text, value text, effect float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 10;

COMMENT ON FUNCTION cknn_explain(regclass, "any", anycompatible, jsonb)
    IS 'effect of each column on a prediction';
COMMENT ON FUNCTION cknn_explain(regclass, text, anycompatible, jsonb)
    IS 'effect of each column on a prediction';


-- Encodings and networks

CREATE FUNCTION cknn_encode(value "any", encoding bytea) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE;

COMMENT ON FUNCTION cknn_encode("any", bytea)
    IS 'internal: the features of a value, by a packed encoding';

CREATE FUNCTION cknn_network(
    vector "any", terms float8[], extents float8[], basis cknn_projection,
    first cknn_projection, second cknn_projection, last cknn_projection)
    RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;

COMMENT ON FUNCTION cknn_network(
    "any", float8[], float8[], cknn_projection, cknn_projection, cknn_projection, cknn_projection)
    IS 'internal: the outputs of a published network';


-- Reading training rows

DROP FUNCTION cknn_row_vector("any", integer, float8[], float8[], boolean, cknn_projection, "any");
DROP FUNCTION cknn_row_features(jsonb, boolean, "any");

CREATE FUNCTION cknn_row_vector(names jsonb, hash bytea, pipeline bytea, VARIADIC fields "any")
    RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100;
CREATE FUNCTION cknn_row_features(names jsonb, hash bytea, pipeline bytea, VARIADIC fields "any")
    RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE;

CREATE FUNCTION cknn_row_hash_utf8(seed bigint, types bigint, VARIADIC id "any") RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 3;
CREATE FUNCTION cknn_category(
    value "any", listed anyarray, buckets integer, seed integer, height float8,
    counts_null boolean, hashes_utf8 boolean)
    RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE;

COMMENT ON FUNCTION cknn_row_vector(jsonb, bytea, bytea, "any")
    IS 'internal: search vector of a row, with its id for errors';
COMMENT ON FUNCTION cknn_row_features(jsonb, bytea, bytea, "any")
    IS 'internal: features of a row, with its id for errors';
COMMENT ON FUNCTION cknn_row_hash_utf8(bigint, bigint, "any")
    IS 'internal: hash of the id of a row, the same under any settings and encoding';
COMMENT ON FUNCTION cknn_category("any", anyarray, integer, integer, float8, boolean, boolean)
    IS 'a value as indicators: one for each listed value, for NULL, and for each bucket';


-- Materializing and dropping models

-- A third argument with a default would make calls of the first form ambiguous.
CREATE FUNCTION cknn_materialize(model regclass, column_name text, public boolean) RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;
CREATE FUNCTION cknn_materialize(model regclass, public boolean) RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

CREATE FUNCTION cknn_drop_model(model regclass) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

CREATE FUNCTION cknn_swap_models(a regclass, b regclass) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

DROP EVENT TRIGGER cknn_after_drop;
DROP EVENT TRIGGER cknn_after_alter;
DROP FUNCTION cknn_drop_unused_numbers();

COMMENT ON FUNCTION cknn_materialize(regclass, text)
    IS 'stores the search vectors of a model, in its index or in a generated column';
COMMENT ON FUNCTION cknn_materialize(regclass, text, boolean)
    IS 'stores the search vectors of a model, in its index or in a generated column';
COMMENT ON FUNCTION cknn_materialize(regclass, boolean)
    IS 'stores the search vectors of a model, in its index or in a generated column';
COMMENT ON FUNCTION cknn_drop_model(regclass)
    IS 'drops a model, its fit, and the index and column that only it used';
COMMENT ON FUNCTION cknn_swap_models(regclass, regclass)
    IS 'exchanges the options, fits and indexes of two models';


-- Listing models

ALTER FUNCTION cknn_list_model(oid) RENAME TO cknn_list_model_replaced;

CREATE FUNCTION cknn_list_model(oid)
    RETURNS TABLE (task text, source regclass, features text, target text, id text,
                   scope_by text, filter text, k integer, input_dims integer,
                   dims integer, seed bigint, method text, projection cknn_projection,
                   metric text, weights text, class_weights text, scale text,
                   candidates integer, max_distance float8,
                   materialized boolean, vector_column text, index_definition text,
                   options jsonb, calibrated boolean, problem text,
                   trained_at timestamptz, trained_rows bigint, score float8,
                   indexed boolean, fit regclass)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT ROWS 1;

-- A model whose columns were renamed is broken, and is still found by their types.
CREATE OR REPLACE VIEW cknn_models WITH (security_invoker = true) AS
    SELECT c.oid::pg_catalog.regclass AS model, c.relname::text AS name, d.*
    FROM pg_catalog.pg_class c
    JOIN (SELECT DISTINCT attrelid FROM pg_catalog.pg_attribute
          WHERE atttypid = 'cknn_projection'::pg_catalog.regtype::pg_catalog.oid) a
        ON a.attrelid = c.oid
    CROSS JOIN LATERAL cknn_list_model(a.attrelid) d
    WHERE c.relkind = 'v' AND NOT pg_catalog.pg_is_other_temp_schema(c.relnamespace);

DROP FUNCTION cknn_list_model_replaced(oid);

COMMENT ON FUNCTION cknn_list_model(oid) IS 'one row of cknn_models';


-- Models of earlier versions show their fits to every role, until they are altered.

CREATE FUNCTION cknn_warn_if_public(oid) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

SELECT cknn_warn_if_public(c.oid)
FROM pg_catalog.pg_class c
WHERE c.relkind = 'v' AND c.relpersistence = 'p' AND c.oid IN (
    SELECT attrelid FROM pg_catalog.pg_attribute
    WHERE atttypid = 'cknn_projection'::pg_catalog.regtype::pg_catalog.oid)
ORDER BY c.relname;

DROP FUNCTION cknn_warn_if_public(oid);
