\echo Use "CREATE EXTENSION cknn" to load this file. \quit

-- A vector argument is declared twice: as "any", and as text, which is what a literal
-- or a driver's untyped parameter resolves to.


-- The type cvector

CREATE TYPE cvector;

CREATE FUNCTION cknn_vector_in(cstring, oid, integer) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_out(cvector) RETURNS cstring
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_recv(internal, oid, integer) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_send(cvector) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_typmod_in(cstring[]) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

-- Floats hardly compress, and trying would slow every write and read.
CREATE TYPE cvector (
    INPUT = cknn_vector_in,
    OUTPUT = cknn_vector_out,
    RECEIVE = cknn_vector_recv,
    SEND = cknn_vector_send,
    TYPMOD_IN = cknn_vector_typmod_in,
    STORAGE = external
);

COMMENT ON TYPE cvector IS 'vector of 1 to 1,000,000 finite real values';
COMMENT ON FUNCTION cknn_vector_in(cstring, oid, integer) IS 'text input of cvector';
COMMENT ON FUNCTION cknn_vector_out(cvector) IS 'text output of cvector';
COMMENT ON FUNCTION cknn_vector_recv(internal, oid, integer) IS 'binary input of cvector';
COMMENT ON FUNCTION cknn_vector_send(cvector) IS 'binary output of cvector';
COMMENT ON FUNCTION cknn_vector_typmod_in(cstring[]) IS 'reads the n of cvector(n)';


-- Conversion

