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
