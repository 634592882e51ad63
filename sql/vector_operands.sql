-- One side of a distance may be what a driver sends, and no older call resolves otherwise.

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never

-- Each line is 5, 7 and 1, twice.
SELECT format('SELECT %2$L, v <-> q, v <+> q, v <=> q, q <-> v, q <+> v, q <=> v FROM '
              'CAST(''[3,0]'' AS cvector) v, CAST(%1$L AS %2$s) q', '{0,4}', type)
FROM unnest('{int2[],int4[],int8[],real[],float8[],numeric[],varchar}'::text[]) type \gexec

SELECT '[1]'::cvector <-> NULL::real[], '[1]'::cvector <-> ' '::varchar;
SELECT '[1]'::cvector <-> ARRAY[1, 2];
SELECT '[1]'::cvector <-> ARRAY[NULL::int];
SELECT '[1]'::cvector <-> 'one'::varchar;

-- The index serves them, with a parameter's value and without.
CREATE TABLE points (id int, x cvector(2));
INSERT INTO points SELECT i, format('[%s,1]', i)::varchar FROM generate_series(1, 300) i;
INSERT INTO points VALUES (0, '[1]'::text);
CREATE INDEX by_length ON points USING cknn (x);
CREATE INDEX by_angle ON points USING cknn (x cvector_cosine_ops);
SET enable_seqscan = off;
EXPLAIN (COSTS OFF) SELECT id FROM points ORDER BY x <-> ARRAY[7.1, 1] LIMIT 2;
SET plan_cache_mode = force_generic_plan;
PREPARE by_array (float8[]) AS SELECT id FROM points ORDER BY x <-> $1 LIMIT 2;
PREPARE by_string (varchar) AS SELECT id FROM points ORDER BY $1 <=> x LIMIT 1;
EXPLAIN (COSTS OFF) EXECUTE by_array('{7.1,1}');
EXECUTE by_array('{7.1,1}');
EXPLAIN (COSTS OFF) EXECUTE by_string('[6,2]');
EXECUTE by_string('[6,2]');

-- Untyped values are still cvectors.
SELECT '[3,0]' <=> '[0,4]', '[3,0]' <+> '[0,4]', NULL <=> NULL;
PREPARE untyped AS SELECT $1 <=> $2, $3 <+> $4, x <-> $5, $6 <-> x FROM points;
SELECT parameter_types FROM pg_prepared_statements WHERE name = 'untyped';
CREATE DOMAIN embedding AS cvector;
SELECT e <-> e, e <-> '[4]', e <-> ARRAY[4] FROM CAST('[1]' AS embedding) e;

-- Other types keep their operators, such as pg_trgm's on text.
CREATE FUNCTION differ(text, text) RETURNS text RETURN 'theirs';
CREATE OPERATOR <-> (LEFTARG = text, RIGHTARG = text, FUNCTION = differ);
SELECT 'a'::varchar <-> 'b', 'a' <-> 'b'::varchar, 'a'::varchar <-> 'b'::text, 'a' <-> 'b';
SELECT ARRAY[1] = ARRAY[1], '2' * 3.5::float8, 3 * '2', '6' / 2.0::real;
SELECT sum('1'::varchar);

CREATE CAST (text AS lseg) WITH INOUT AS IMPLICIT;
DROP FUNCTION differ CASCADE;
SELECT '(0,0),(1,0)'::text <-> '(0,2),(1,2)';
DROP CAST (text AS lseg);
DROP DOMAIN embedding;
DROP TABLE points;