CREATE FUNCTION cknn_vector(vector "any") RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector(vector text) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_enforce_typmod(cvector, integer, boolean) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_to_float4(cvector) RETURNS real[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_to_float8(cvector) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION cknn_features(VARIADIC features "any") RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_named_features(query "any", names text[], widths integer[])
    RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_scale(vector "any", shift float8[], factor float8[]) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_scale(vector text, shift float8[], factor float8[]) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_center(vector "any") RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_center(vector text) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE CAST (cvector AS cvector)
    WITH FUNCTION cknn_vector_enforce_typmod(cvector, integer, boolean) AS IMPLICIT;
CREATE CAST (smallint[] AS cvector) WITH FUNCTION cknn_vector("any") AS ASSIGNMENT;
CREATE CAST (integer[] AS cvector) WITH FUNCTION cknn_vector("any") AS ASSIGNMENT;
CREATE CAST (bigint[] AS cvector) WITH FUNCTION cknn_vector("any") AS ASSIGNMENT;
CREATE CAST (real[] AS cvector) WITH FUNCTION cknn_vector("any") AS ASSIGNMENT;
CREATE CAST (float8[] AS cvector) WITH FUNCTION cknn_vector("any") AS ASSIGNMENT;
CREATE CAST (numeric[] AS cvector) WITH FUNCTION cknn_vector("any") AS ASSIGNMENT;
CREATE CAST (json AS cvector) WITH FUNCTION cknn_vector("any") AS ASSIGNMENT;
CREATE CAST (jsonb AS cvector) WITH FUNCTION cknn_vector("any") AS ASSIGNMENT;
CREATE CAST (cvector AS real[]) WITH FUNCTION cknn_vector_to_float4 AS ASSIGNMENT;
CREATE CAST (cvector AS float8[]) WITH FUNCTION cknn_vector_to_float8 AS ASSIGNMENT;

COMMENT ON FUNCTION cknn_vector("any") IS 'the argument as a cvector';
COMMENT ON FUNCTION cknn_vector(text) IS 'the argument as a cvector';
COMMENT ON FUNCTION cknn_vector_enforce_typmod(cvector, integer, boolean)
    IS 'checks the length of a cvector(n)';
COMMENT ON FUNCTION cknn_vector_to_float4(cvector) IS 'elements of a vector, as real[]';
COMMENT ON FUNCTION cknn_vector_to_float8(cvector) IS 'elements of a vector, as float8[]';
COMMENT ON FUNCTION cknn_features("any") IS 'numbers, booleans and vectors joined into one';
COMMENT ON FUNCTION cknn_named_features("any", text[], integer[])
    IS 'named fields of a row or JSON object, joined';
COMMENT ON FUNCTION cknn_scale("any", float8[], float8[])
    IS '(x - shift) * factor, element by element';
COMMENT ON FUNCTION cknn_scale(text, float8[], float8[])
    IS '(x - shift) * factor, element by element';
COMMENT ON FUNCTION cknn_center("any") IS 'each element less the mean of the vector';
COMMENT ON FUNCTION cknn_center(text) IS 'each element less the mean of the vector';
COMMENT ON CAST (cvector AS cvector) IS 'checks the length of a cvector(n)';
COMMENT ON CAST (smallint[] AS cvector) IS 'array to vector';
COMMENT ON CAST (integer[] AS cvector) IS 'array to vector';
COMMENT ON CAST (bigint[] AS cvector) IS 'array to vector';
COMMENT ON CAST (real[] AS cvector) IS 'array to vector';
COMMENT ON CAST (float8[] AS cvector) IS 'array to vector';
COMMENT ON CAST (numeric[] AS cvector) IS 'array to vector';
COMMENT ON CAST (json AS cvector) IS 'JSON array to vector';
COMMENT ON CAST (jsonb AS cvector) IS 'JSON array to vector';
COMMENT ON CAST (cvector AS real[]) IS 'vector to array';
COMMENT ON CAST (cvector AS float8[]) IS 'vector to array';


-- Arithmetic

CREATE FUNCTION cknn_dims(vector "any") RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_dims(vector text) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_norm(vector "any") RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_norm(vector text) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_normalize(vector "any") RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_normalize(vector text) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION cknn_euclidean_distance(cvector, cvector) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_cosine_distance(cvector, cvector) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_manhattan_distance(cvector, cvector) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_add(cvector, cvector) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_subtract(cvector, cvector) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE OPERATOR <-> (LEFTARG = cvector, RIGHTARG = cvector,
    FUNCTION = cknn_euclidean_distance, COMMUTATOR = <->);
CREATE OPERATOR <=> (LEFTARG = cvector, RIGHTARG = cvector,
    FUNCTION = cknn_cosine_distance, COMMUTATOR = <=>);
CREATE OPERATOR <+> (LEFTARG = cvector, RIGHTARG = cvector,
    FUNCTION = cknn_manhattan_distance, COMMUTATOR = <+>);
CREATE OPERATOR + (LEFTARG = cvector, RIGHTARG = cvector,
    FUNCTION = cknn_vector_add, COMMUTATOR = +);
CREATE OPERATOR - (LEFTARG = cvector, RIGHTARG = cvector,
    FUNCTION = cknn_vector_subtract);

CREATE FUNCTION cknn_vector_avg_step(float8[], cvector) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_avg_combine(float8[], float8[]) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_avg_final(float8[]) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE AGGREGATE avg(cvector) (
    STYPE = float8[],
    INITCOND = '{}',
    SFUNC = cknn_vector_avg_step,
    COMBINEFUNC = cknn_vector_avg_combine,
    FINALFUNC = cknn_vector_avg_final,
    PARALLEL = SAFE
);

COMMENT ON FUNCTION cknn_dims("any") IS 'number of elements';
COMMENT ON FUNCTION cknn_dims(text) IS 'number of elements';
COMMENT ON FUNCTION cknn_norm("any") IS 'Euclidean length';
COMMENT ON FUNCTION cknn_norm(text) IS 'Euclidean length';
COMMENT ON FUNCTION cknn_normalize("any") IS 'the vector at length 1; zero stays zero';
COMMENT ON FUNCTION cknn_normalize(text) IS 'the vector at length 1; zero stays zero';
COMMENT ON FUNCTION cknn_euclidean_distance(cvector, cvector)
    IS 'implementation of the <-> operator';
COMMENT ON FUNCTION cknn_cosine_distance(cvector, cvector)
    IS 'implementation of the <=> operator';
COMMENT ON FUNCTION cknn_manhattan_distance(cvector, cvector)
    IS 'implementation of the <+> operator';
COMMENT ON FUNCTION cknn_vector_add(cvector, cvector) IS 'implementation of the + operator';
COMMENT ON FUNCTION cknn_vector_subtract(cvector, cvector)
    IS 'implementation of the - operator';
COMMENT ON OPERATOR <-> (cvector, cvector) IS 'Euclidean distance';
COMMENT ON OPERATOR <=> (cvector, cvector) IS 'cosine distance; 1 to a zero vector';
COMMENT ON OPERATOR <+> (cvector, cvector) IS 'Manhattan distance';
COMMENT ON OPERATOR + (cvector, cvector) IS 'sum, element by element';
COMMENT ON OPERATOR - (cvector, cvector) IS 'difference, element by element';
COMMENT ON FUNCTION cknn_vector_avg_step(float8[], cvector) IS 'transition function of avg';
COMMENT ON FUNCTION cknn_vector_avg_combine(float8[], float8[])
    IS 'combine function of avg';
COMMENT ON FUNCTION cknn_vector_avg_final(float8[]) IS 'final function of avg';
COMMENT ON AGGREGATE avg(cvector) IS 'mean, element by element';


-- Comparison and hashing

CREATE FUNCTION cknn_vector_lt(cvector, cvector) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_le(cvector, cvector) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_eq(cvector, cvector) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_ne(cvector, cvector) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_ge(cvector, cvector) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_gt(cvector, cvector) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_cmp(cvector, cvector) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_hash(cvector) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_vector_hash_extended(cvector, bigint) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE OPERATOR < (LEFTARG = cvector, RIGHTARG = cvector, FUNCTION = cknn_vector_lt,
    COMMUTATOR = >, NEGATOR = >=, RESTRICT = scalarltsel, JOIN = scalarltjoinsel);
CREATE OPERATOR <= (LEFTARG = cvector, RIGHTARG = cvector, FUNCTION = cknn_vector_le,
    COMMUTATOR = >=, NEGATOR = >, RESTRICT = scalarlesel, JOIN = scalarlejoinsel);
CREATE OPERATOR = (LEFTARG = cvector, RIGHTARG = cvector, FUNCTION = cknn_vector_eq,
    COMMUTATOR = =, NEGATOR = <>, RESTRICT = eqsel, JOIN = eqjoinsel, HASHES, MERGES);
CREATE OPERATOR <> (LEFTARG = cvector, RIGHTARG = cvector, FUNCTION = cknn_vector_ne,
    COMMUTATOR = <>, NEGATOR = =, RESTRICT = neqsel, JOIN = neqjoinsel);
CREATE OPERATOR >= (LEFTARG = cvector, RIGHTARG = cvector, FUNCTION = cknn_vector_ge,
    COMMUTATOR = <=, NEGATOR = <, RESTRICT = scalargesel, JOIN = scalargejoinsel);
CREATE OPERATOR > (LEFTARG = cvector, RIGHTARG = cvector, FUNCTION = cknn_vector_gt,
    COMMUTATOR = <, NEGATOR = <=, RESTRICT = scalargtsel, JOIN = scalargtjoinsel);

CREATE OPERATOR CLASS cvector_ops DEFAULT FOR TYPE cvector USING btree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
    FUNCTION 1 cknn_vector_cmp(cvector, cvector);

CREATE OPERATOR CLASS cvector_ops DEFAULT FOR TYPE cvector USING hash AS
    OPERATOR 1 =,
    FUNCTION 1 cknn_vector_hash(cvector),
    FUNCTION 2 cknn_vector_hash_extended(cvector, bigint);

COMMENT ON FUNCTION cknn_vector_lt(cvector, cvector) IS 'implementation of the < operator';
COMMENT ON FUNCTION cknn_vector_le(cvector, cvector) IS 'implementation of the <= operator';
COMMENT ON FUNCTION cknn_vector_eq(cvector, cvector) IS 'implementation of the = operator';
COMMENT ON FUNCTION cknn_vector_ne(cvector, cvector) IS 'implementation of the <> operator';
COMMENT ON FUNCTION cknn_vector_ge(cvector, cvector) IS 'implementation of the >= operator';
COMMENT ON FUNCTION cknn_vector_gt(cvector, cvector) IS 'implementation of the > operator';
COMMENT ON FUNCTION cknn_vector_cmp(cvector, cvector) IS 'B-tree comparison of vectors';
COMMENT ON FUNCTION cknn_vector_hash(cvector) IS 'hash of a vector';
COMMENT ON FUNCTION cknn_vector_hash_extended(cvector, bigint)
    IS 'seeded 64-bit hash of a vector';
COMMENT ON OPERATOR < (cvector, cvector) IS 'less than';
COMMENT ON OPERATOR <= (cvector, cvector) IS 'less than or equal';
COMMENT ON OPERATOR = (cvector, cvector) IS 'equal';
COMMENT ON OPERATOR <> (cvector, cvector) IS 'not equal';
COMMENT ON OPERATOR >= (cvector, cvector) IS 'greater than or equal';
COMMENT ON OPERATOR > (cvector, cvector) IS 'greater than';
COMMENT ON OPERATOR CLASS cvector_ops USING btree IS 'orders vectors as arrays';
COMMENT ON OPERATOR FAMILY cvector_ops USING btree IS 'orders vectors as arrays';
COMMENT ON OPERATOR CLASS cvector_ops USING hash IS 'equality of vectors';
COMMENT ON OPERATOR FAMILY cvector_ops USING hash IS 'equality of vectors';


-- The index

CREATE FUNCTION cknn_index_handler(internal) RETURNS index_am_handler
    AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE ACCESS METHOD cknn TYPE INDEX HANDLER cknn_index_handler;

CREATE OPERATOR CLASS cvector_l2_ops DEFAULT FOR TYPE cvector USING cknn AS
    OPERATOR 1 <-> FOR ORDER BY pg_catalog.float_ops;

CREATE OPERATOR CLASS cvector_cosine_ops FOR TYPE cvector USING cknn AS
    OPERATOR 2 <=> FOR ORDER BY pg_catalog.float_ops;

CREATE FUNCTION cknn_check_index(index regclass) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;

COMMENT ON FUNCTION cknn_index_handler(internal) IS 'handler of the cknn access method';
COMMENT ON ACCESS METHOD cknn IS 'exact nearest-neighbor index';
COMMENT ON OPERATOR CLASS cvector_l2_ops USING cknn IS 'orders by <->';
COMMENT ON OPERATOR FAMILY cvector_l2_ops USING cknn IS 'orders by <->';
COMMENT ON OPERATOR CLASS cvector_cosine_ops USING cknn IS 'orders by <=>';
COMMENT ON OPERATOR FAMILY cvector_cosine_ops USING cknn IS 'orders by <=>';
COMMENT ON FUNCTION cknn_check_index(regclass)
    IS 'raises an error if a cknn index is corrupt';


-- Projections

CREATE TYPE cknn_projection;

-- Stable, because it resolves the name of a table.
CREATE FUNCTION cknn_projection_in(cstring) RETURNS cknn_projection
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
CREATE FUNCTION cknn_projection_out(cknn_projection) RETURNS cstring
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_projection_recv(internal) RETURNS cknn_projection
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_projection_send(cknn_projection) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE TYPE cknn_projection (
    INPUT = cknn_projection_in,
    OUTPUT = cknn_projection_out,
    RECEIVE = cknn_projection_recv,
    SEND = cknn_projection_send,
    ALIGNMENT = double,
    STORAGE = external
);

CREATE FUNCTION cknn_project(vector "any", projection cknn_projection) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100;
CREATE FUNCTION cknn_project(vector text, projection cknn_projection) RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100;

CREATE FUNCTION cknn_create_projection(
    name text, input_dims integer, output_dims integer, seed bigint = 0,
    method text = 'gaussian', density float8 = NULL)
    RETURNS cknn_projection
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

CREATE FUNCTION cknn_learn_projection(
    name text, source regclass, features text, output_dims integer, seed bigint = 0)
    RETURNS cknn_projection
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

CREATE FUNCTION cknn_import_projection(name text, matrix float8[]) RETURNS cknn_projection
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

CREATE FUNCTION cknn_describe_projection(oid)
    RETURNS TABLE (method text, input_dims integer, output_dims integer, seed bigint,
                   density float8, recipe text)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT ROWS 1;

CREATE VIEW cknn_projections WITH (security_invoker = true) AS
    SELECT c.oid::pg_catalog.regclass AS projection, c.relname::text AS name, d.*
    FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid
    CROSS JOIN LATERAL cknn_describe_projection(a.attrelid) d
    WHERE a.attname = 'recipe' AND c.relkind = 'r'
      AND NOT pg_catalog.pg_is_other_temp_schema(c.relnamespace);
GRANT SELECT ON cknn_projections TO PUBLIC;

COMMENT ON TYPE cknn_projection IS 'projection matrix, as a recipe or as its numbers';
COMMENT ON FUNCTION cknn_projection_in(cstring) IS 'text input of cknn_projection';
COMMENT ON FUNCTION cknn_projection_out(cknn_projection)
    IS 'text output of cknn_projection';
COMMENT ON FUNCTION cknn_projection_recv(internal) IS 'binary input of cknn_projection';
COMMENT ON FUNCTION cknn_projection_send(cknn_projection)
    IS 'binary output of cknn_projection';
COMMENT ON FUNCTION cknn_project("any", cknn_projection)
    IS 'the vector multiplied by the matrix of the projection';
COMMENT ON FUNCTION cknn_project(text, cknn_projection)
    IS 'the vector multiplied by the matrix of the projection';
COMMENT ON FUNCTION cknn_create_projection(text, integer, integer, bigint, text, float8)
    IS 'stores a seeded random projection as a table';
COMMENT ON FUNCTION cknn_learn_projection(text, regclass, text, integer, bigint)
    IS 'stores a projection learned by PCA as a table';
COMMENT ON FUNCTION cknn_import_projection(text, float8[])
    IS 'stores the given matrix as a projection table';
COMMENT ON FUNCTION cknn_describe_projection(oid) IS 'one row of cknn_projections';
COMMENT ON VIEW cknn_projections IS 'stored projections';


-- Models

CREATE FUNCTION cknn_create_model(
    name text, task text, source regclass, features text, target text,
    k integer = 5, projection cknn_projection = NULL, dims integer = NULL,
    seed bigint = 0, method text = 'gaussian', metric text = 'euclidean',
    weights text = 'uniform', class_weights text = NULL, scale text = NULL,
    candidates integer = NULL, max_distance float8 = NULL, filter text = NULL,
    id text = NULL, scope_by text = NULL)
    RETURNS regclass
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

CREATE FUNCTION cknn_alter_model(model regclass, settings jsonb) RETURNS regclass
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

CREATE FUNCTION cknn_materialize(model regclass, column_name text = NULL) RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

CREATE FUNCTION cknn_describe_model(oid)
    RETURNS TABLE (task text, source regclass, features text, target text, id text,
                   scope_by text, filter text, k integer, input_dims integer,
                   dims integer, seed bigint, method text, projection cknn_projection,
                   metric text, weights text, class_weights text, scale text,
                   candidates integer, max_distance float8,
                   materialized boolean, vector_column text, index_definition text)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT ROWS 1;

CREATE VIEW cknn_models WITH (security_invoker = true) AS
    SELECT c.oid::pg_catalog.regclass AS model, c.relname::text AS name, d.*
    FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid
    CROSS JOIN LATERAL cknn_describe_model(a.attrelid) d
    WHERE a.attname = 'projection' AND c.relkind = 'v'
      AND NOT pg_catalog.pg_is_other_temp_schema(c.relnamespace);
GRANT SELECT ON cknn_models TO PUBLIC;

COMMENT ON FUNCTION cknn_create_model(
    text, text, regclass, text, text, integer, cknn_projection, integer, bigint, text,
    text, text, text, text, integer, float8, text, text, text)
    IS 'creates a model, which is a view over its source';
COMMENT ON FUNCTION cknn_alter_model(regclass, jsonb)
    IS 'changes the options of a model; null resets one';
COMMENT ON FUNCTION cknn_materialize(regclass, text)
    IS 'stores the search vectors of a model in a generated column of its source';
COMMENT ON FUNCTION cknn_describe_model(oid) IS 'one row of cknn_models';
COMMENT ON VIEW cknn_models IS 'models and their settings';


-- The search, which the prediction functions run over a model

CREATE FUNCTION cknn_row_vector(
    features "any", input_dims integer, shift float8[], factor float8[],
    centers_rows boolean, projection cknn_projection, VARIADIC id "any")
    RETURNS cvector
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100;

-- The cost makes the planner aggregate in the workers, however few rows it expects.
CREATE FUNCTION cknn_search_step(internal, bytea, cvector, VARIADIC "any")
    RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 10000;
CREATE FUNCTION cknn_search_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION cknn_search_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cknn_search_result(internal) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE AGGREGATE cknn_search(request bytea, vector cvector, VARIADIC fields "any") (
    STYPE = internal,
    SFUNC = cknn_search_step,
    COMBINEFUNC = cknn_search_combine,
    SERIALFUNC = cknn_search_result,
    DESERIALFUNC = cknn_search_deserialize,
    FINALFUNC = cknn_search_result,
    PARALLEL = SAFE
);

COMMENT ON FUNCTION cknn_row_vector(
    "any", integer, float8[], float8[], boolean, cknn_projection, "any")
    IS 'internal: search vector of a row, with its id for errors';
COMMENT ON FUNCTION cknn_search_step(internal, bytea, cvector, "any")
    IS 'transition function of cknn_search';
COMMENT ON FUNCTION cknn_search_combine(internal, internal)
    IS 'combine function of cknn_search';
COMMENT ON FUNCTION cknn_search_deserialize(bytea, internal)
    IS 'deserial function of cknn_search';
COMMENT ON FUNCTION cknn_search_result(internal)
    IS 'serial and final function of cknn_search';
COMMENT ON AGGREGATE cknn_search(bytea, cvector, "any")
    IS 'internal: nearest rows to each query of a request';


-- Prediction.  These start workers of their own, so they stay in the leader.

CREATE FUNCTION cknn_classify(
    model regclass, query "any", k integer = NULL, top integer = 1,
    scope anycompatible = NULL::text)
    RETURNS TABLE (label text, probability float8, n_neighbors integer,
                   nearest_distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED ROWS 1 COST 100;
CREATE FUNCTION cknn_classify(
    model regclass, query text, k integer = NULL, top integer = 1,
    scope anycompatible = NULL::text)
    RETURNS TABLE (label text, probability float8, n_neighbors integer,
                   nearest_distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED ROWS 1 COST 100;

CREATE FUNCTION cknn_regress(
    model regclass, query "any", k integer = NULL,
    scope anycompatible = NULL::text)
    RETURNS TABLE (value float8, neighbor_stddev float8, n_neighbors integer,
                   nearest_distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED ROWS 1 COST 100;
CREATE FUNCTION cknn_regress(
    model regclass, query text, k integer = NULL,
    scope anycompatible = NULL::text)
    RETURNS TABLE (value float8, neighbor_stddev float8, n_neighbors integer,
                   nearest_distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED ROWS 1 COST 100;

CREATE FUNCTION cknn_neighbors(
    model regclass, query "any", k integer = NULL,
    scope anycompatible = NULL::text)
    RETURNS TABLE (rank integer, id text, target text, distance float8,
                   weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED ROWS 5 COST 100;
CREATE FUNCTION cknn_neighbors(
    model regclass, query text, k integer = NULL,
    scope anycompatible = NULL::text)
    RETURNS TABLE (rank integer, id text, target text, distance float8,
                   weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED ROWS 5 COST 100;

CREATE FUNCTION cknn_predict_label(
    model regclass, query "any", k integer = NULL, scope anycompatible = NULL::text)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED COST 100;
CREATE FUNCTION cknn_predict_label(
    model regclass, query text, k integer = NULL, scope anycompatible = NULL::text)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED COST 100;

CREATE FUNCTION cknn_predict_value(
    model regclass, query "any", k integer = NULL, scope anycompatible = NULL::text)
    RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED COST 100;
CREATE FUNCTION cknn_predict_value(
    model regclass, query text, k integer = NULL, scope anycompatible = NULL::text)
    RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED COST 100;

CREATE FUNCTION cknn_classify_batch(
    model regclass, queries regclass = NULL, k integer = NULL, top integer = 1,
    query_features text = NULL, id_column text = NULL, query_filter text = NULL)
    RETURNS TABLE (query_id text,
                   label text, probability float8, n_neighbors integer,
                   nearest_distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED;

CREATE FUNCTION cknn_regress_batch(
    model regclass, queries regclass = NULL, k integer = NULL,
    query_features text = NULL, id_column text = NULL, query_filter text = NULL)
    RETURNS TABLE (query_id text,
                   value float8, neighbor_stddev float8, n_neighbors integer,
                   nearest_distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED;

CREATE FUNCTION cknn_neighbors_batch(
    model regclass, queries regclass = NULL, k integer = NULL,
    query_features text = NULL, id_column text = NULL, query_filter text = NULL)
    RETURNS TABLE (query_id text,
                   rank integer, id text, target text, distance float8,
                   weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED;

CREATE FUNCTION cknn_stats()
    RETURNS TABLE (route text, kernel text, workers integer, rows_scanned bigint,
                   exact_distances bigint, elapsed_ms float8, worker_rows bigint,
                   query_workers integer)
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 1;

COMMENT ON FUNCTION cknn_classify(regclass, "any", integer, integer, anycompatible)
    IS 'most probable labels of a query';
COMMENT ON FUNCTION cknn_classify(regclass, text, integer, integer, anycompatible)
    IS 'most probable labels of a query';
COMMENT ON FUNCTION cknn_regress(regclass, "any", integer, anycompatible)
    IS 'estimated value of a query, and the deviation of its neighbors';
COMMENT ON FUNCTION cknn_regress(regclass, text, integer, anycompatible)
    IS 'estimated value of a query, and the deviation of its neighbors';
COMMENT ON FUNCTION cknn_neighbors(regclass, "any", integer, anycompatible)
    IS 'nearest training rows to a query';
COMMENT ON FUNCTION cknn_neighbors(regclass, text, integer, anycompatible)
    IS 'nearest training rows to a query';
COMMENT ON FUNCTION cknn_predict_label(regclass, "any", integer, anycompatible)
    IS 'most probable label of a query';
COMMENT ON FUNCTION cknn_predict_label(regclass, text, integer, anycompatible)
    IS 'most probable label of a query';
COMMENT ON FUNCTION cknn_predict_value(regclass, "any", integer, anycompatible)
    IS 'estimated value of a query';
COMMENT ON FUNCTION cknn_predict_value(regclass, text, integer, anycompatible)
    IS 'estimated value of a query';
COMMENT ON FUNCTION cknn_classify_batch(
    regclass, regclass, integer, integer, text, text, text)
    IS 'cknn_classify for each row of a table';
COMMENT ON FUNCTION cknn_regress_batch(regclass, regclass, integer, text, text, text)
    IS 'cknn_regress for each row of a table';
COMMENT ON FUNCTION cknn_neighbors_batch(regclass, regclass, integer, text, text, text)
    IS 'cknn_neighbors for each row of a table';
COMMENT ON FUNCTION cknn_stats()
    IS 'route, work and time of the last search of this connection';


-- Assessment

CREATE FUNCTION cknn_evaluate(
    model regclass, test regclass = NULL, k integer = NULL, query_filter text = NULL,
    query_features text = NULL)
    RETURNS TABLE (metric text, label text, value float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED ROWS 50;

CREATE FUNCTION cknn_confusion(
    model regclass, test regclass = NULL, k integer = NULL, query_filter text = NULL,
    query_features text = NULL)
    RETURNS TABLE (actual text, predicted text, count bigint)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED ROWS 100;

CREATE FUNCTION cknn_diagnose(model regclass, sample integer = 1000, seed bigint = 0)
    RETURNS TABLE (measure text, value float8, meaning text)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED ROWS 10;

CREATE FUNCTION cknn_tune(
    model regclass, ks integer[] = NULL, dims integer[] = NULL, tolerance float8 = 0.01,
    sample integer = 2000, seed bigint = 0)
    RETURNS TABLE (method text, dims integer, k integer, weights text, score float8,
                   std_error float8, bytes_per_row integer, recommended boolean,
                   settings jsonb)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL RESTRICTED ROWS 126;

COMMENT ON FUNCTION cknn_evaluate(regclass, regclass, integer, text, text)
    IS 'metrics of a model, on a test table or by leave-one-out';
COMMENT ON FUNCTION cknn_confusion(regclass, regclass, integer, text, text)
    IS 'counts of each pair of actual and predicted labels';
COMMENT ON FUNCTION cknn_diagnose(regclass, integer, bigint)
    IS 'measures how far the data of a model can be compressed';
COMMENT ON FUNCTION cknn_tune(regclass, integer[], integer[], float8, integer, bigint)
    IS 'scores choices of k, weights and projection; recommends one';
