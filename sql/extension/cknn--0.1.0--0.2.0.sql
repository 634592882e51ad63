\echo Use "ALTER EXTENSION cknn UPDATE TO '0.2.0'" to load this file. \quit

-- Users' views and grants refer to the objects of 0.1.0, so none is dropped.


-- Arithmetic

CREATE FUNCTION cknn_vector_times_number(cvector, float8) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_number_times_vector(float8, cvector) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_divide(cvector, float8) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_sum_final(float8[]) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE OPERATOR * (LEFTARG = cvector, RIGHTARG = float8, FUNCTION = cknn_vector_times_number);
CREATE OPERATOR * (LEFTARG = float8, RIGHTARG = cvector, FUNCTION = cknn_number_times_vector);
CREATE OPERATOR / (LEFTARG = cvector, RIGHTARG = float8, FUNCTION = cknn_vector_divide);

CREATE AGGREGATE sum(cvector) (
    STYPE = float8[],
    INITCOND = '{}',
    SFUNC = cknn_vector_avg_step,
    COMBINEFUNC = cknn_vector_avg_combine,
    FINALFUNC = cknn_vector_sum_final,
    PARALLEL = SAFE
);

COMMENT ON FUNCTION cknn_vector_times_number(cvector, float8)
    IS 'implementation of the * operator';
COMMENT ON FUNCTION cknn_number_times_vector(float8, cvector)
    IS 'implementation of the * operator';
COMMENT ON FUNCTION cknn_vector_divide(cvector, float8) IS 'implementation of the / operator';
COMMENT ON FUNCTION cknn_vector_sum_final(float8[]) IS 'final function of sum';
COMMENT ON OPERATOR * (cvector, float8) IS 'each element times a number';
COMMENT ON OPERATOR * (float8, cvector) IS 'a number times each element';
COMMENT ON OPERATOR / (cvector, float8) IS 'each element divided by a number';
COMMENT ON AGGREGATE sum(cvector) IS 'sum, element by element';


-- What drivers send for a vector

CREATE CAST (text AS cvector) WITH INOUT AS ASSIGNMENT;
CREATE CAST (varchar AS cvector) WITH INOUT AS ASSIGNMENT;

-- One side of a distance may be an array or a varchar.  Implicit casts to cvector would
-- make ARRAY[1] = ARRAY[1] ambiguous, and operators on those types would capture other
-- extensions' calls.  So they cast to a twin of cvector, which only these operators take.
-- text does not, since other types with a <-> of their own have implicit casts from it.
CREATE TYPE cknn_operand;

CREATE FUNCTION cknn_operand_in(cstring, oid, integer) RETURNS cknn_operand
    AS 'MODULE_PATHNAME', 'cknn_vector_in' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_operand_out(cknn_operand) RETURNS cstring
    AS 'MODULE_PATHNAME', 'cknn_vector_out' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE TYPE cknn_operand (INPUT = cknn_operand_in, OUTPUT = cknn_operand_out, LIKE = cvector);

CREATE FUNCTION cknn_as_operand("any") RETURNS cknn_operand
    AS 'MODULE_PATHNAME', 'cknn_vector' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE CAST (cknn_operand AS cvector) WITHOUT FUNCTION;
CREATE CAST (smallint[] AS cknn_operand) WITH FUNCTION cknn_as_operand("any") AS IMPLICIT;
CREATE CAST (integer[] AS cknn_operand) WITH FUNCTION cknn_as_operand("any") AS IMPLICIT;
CREATE CAST (bigint[] AS cknn_operand) WITH FUNCTION cknn_as_operand("any") AS IMPLICIT;
CREATE CAST (real[] AS cknn_operand) WITH FUNCTION cknn_as_operand("any") AS IMPLICIT;
CREATE CAST (float8[] AS cknn_operand) WITH FUNCTION cknn_as_operand("any") AS IMPLICIT;
CREATE CAST (numeric[] AS cknn_operand) WITH FUNCTION cknn_as_operand("any") AS IMPLICIT;
CREATE CAST (varchar AS cknn_operand) WITH FUNCTION cknn_as_operand("any") AS IMPLICIT;

