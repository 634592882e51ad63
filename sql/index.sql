-- The index: its DDL, plans, limits and checking.

\pset tuples_only on
\pset format unaligned
\pset null NULL

CREATE SCHEMA indexes;
SET search_path = indexes, public;

SELECT opcname, opcdefault, amvalidate(c.oid)
FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod WHERE amname = 'cknn' ORDER BY 1;
SELECT pg_indexam_progress_phasename(oid, phase)
FROM pg_am, generate_series(1, 6) phase WHERE amname = 'cknn';

-- Point i is at (i, 1).
CREATE TABLE line (id int PRIMARY KEY, v cvector(2));
INSERT INTO line SELECT i, ARRAY[i, 1] FROM generate_series(1, 5000) i;
INSERT INTO line VALUES (-1, NULL);
CREATE INDEX line_l2 ON line USING cknn (v);
CREATE INDEX line_cosine ON line USING cknn (v cvector_cosine_ops);
INSERT INTO line VALUES (-2, NULL);
ANALYZE line;

-- Ordering by distance and a plain scan are all that it offers.
SELECT property, pg_index_has_property('line_l2', property),
       pg_index_column_has_property('line_l2', 1, property)
FROM unnest('{distance_orderable,orderable,asc,nulls_last,returnable,search_array,search_nulls,
              index_scan,bitmap_scan,backward_scan,clusterable}'::text[]) property;

-- The planner takes the index that has the operator, unless a filter leaves few rows.
EXPLAIN (COSTS OFF) SELECT id FROM line ORDER BY v <-> '[10.25,1]' LIMIT 3;
SELECT id, v <-> '[10.25,1]' FROM line ORDER BY 2 LIMIT 3;
EXPLAIN (COSTS OFF) SELECT id FROM line ORDER BY '[0,1]' <=> v LIMIT 3;
SELECT id FROM line ORDER BY '[0,1]' <=> v LIMIT 3;
EXPLAIN (COSTS OFF) SELECT id FROM line WHERE id < 5 ORDER BY v <-> '[0,0]' LIMIT 3;

-- It serves no other order, and no scan without one.
SET enable_sort = off;
CREATE FUNCTION uses_index(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    plan text;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN plan LIKE '%"Order By"%';
END $$;
SELECT ordering, uses_index('SELECT id FROM line ORDER BY ' || ordering)
FROM unnest(ARRAY[$$v <-> '[0,0]'$$, $$v <-> '[0,0]' DESC$$, $$v <-> '[0,0]' NULLS FIRST$$,
                  $$v <+> '[0,0]'$$]) ordering;
CREATE TABLE keyless AS SELECT * FROM line;
CREATE INDEX ON keyless USING cknn (v);
VACUUM keyless;
SET enable_seqscan = off;
SET jit = off;
SELECT count(*) FROM keyless;
RESET enable_seqscan;

-- NULL rows come last, and a NULL query returns every row.
SELECT v FROM line ORDER BY v <-> '[0,1]' OFFSET 4998;
SELECT count(*), count(DISTINCT id)
FROM (SELECT id FROM line ORDER BY v <-> (SELECT NULL::cvector)) every_row;

-- Rescans, a second distance, and a cursor
SELECT q, ARRAY(SELECT id FROM line ORDER BY v <-> q LIMIT 2)
FROM unnest('{"[7.1,0]","[4000.9,0]","[-5,0]"}'::cvector[]) q;
SELECT id FROM line ORDER BY v <-> '[10,1]', v <-> '[5000,1]' LIMIT 5;
BEGIN;
DECLARE nearest SCROLL CURSOR FOR SELECT id FROM line ORDER BY v <-> '[0,1]';
FETCH 3 FROM nearest;
FETCH BACKWARD 1 FROM nearest;
COMMIT;

-- A partial index serves the queries that imply its condition.
DROP INDEX line_l2;
CREATE INDEX line_even ON line USING cknn (v) WHERE id % 2 = 0;
INSERT INTO line VALUES (6001, '[10.5,1]'), (6002, '[10.75,1]');
SELECT uses_index($$SELECT id FROM line ORDER BY v <-> '[0,0]'$$),
       uses_index($$SELECT id FROM line WHERE id % 2 = 0 ORDER BY v <-> '[0,0]'$$);
SELECT id FROM line WHERE id % 2 = 0 ORDER BY v <-> '[10.5,1]' LIMIT 3;
SET enable_seqscan = off;
SELECT count(*) FROM line WHERE id % 2 = 0;
RESET enable_seqscan;
SELECT cknn_check_index('line_even');

-- The number of clusters is an option.
CREATE TABLE small AS SELECT * FROM line WHERE id BETWEEN 1 AND 20;
CREATE INDEX small_v ON small USING cknn (v) WITH (clusters = 7);
SELECT pg_get_indexdef('small_v'::regclass);
ALTER INDEX small_v SET (clusters = 131072);
REINDEX INDEX small_v;
SELECT id FROM small ORDER BY v <-> '[0,0]' LIMIT 2;
ALTER INDEX small_v RESET (clusters);

-- What cannot be created
CREATE INDEX ON small USING cknn (v) WITH (clusters = -1);
CREATE INDEX ON small USING cknn (v) WITH (clusters = 131073);
CREATE INDEX ON small USING cknn (v) WITH (lists = 10);
CREATE INDEX ON small USING cknn (id);
CREATE INDEX ON small USING cknn (v, v);
CREATE INDEX ON small USING cknn (v) INCLUDE (id);
CREATE INDEX ON small USING cknn (v DESC);
CREATE UNIQUE INDEX ON small USING cknn (v);
CLUSTER small USING small_v;
SET cknn.probes = -1;

-- Lengths
SELECT id FROM small ORDER BY v <-> '[1,2,3]' LIMIT 1;
CREATE TABLE wide (declared cvector(8001), v cvector);
CREATE INDEX ON wide USING cknn (declared);
CREATE INDEX wide_v ON wide USING cknn (v);
INSERT INTO wide (v) VALUES (array_fill(1, ARRAY[8001]));
INSERT INTO wide (v) SELECT array_fill(i, ARRAY[8000]) FROM generate_series(1, 3) i;
SELECT (v::real[])[1] FROM wide ORDER BY v <-> array_fill(2.25, ARRAY[8000])::cvector;
INSERT INTO wide (v) VALUES ('[1,2]');
DROP INDEX wide_v;
INSERT INTO wide (v) VALUES ('[1,2]');
CREATE INDEX wide_v ON wide USING cknn (v);

-- Only the owner may check an index.
CREATE ROLE regress_cknn_indexer;
GRANT USAGE ON SCHEMA indexes TO regress_cknn_indexer;
GRANT ALL ON small TO regress_cknn_indexer;
SET ROLE regress_cknn_indexer;
SELECT cknn_check_index('small_v');
RESET ROLE;
ALTER TABLE small OWNER TO regress_cknn_indexer;
SET ROLE regress_cknn_indexer;
SELECT cknn_check_index('small_v');
RESET ROLE;
SELECT cknn_check_index('small');
SELECT cknn_check_index('line_pkey');
SELECT cknn_check_index(0);
SELECT cknn_check_index(NULL);

-- Whoever checks it, its expression runs as the owner.
CREATE FUNCTION announce(v cvector) RETURNS cvector LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RAISE NOTICE 'running as %', current_user;
    RETURN v;
END $$;
CREATE INDEX small_announced ON small USING cknn (announce(v)) WHERE id = 1;
SELECT cknn_check_index('small_announced');

SET client_min_messages = warning;
DROP SCHEMA indexes CASCADE;
DROP ROLE regress_cknn_indexer;
