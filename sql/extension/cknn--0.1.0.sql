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
