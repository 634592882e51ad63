-- cvector as text

\pset tuples_only on
\pset format unaligned

-- Every way of writing one vector
SELECT spelling::cvector FROM (VALUES
    ('[0.5,10]'), ('[5E-1,1.e+01]'), ('{0.5,10}'), ('(0.5, 10)'), ('[ 0.5 10. ]'), ('0.5;10'),
    (E'0.5,10\r'), ('.5 +10'), (E' [0.5\n\t10] '), ('[0.5 ; 10]')) v(spelling);
SELECT '7'::cvector, '[7]'::cvector, '(7,)'::cvector;
SELECT '{"0.5","1e+21"}'::cvector AS from_node_postgres;

-- Output has the shortest digits that round-trip, whatever extra_float_digits says.
SET extra_float_digits = -5;
SELECT '[1.0, 2.50, 0.1, 0.333333333333, 16777217, -0]'::cvector;
RESET extra_float_digits;

-- The ends of float4.  Smaller values become 0.
SELECT '[3.4028235e38, -3.4028235e38, 1e-45, 1e-46, 1e-400]'::cvector;

-- What Python prints by mistake
SELECT '[np.float32(1.5)]'::cvector;
SELECT '[1. 2. ... 9.]'::cvector;
SELECT '[[1,2],[3,4]]'::cvector;
SELECT '[1,2],[3,4]'::cvector;

-- Decimal commas
SELECT '1,5;2,5'::cvector;
SELECT '[1,5 2,5]'::cvector;

\set VERBOSITY terse

-- A bad element is named by its position.
SELECT '[1,,2]'::cvector;
SELECT '[1,]'::cvector;
SELECT '[1,NA]'::cvector;
SELECT '[1,NaN]'::cvector;
SELECT '[1,-Infinity]'::cvector;
SELECT '[1,1e39]'::cvector;
SELECT '[1,1e400]'::cvector;
SELECT '{1,NULL}'::cvector;
SELECT '{"1",""}'::cvector;
SELECT '{"1,5","2"}'::cvector;
SELECT '[1,2x]'::cvector;
SELECT '[1,Zoë]'::cvector;

-- Brackets
SELECT '[1,2'::cvector;
SELECT '[1,2}'::cvector;
SELECT '1,2]'::cvector;
SELECT '[1,2] 3'::cvector;

-- Number of dimensions
SELECT ''::cvector;
SELECT '[ ]'::cvector;
SELECT cknn_dims(repeat('1 ', 1000000)::cvector);
SELECT repeat('1 ', 1000001)::cvector;

-- The type modifier
SELECT '[1,2]'::cvector(2), format_type('cvector'::regtype, 2);
SELECT '[1,2]'::cvector(3);
SELECT '[1]'::cvector(0);
SELECT '[1]'::cvector(1000001);
SELECT '[1]'::cvector(1, 1);

CREATE TABLE pairs (v cvector(2));
COPY pairs FROM STDIN;
1 2
{3,4}
\N
\.
COPY pairs FROM STDIN;
1 2 3
\.
INSERT INTO pairs VALUES ('[5]');
COPY pairs TO STDOUT (FORMAT csv, NULL 'none');
DROP TABLE pairs;
