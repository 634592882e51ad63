-- cknn_transform and cknn_importance: edge cases, errors and privileges

\pset tuples_only on
\pset format unaligned
\pset null NULL

CREATE SCHEMA app;
SET search_path = app, public;
CREATE TABLE train (id int PRIMARY KEY, a int, "B b" int, flat int, v int[], y text);
SELECT cknn_create_model('m', 'classification', 'train', 'flat, a, "B b"', 'y', scale => '[1,1,2]');
SELECT cknn_create_model('unsized', 'classification', 'train', 'v', 'y');

-- There are no shares until two rows differ.
SELECT * FROM cknn_importance('m');
SELECT * FROM cknn_importance('unsized');
INSERT INTO train VALUES (1, 0, 0, 7, '{1,2}', 'x');
SELECT * FROM cknn_importance('m');

-- The squared distance is 1 + 4.
INSERT INTO train VALUES (2, 1, 1, 7, '{3,4}', 'x');
SELECT * FROM cknn_importance('m');
SELECT * FROM cknn_importance('unsized');
INSERT INTO train VALUES (3, 5, 0, 7, '{1}', 'x');
SELECT * FROM cknn_importance('unsized');
SELECT * FROM cknn_importance(NULL);

-- Forms of a query
SELECT cknn_transform('m', '[1,2,3]'), cknn_transform('m', ARRAY[1, 2, 3]),
       cknn_transform('m', ROW(1, 2, 3)), cknn_transform('m', '{"a": 2, "B b": 3, "flat": 1}');
SELECT cknn_transform('m', NULL), cknn_transform('m', ' '), cknn_transform('m', ROW(1, NULL, 3));
SELECT cknn_transform('m', '[1,2]');
SELECT cknn_transform('m', '{"a": 2}');
SELECT cknn_transform(NULL, '[1,2,3]');

-- A filled NULL is the mean.
SELECT cknn_create_model('filled', 'classification', 'train', 'a', 'y');
SELECT cknn_alter_model('filled', '{"missing": "mean"}');
SELECT cknn_transform('filled', a) FROM unnest('{0,NULL,0,0,1}'::int[]) a;

-- An answer is not reused for another model, or after the model has changed.
SELECT cknn_transform(model, '[1,2,3]') FROM unnest('{m,unsized,m}'::regclass[]) model;
DO $$
DECLARE
    z cvector;
BEGIN
    FOR i IN 1..2 LOOP
        PERFORM cknn_alter_model('filled', jsonb_build_object('scale', ARRAY[i]));
        z := cknn_transform('filled', 5);
        RAISE NOTICE '%', z;
    END LOOP;
END $$;

-- Transforming needs the model.  Importance needs the rows too, and counts those it may see.
CREATE ROLE regress_cknn_reader;
GRANT USAGE ON SCHEMA app TO regress_cknn_reader;
SET ROLE regress_cknn_reader;
SELECT cknn_transform('m', '[1,2,3]');
RESET ROLE;
GRANT SELECT ON m TO regress_cknn_reader;
SET ROLE regress_cknn_reader;
SELECT cknn_transform('m', '[1,2,3]');
SELECT * FROM cknn_importance('m');
RESET ROLE;
GRANT SELECT ON train TO regress_cknn_reader;
ALTER TABLE train ENABLE ROW LEVEL SECURITY;
CREATE POLICY odd ON train USING (id % 2 = 1);
SET ROLE regress_cknn_reader;
SELECT * FROM cknn_importance('m');
RESET ROLE;

-- Workers cannot read a temporary table, but can transform for its model.
CREATE TEMP TABLE brief AS TABLE train;
ANALYZE brief;
SELECT cknn_create_model('pg_temp.fleeting', 'classification', 'brief', 'a', 'y', id => 'id',
                         scope_by => 'flat', scale => '[3]');
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;
SELECT max(cknn_norm(cknn_transform('fleeting', a))) FROM train;

SET client_min_messages = warning;
DROP SCHEMA app CASCADE;
DROP ROLE regress_cknn_reader;
