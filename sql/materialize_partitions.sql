-- A column is not reused if a partition computes it another way, as it may from version 16.
CREATE TABLE parted (id int PRIMARY KEY, x cvector(2), y int,
    v cvector(2) GENERATED ALWAYS AS (cknn_project(x, 'gaussian(2,2,1)')) STORED)
    PARTITION BY RANGE (id);
DO $$ DECLARE
    can_differ boolean = current_setting('server_version_num')::int >= 160000;
BEGIN
    SET LOCAL client_min_messages = warning;
    EXECUTE format('CREATE TABLE part PARTITION OF parted %s DEFAULT', CASE WHEN can_differ
        THEN '(v GENERATED ALWAYS AS (cknn_project(x, ''gaussian(2,2,7)'')) STORED)' END);
    PERFORM cknn_create_model('on_parted', 'classification', 'parted', 'x', 'y',
                              projection => 'gaussian(2,2,1)');
    INSERT INTO parted VALUES (1, '[100,-30]', 0);
    ASSERT (SELECT distance FROM cknn_neighbors('on_parted', '[100,-30]')) = 0;
    ASSERT (SELECT materialized FROM cknn_models WHERE name = 'on_parted') <> can_differ;
    DROP TABLE parted CASCADE;
END $$;

-- Nor is it still read once a partition that is attached later does so.
CREATE TABLE parted (id int PRIMARY KEY, x cvector(2), y int) PARTITION BY RANGE (id);
CREATE TABLE part (id int PRIMARY KEY, x cvector(2), y int);
DO $$ DECLARE
    can_differ boolean = current_setting('server_version_num')::int >= 160000;
BEGIN
    SET LOCAL client_min_messages = warning;
    PERFORM cknn_materialize(cknn_create_model('on_parted', 'classification', 'parted', 'x', 'y',
                                               projection => 'gaussian(2,2,1)'), 'v');
    PERFORM cknn_predict_label('on_parted', '[0,0]');
    EXECUTE format('ALTER TABLE part ADD v cvector(2) GENERATED ALWAYS AS (cknn_project(x, %L)) STORED',
                   CASE WHEN can_differ THEN 'gaussian(2,2,7)' ELSE 'gaussian(2,2,1)' END);
    ALTER TABLE parted ATTACH PARTITION part DEFAULT;
    INSERT INTO parted VALUES (1, '[100,-30]', 0);
    ASSERT (SELECT distance FROM cknn_neighbors('on_parted', '[100,-30]')) = 0;
    DROP TABLE parted CASCADE;
END $$;

-- Nor, by any route, once it is no longer generated.
CREATE TABLE plain (id int PRIMARY KEY, x cvector(2), y text);
INSERT INTO plain VALUES (1, '[0,0]', 'old');
SELECT cknn_materialize(cknn_create_model('on_plain', 'classification', 'plain', 'x', 'y', k => 1,
                                          scale => '{1,2}'), 'v');
CREATE INDEX ON plain USING cknn (v);
SET enable_seqscan = off;
SELECT cknn_predict_label('on_plain', '[9,9]');
ALTER TABLE plain ALTER v DROP EXPRESSION;
INSERT INTO plain VALUES (2, '[9,9]', 'new');
SELECT cknn_predict_label('on_plain', '[9,9]') FROM generate_series(1, 3);
DROP VIEW on_plain;
DROP TABLE plain;