-- Two untyped literals must still choose the operator on two cvectors.  ALTER TYPE cannot
-- set PREFERRED.
UPDATE pg_catalog.pg_type SET typispreferred = true
WHERE oid = 'cvector'::pg_catalog.regtype::pg_catalog.oid;

-- The planner inlines these, so an index serves them.
CREATE FUNCTION cknn_euclidean_to(cvector, cknn_operand) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE RETURN $1 <-> $2::cvector;
CREATE FUNCTION cknn_euclidean_from(cknn_operand, cvector) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE RETURN $1::cvector <-> $2;
CREATE FUNCTION cknn_cosine_to(cvector, cknn_operand) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE RETURN $1 <=> $2::cvector;
CREATE FUNCTION cknn_cosine_from(cknn_operand, cvector) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE RETURN $1::cvector <=> $2;
CREATE FUNCTION cknn_manhattan_to(cvector, cknn_operand) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE RETURN $1 <+> $2::cvector;
CREATE FUNCTION cknn_manhattan_from(cknn_operand, cvector) RETURNS float8
    IMMUTABLE STRICT PARALLEL SAFE RETURN $1::cvector <+> $2;

CREATE OPERATOR <-> (LEFTARG = cvector, RIGHTARG = cknn_operand, FUNCTION = cknn_euclidean_to);
CREATE OPERATOR <-> (LEFTARG = cknn_operand, RIGHTARG = cvector, FUNCTION = cknn_euclidean_from);
CREATE OPERATOR <=> (LEFTARG = cvector, RIGHTARG = cknn_operand, FUNCTION = cknn_cosine_to);
CREATE OPERATOR <=> (LEFTARG = cknn_operand, RIGHTARG = cvector, FUNCTION = cknn_cosine_from);
CREATE OPERATOR <+> (LEFTARG = cvector, RIGHTARG = cknn_operand, FUNCTION = cknn_manhattan_to);
CREATE OPERATOR <+> (LEFTARG = cknn_operand, RIGHTARG = cvector, FUNCTION = cknn_manhattan_from);

COMMENT ON CAST (text AS cvector) IS 'string to vector';
COMMENT ON CAST (varchar AS cvector) IS 'string to vector';
COMMENT ON TYPE cknn_operand IS 'internal: an array or varchar on one side of a distance';
COMMENT ON FUNCTION cknn_operand_in(cstring, oid, integer) IS 'text input of cknn_operand';
COMMENT ON FUNCTION cknn_operand_out(cknn_operand) IS 'text output of cknn_operand';
COMMENT ON FUNCTION cknn_as_operand("any") IS 'the argument as a cknn_operand';
COMMENT ON CAST (cknn_operand AS cvector) IS 'operand to vector';
COMMENT ON CAST (smallint[] AS cknn_operand) IS 'array to operand';
COMMENT ON CAST (integer[] AS cknn_operand) IS 'array to operand';
COMMENT ON CAST (bigint[] AS cknn_operand) IS 'array to operand';
COMMENT ON CAST (real[] AS cknn_operand) IS 'array to operand';
COMMENT ON CAST (float8[] AS cknn_operand) IS 'array to operand';
COMMENT ON CAST (numeric[] AS cknn_operand) IS 'array to operand';
COMMENT ON CAST (varchar AS cknn_operand) IS 'string to operand';
COMMENT ON FUNCTION cknn_euclidean_to(cvector, cknn_operand) IS 'implementation of <->';
COMMENT ON FUNCTION cknn_euclidean_from(cknn_operand, cvector) IS 'implementation of <->';
COMMENT ON OPERATOR <-> (cvector, cknn_operand) IS 'Euclidean distance';
COMMENT ON OPERATOR <-> (cknn_operand, cvector) IS 'Euclidean distance';
COMMENT ON FUNCTION cknn_cosine_to(cvector, cknn_operand) IS 'implementation of <=>';
COMMENT ON FUNCTION cknn_cosine_from(cknn_operand, cvector) IS 'implementation of <=>';
COMMENT ON OPERATOR <=> (cvector, cknn_operand) IS 'cosine distance';
COMMENT ON OPERATOR <=> (cknn_operand, cvector) IS 'cosine distance';
COMMENT ON FUNCTION cknn_manhattan_to(cvector, cknn_operand) IS 'implementation of <+>';
COMMENT ON FUNCTION cknn_manhattan_from(cknn_operand, cvector) IS 'implementation of <+>';
COMMENT ON OPERATOR <+> (cvector, cknn_operand) IS 'Manhattan distance';
COMMENT ON OPERATOR <+> (cknn_operand, cvector) IS 'Manhattan distance';


