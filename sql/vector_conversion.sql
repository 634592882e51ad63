-- Casts, and the types that a vector argument takes

\pset tuples_only on
\pset format unaligned
\pset null NULL

-- Assignment casts, in both directions
CREATE TABLE vectors (v cvector(2));
INSERT INTO vectors VALUES ('{1,2}'::smallint[]);
INSERT INTO vectors VALUES ('{3,4}'::int[]);
INSERT INTO vectors VALUES ('{5,6}'::bigint[]);
INSERT INTO vectors VALUES ('{0.5,8}'::real[]);
INSERT INTO vectors VALUES ('{0.25,10}'::float8[]);
INSERT INTO vectors VALUES ('{0.1,12}'::numeric[]);
INSERT INTO vectors VALUES (ARRAY[1, 2, 3]);
CREATE TABLE arrays (single real[], double float8[]);
INSERT INTO arrays SELECT v, v FROM vectors;
TABLE arrays;
DROP TABLE vectors, arrays;

-- The casts leave the core operators unambiguous.
SELECT '{1}'::real[] = '{1}'::real[], ARRAY[1] < ARRAY[2], ARRAY[1.5] || ARRAY[2.5];

-- Arguments need no cast.
SELECT cknn_vector('[1,2]'), cknn_vector('1 2'::text), cknn_vector('1;2'::varchar),
       cknn_vector('[1,2]'::cvector), cknn_vector('[1,2]'::json), cknn_vector('[1,2.0]'::jsonb);
SELECT cknn_vector('{1,2}'::smallint[]), cknn_vector(ARRAY[1, 2]), cknn_vector('{1,2}'::bigint[]),
       cknn_vector('{1,2}'::real[]), cknn_vector('{1,2}'::float8[]), cknn_vector(ARRAY[1.0, 2.0]),
       cknn_vector('[5:6]={1,2}'::int[]);
SELECT cknn_vector(3::smallint), cknn_vector(3), cknn_vector(3::bigint), cknn_vector(3::real),
       cknn_vector(3::float8), cknn_vector(3.0), cknn_vector('3'::jsonb);
SELECT cknn_vector(NULL), cknn_vector(NULL::int[]), cknn_dims(NULL::jsonb);

PREPARE untyped AS SELECT cknn_norm($1);
EXECUTE untyped('[3,4]');

CREATE DOMAIN score AS real CHECK (VALUE >= 0);
CREATE DOMAIN embedding AS cvector(2);
CREATE DOMAIN counts AS int[];
SELECT cknn_vector(1::score), cknn_vector('{1,2}'::score[]), cknn_vector('[1,2]'::embedding),
       cknn_vector('{1,2}'::counts);
DROP DOMAIN score, embedding, counts;

-- PL/pgSQL holds an array that it has changed in another form.
DO $$
DECLARE
    features float8[] := '{1}';
BEGIN
    features[2] := 2;
    RAISE NOTICE '%', cknn_vector(features);
END $$;

-- Values too small for float4 become 0.
SELECT cknn_vector('{1e-300}'::float8[]), cknn_vector(1e-400), cknn_vector('[1e-400]'::jsonb);

-- A matrix is never flattened.
SELECT '{{1,2},{3,4}}'::int[]::cvector;
SELECT cknn_vector('[[1,2],[3,4]]'::jsonb);

SELECT '{1,NULL}'::real[]::cvector;
SELECT '{1,NaN}'::numeric[]::cvector;
SELECT '{1,Infinity}'::real[]::cvector;
SELECT '{1,1e39}'::float8[]::cvector;
SELECT '{}'::real[]::cvector;
SELECT cknn_vector('[1,null]'::json);
SELECT cknn_vector('[1,"2"]'::jsonb);
SELECT cknn_vector('[]'::jsonb);
SELECT cknn_vector('{"a": 1}'::jsonb);
SELECT cknn_vector(date '2020-01-01');
SELECT cknn_vector(ARRAY['1', '2']);

-- Any type with an immutable cast to real[] will do, as pgvector's have.
CREATE TYPE pair AS (a real, b real);
CREATE FUNCTION pair_to_array(p pair) RETURNS real[] IMMUTABLE RETURN ARRAY[p.a, p.b];
CREATE CAST (pair AS real[]) WITH FUNCTION pair_to_array;
CREATE TABLE train (id int PRIMARY KEY, x pair, y text);
INSERT INTO train VALUES (1, (0, 0), 'a'), (2, (3, 4), 'b');
SELECT cknn_vector(x), cknn_norm(x) FROM train;
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', k => 1);
SELECT cknn_predict_label('model', (3, 3)::pair), cknn_predict_label('model', '[1,1]');

ALTER FUNCTION pair_to_array STABLE;
SELECT cknn_vector(x) FROM train;

DROP VIEW model;
DROP TABLE train;
DROP CAST (pair AS real[]);
DROP FUNCTION pair_to_array;
DROP TYPE pair;
