\echo Use "ALTER EXTENSION cknn UPDATE TO '0.3.0'" to load this file. \quit

-- Users' views and grants refer to the objects of earlier versions, so none is dropped.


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
