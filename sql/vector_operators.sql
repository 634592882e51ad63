-- Operators, functions and aggregates on cvector

\pset null NULL

SELECT a, b, a <-> b AS euclidean, a <+> b AS manhattan, a <=> b AS cosine, a + b AS sum,
       a - b AS difference
FROM (VALUES ('[3,4]'::cvector, '[3,4]'::cvector), ('[3,4]', '[-3,-4]'), ('[3,0]', '[0,4]'),
             ('[3,4]', '[6,8]'), ('[3,4]', '[0,0]'), ('[0,0]', '[0,0]'), ('[3,4]', NULL)) v(a, b);

-- Rounding never makes a cosine distance negative.
SELECT cknn_vector(array_fill(0.3, '{1536}')) <=> cknn_vector(array_fill(0.7, '{1536}'))
       BETWEEN 0 AND 1e-12 AS parallel;

-- Distances are float8, so they neither overflow nor underflow.  Sums are float4.
SELECT v <-> '[0,0]' = 2 ^ exponent AS euclidean, v <=> '[1,0]' AS cosine
FROM unnest('{127,-149}'::float8[]) exponent, cknn_vector(ARRAY[2 ^ exponent, 0]) v;
SELECT '[1,3e38]'::cvector + '[1,3e38]';
SELECT '[1,3e38]'::cvector - '[1,-3e38]';

SELECT '[1,2]'::cvector <-> '[1,2,3]';
SELECT '[1,2]'::cvector <=> '[1,2,3]';
SELECT '[1,2]'::cvector <+> '[1,2,3]';
SELECT '[1,2]'::cvector + '[1,2,3]';
SELECT '[1,2]'::cvector - '[1,2,3]';

SELECT v, cknn_dims(v), cknn_norm(v), cknn_normalize(v)
FROM (VALUES ('[3,-4]'::cvector), ('[0,0,0]'), ('[-2]'), (NULL)) t(v);

CREATE TABLE vectors (v cvector);
INSERT INTO vectors
VALUES ('[1,2]'), ('[10]'), ('[1,2,0]'), ('[0,1]'), ('[-0,1]'), ('[-1,9]'), ('[2]'), ('[1,2]');

-- Vectors compare as arrays of real do.
SELECT count(*) AS pairs,
       bool_and((a.v < b.v, a.v <= b.v, a.v = b.v, a.v <> b.v, a.v >= b.v, a.v > b.v)
                = (x < y, x <= y, x = y, x <> y, x >= y, x > y)) AS agree
FROM vectors a, vectors b, CAST(a.v AS real[]) x, CAST(b.v AS real[]) y;

-- Sorting and hashing both take -0 for 0.
SET enable_hashagg = off;
SELECT v::float8[] = '{0,1}' AS is_zero_one, count(*) FROM vectors GROUP BY v ORDER BY v;
RESET enable_hashagg;
SET enable_sort = off;
EXPLAIN (COSTS OFF) SELECT DISTINCT v FROM vectors;
SELECT count(*) FROM (SELECT DISTINCT v FROM vectors) s;
RESET enable_sort;

SET enable_seqscan = off;
SET enable_bitmapscan = off;
CREATE INDEX ordered ON vectors (v);
EXPLAIN (COSTS OFF) SELECT v FROM vectors WHERE v > '[1,2]' ORDER BY v;
SELECT v FROM vectors WHERE v > '[1,2]' ORDER BY v;
DROP INDEX ordered;
CREATE INDEX hashed ON vectors USING hash (v);
EXPLAIN (COSTS OFF) SELECT count(*) FROM vectors WHERE v = '[0,1]';
SELECT count(*) FROM vectors WHERE v = '[0,1]';

-- avg skips NULLs, and sums in float8.
SELECT avg(v) FROM (VALUES ('[1,3e38]'::cvector), (NULL), ('[2,3e38]')) t(v);
SELECT avg(v) FROM vectors WHERE false;
SELECT avg(v) OVER (ORDER BY v) FROM (VALUES ('[2]'::cvector), ('[4]'), ('[9]')) t(v);
SELECT avg(v) FROM vectors;

-- So does sum.
SELECT sum(v) FROM (VALUES ('[1,3e38]'::cvector), (NULL), ('[2,3e38]'), ('[4,-3e38]')) t(v);
SELECT sum(v) FROM vectors WHERE false;
SELECT sum(v) FROM (VALUES ('[3e38]'::cvector), ('[3e38]')) t(v);

SELECT v * 2 AS twice, 0.5 * v AS half, v / 4 AS quarter, v * NULL AS unknown
FROM CAST('[1,-6]' AS cvector) v;
SELECT '[1]'::cvector / 0;
SELECT '[1,3e38]'::cvector * 2;
SELECT '[1]'::cvector * 'NaN';

DROP TABLE vectors;