-- Categories and gaps

CREATE FUNCTION cknn_category(
    value "any", listed anyarray, buckets integer, seed integer, height float8,
    counts_null boolean)
    RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION cknn_fill(vector "any", means float8[], fills_null boolean) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE;

COMMENT ON FUNCTION cknn_category("any", anyarray, integer, integer, float8, boolean)
    IS 'a value as indicators: one for each listed value, for NULL, and for each bucket';
COMMENT ON FUNCTION cknn_fill("any", float8[], boolean)
    IS 'a number or vector, with means in place of its NULLs';


-- Reading training rows

CREATE FUNCTION cknn_row_features(layout jsonb, as_real boolean, VARIADIC fields "any")
    RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE;

CREATE FUNCTION cknn_row_hash(seed bigint, types bigint, VARIADIC id "any") RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 3;

COMMENT ON FUNCTION cknn_row_features(jsonb, boolean, "any")
    IS 'internal: features of a row, with their names and its id for errors';
COMMENT ON FUNCTION cknn_row_hash(bigint, bigint, "any")
    IS 'internal: hash of the id of a row, the same under any settings';


-- A model's distance

CREATE FUNCTION cknn_importance(model regclass)
    RETURNS TABLE (feature text, weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED ROWS 20;

-- These read no rows, so workers can run them.  A NULL query can be filled.
CREATE FUNCTION cknn_transform(model regclass, query "any") RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 100;
CREATE FUNCTION cknn_transform(model regclass, query text) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 100;

COMMENT ON FUNCTION cknn_importance(regclass)
    IS 'share of each feature column in the distance of a model';
COMMENT ON FUNCTION cknn_transform(regclass, "any") IS 'search vector of a query';
COMMENT ON FUNCTION cknn_transform(regclass, text) IS 'search vector of a query';


-- Learned numbers, which are kept in functions

CREATE FUNCTION cknn_held_vector(holder regprocedure, digest uuid, columns record)
    RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100;

CREATE FUNCTION cknn_drop_unused_numbers() RETURNS event_trigger
    AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE EVENT TRIGGER cknn_after_drop ON sql_drop
    EXECUTE FUNCTION cknn_drop_unused_numbers();

-- Dropping or replacing a column's expression is not an sql_drop event.
CREATE EVENT TRIGGER cknn_after_alter ON ddl_command_end WHEN TAG IN ('ALTER TABLE')
    EXECUTE FUNCTION cknn_drop_unused_numbers();

COMMENT ON FUNCTION cknn_held_vector(regprocedure, uuid, record)
    IS 'search vector of a row, by the numbers that a function holds for a model';
COMMENT ON FUNCTION cknn_drop_unused_numbers()
    IS 'internal: drops a cknn_numbers function along with its last user';
COMMENT ON EVENT TRIGGER cknn_after_drop
    IS 'drops a cknn_numbers function along with its last user';
COMMENT ON EVENT TRIGGER cknn_after_alter
    IS 'drops a cknn_numbers function along with its last user';


-- Training

CREATE FUNCTION cknn_train(
    name text, task text, source regclass, features text, target text,
    options jsonb = '{}')
    RETURNS TABLE (fact text, value text)
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE ROWS 20;

COMMENT ON FUNCTION cknn_train(text, text, regclass, text, text, jsonb)
    IS 'creates a model, learning its distance and choosing its options';


-- Confidence

CREATE TYPE cknn_prediction AS (
    label text, value float8, probability float8, probabilities jsonb, label_set text[],
    low float8, high float8, accepted boolean, typicality float8, n_neighbors integer,
    nearest_distance float8);
CREATE TYPE cknn_batch_prediction AS (
    query_id text,
    label text, value float8, probability float8, probabilities jsonb, label_set text[],
    low float8, high float8, accepted boolean, typicality float8, n_neighbors integer,
    nearest_distance float8);

CREATE FUNCTION cknn_calibrate(model regclass, test regclass = NULL, options jsonb = '{}')
    RETURNS regclass
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

CREATE FUNCTION cknn_predict(
    model regclass, query "any", confidence float8 = 0.9, scope anycompatible = NULL::text,
    options jsonb = '{}')
    RETURNS cknn_prediction
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED COST 100;
CREATE FUNCTION cknn_predict(
    model regclass, query text, confidence float8 = 0.9, scope anycompatible = NULL::text,
    options jsonb = '{}')
    RETURNS cknn_prediction
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED COST 100;

CREATE FUNCTION cknn_predict_batch(
    model regclass, queries regclass = NULL, confidence float8 = 0.9,
    query_features text = NULL, id_column text = NULL, query_filter text = NULL,
    options jsonb = '{}')
    RETURNS SETOF cknn_batch_prediction
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED;

COMMENT ON TYPE cknn_prediction IS 'a label or value, and how sure the model is of it';
COMMENT ON TYPE cknn_batch_prediction IS 'the id of a query, and its cknn_prediction';
COMMENT ON FUNCTION cknn_calibrate(regclass, regclass, jsonb)
    IS 'learns how sure a model can be, from rows that it did not learn from';
COMMENT ON FUNCTION cknn_predict(regclass, "any", float8, anycompatible, jsonb)
    IS 'label or value of a query, with its confidence';
COMMENT ON FUNCTION cknn_predict(regclass, text, float8, anycompatible, jsonb)
    IS 'label or value of a query, with its confidence';
COMMENT ON FUNCTION cknn_predict_batch(regclass, regclass, float8, text, text, text, jsonb)
    IS 'cknn_predict for each row of a table';


-- Searching and summarizing on shards

CREATE FUNCTION cknn_offer_row(request bytea, vector cvector, VARIADIC fields "any")
    RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE;
-- It reads doubtful values in subtransactions, which parallel workers cannot start.
CREATE FUNCTION cknn_offer_value(
    kind integer, name jsonb, dims integer, allows_gaps boolean, is_category boolean,
    is_regression boolean, seed bigint, VARIADIC fields "any")
    RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL UNSAFE;
CREATE FUNCTION cknn_step_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION cknn_collect_step(bytea, boolean) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 10000
    SUPPORT cknn_step_support;
ALTER FUNCTION cknn_search_step(internal, bytea, cvector, "any") SUPPORT cknn_step_support;

CREATE AGGREGATE cknn_collect(boolean) (
    STYPE = bytea,
    SFUNC = cknn_collect_step,
    COMBINEFUNC = pg_catalog.byteacat,
    PARALLEL = SAFE
);

COMMENT ON FUNCTION cknn_offer_row(bytea, cvector, "any")
    IS 'internal: passes a row to cknn_collect, to be searched';
COMMENT ON FUNCTION cknn_offer_value(
    integer, jsonb, integer, boolean, boolean, boolean, bigint, "any")
    IS 'internal: passes a value to cknn_collect, to be summarized';
COMMENT ON FUNCTION cknn_step_support(internal)
    IS 'internal: loads cknn while its aggregates are planned';
COMMENT ON FUNCTION cknn_collect_step(bytea, boolean)
    IS 'transition function of cknn_collect';
COMMENT ON AGGREGATE cknn_collect(boolean)
    IS 'internal: searches or summarizes rows, in a form that Citus can distribute';


-- Listing models

CREATE FUNCTION cknn_list_model(oid)
    RETURNS TABLE (task text, source regclass, features text, target text, id text,
                   scope_by text, filter text, k integer, input_dims integer,
                   dims integer, seed bigint, method text, projection cknn_projection,
                   metric text, weights text, class_weights text, scale text,
                   candidates integer, max_distance float8,
                   materialized boolean, vector_column text, index_definition text,
                   options jsonb, calibrated boolean, problem text)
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

COMMENT ON FUNCTION cknn_list_model(oid) IS 'one row of cknn_models';
COMMENT ON FUNCTION cknn_describe_model(oid)
    IS 'the columns of cknn_models up to index_definition, for a model that works';
