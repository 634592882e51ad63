-- The cknn.* settings, and what cknn_stats() reports

\pset null NULL

-- Before the first search
SELECT route, kernel, workers, rows_scanned FROM cknn_stats();

SELECT current_setting('cknn.work_mem') AS work_mem, current_setting('cknn.kernel') AS kernel;
\set VERBOSITY sqlstate
SET cknn.work_mem = 0;
SET cknn.kernel = abacus;
SET cknn.misspelled = 1;
\set VERBOSITY default

CREATE TABLE train AS
SELECT i AS id, array_fill(i, '{32}')::cvector AS x, i % 2 AS y FROM generate_series(1, 2000) i;
CREATE TABLE queries AS SELECT * FROM train WHERE id % 4 = 0;
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', id => 'id');
SET max_parallel_workers_per_gather = 0;

-- The portable kernel computes every distance.
SET cknn.kernel = portable;
SELECT count(*) FROM cknn_classify_batch('model', 'queries');
SELECT route, kernel, workers, worker_rows, rows_scanned, exact_distances, elapsed_ms > 0 AS timed
FROM cknn_stats();

-- BLAS rules some out first.
SET cknn.kernel = blas;
SELECT count(*) FROM cknn_classify_batch('model', 'queries');
SELECT kernel, rows_scanned, exact_distances < 2000 * 500 AS filtered FROM cknn_stats();

-- With little memory, the table is scanned once for each block of queries.
SET cknn.work_mem = '64kB';
SELECT count(*) FROM cknn_classify_batch('model', 'queries');
SELECT rows_scanned > 2000 AS blocks, rows_scanned % 2000 = 0 AS whole_scans FROM cknn_stats();

DROP VIEW model;
DROP TABLE train, queries;
