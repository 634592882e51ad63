-- Nothing that a role is told depends on rows that row security hides from it.

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never
SET client_min_messages = warning;

CREATE ROLE regress_cknn_tenant;
CREATE SCHEMA app;
GRANT ALL ON SCHEMA app TO regress_cknn_tenant;
ALTER DEFAULT PRIVILEGES IN SCHEMA app GRANT SELECT ON TABLES TO regress_cknn_tenant;
SET search_path = app, public;
SET app.tenant = 'A';

-- Only v has an index, so only raw can hold a value that is no vector.
CREATE TABLE train (id int PRIMARY KEY, v cvector(3), raw text, y int, site int, tenant text);
INSERT INTO train
SELECT i, ARRAY[i, i % 7, i % 5], ARRAY[i, i % 7, i % 5], i % 3, i % 2, 'A'
FROM generate_series(1, 60) i;
CREATE INDEX nearest ON train USING cknn (v) WITH (clusters = 4);
ALTER TABLE train ENABLE ROW LEVEL SECURITY;
CREATE POLICY tenant ON train USING (tenant = current_setting('app.tenant'));
SET enable_seqscan = off;

SELECT cknn_create_model('scanned', 'classification', 'train', 'raw', 'y'),
       cknn_create_model('indexed', 'classification', 'train', 'v', 'y'),
       cknn_create_model('scoped', 'regression', 'train', 'v', 'y', scope_by => 'site'),
       cknn_create_model('refined', 'classification', 'train', 'raw', 'y',
                         dims => 2, candidates => 9),
       cknn_create_model('filtered', 'classification', 'train', 'v', 'y',
                         filter => 'raw::cvector <> ''[0,0,0]''');

CREATE TABLE calls (call text);
INSERT INTO calls
SELECT format(call, model)
FROM unnest('{scanned,indexed,refined,filtered}'::text[]) model, unnest(ARRAY[
    $$cknn_neighbors(%L, '[9,2,4]')$$,
    $$generate_series(1, 300) i, cknn_classify(%L, ARRAY[i / 5.0, 2, 4], top => 9)$$,
    $$cknn_neighbors_batch(%L)$$,
    $$cknn_classify_batch(%L, 'train', query_filter => 'cknn_norm(raw) < 9')$$,
    $$cknn_classify_batch(%L, query_filter => 'cknn_norm(raw) < 9')$$,
    $$cknn_evaluate(%L)$$,
    $$cknn_confusion(%L, 'train')$$,
    $$cknn_diagnose(%L, sample => 20)$$,
    $$cknn_importance(%L)$$,
    $$cknn_tune(%L, dims => '{2}')$$]) call;
INSERT INTO calls VALUES
    ($$cknn_regress('scoped', '[9,2,4]', scope => 1)$$),
    ($$cknn_regress_batch('scoped', 'train')$$),
    ($$cknn_learn_projection('learned', 'train', 'raw', 2)$$),
    ($$cknn_create_model('own', 'classification', 'train', 'raw', 'y', id => 'v',
           scale => 'standard', class_weights => 'balanced', dims => 2, method => 'pca') m,
       learned()$$),
    ($$cknn_alter_model('own', '{"scale": "standard", "class_weights": "balanced"}') m,
       learned()$$),
    ($$cknn_train('own', 'classification', 'train', 'raw', 'y',
           '{"replace": true, "scale": "learned", "method": "supervised"}') t,
       learned()$$),
    ($$cknn_calibrate('own') m, learned(), cknn_predict(m, '[9,2,4]', 0.999)$$);

-- All of a model's fit, less its random salts and the time of its training
CREATE FUNCTION learned() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN string_agg(section, ' ' ORDER BY section) FROM (
        SELECT CASE WHEN get_byte(value, 0) = ascii('{')
                    THEN (convert_from(value, 'UTF8')::jsonb - '{salt,trained_at}'::text[])::text
                    ELSE substr(value, 25)::text END
        FROM (SELECT string_agg(bytes, '' ORDER BY chunk) FROM own_fit GROUP BY digest) v (value)
    ) s (section);
END $$;

CREATE FUNCTION observe() RETURNS TABLE (call text, answer text, route text, counts text)
LANGUAGE plpgsql AS $$
BEGIN
    FOR call IN TABLE calls LOOP
        EXECUTE format('SELECT array_agg(r) FROM (SELECT * FROM %s) r', call) INTO answer;
        SELECT s.route, (rows_scanned, exact_distances) INTO route, counts FROM cknn_stats() s;
        RETURN NEXT;
    END LOOP;
    PERFORM cknn_drop_model('own');
    DROP TABLE learned;
END $$;

SET ROLE regress_cknn_tenant;
CREATE TABLE alone AS SELECT * FROM observe();
SELECT count(answer), array_agg(DISTINCT route) FROM alone;

-- The hidden rows lie among the others, and reading one's raw would be an error.
RESET ROLE;
INSERT INTO train
SELECT -i, ARRAY[i / 4.0, 2, 4], CASE i % 2 WHEN 0 THEN 'secret' ELSE '[1]' END, 7, i % 2, 'B'
FROM generate_series(1, 200) i;
SET ROLE regress_cknn_tenant;
CREATE TABLE among_others AS SELECT * FROM observe();
SELECT call, a.counts, b.counts FROM alone a JOIN among_others b USING (call) WHERE a <> b;

-- The index follows a change of tenant within a statement, and of role within a transaction.
BEGIN;
SELECT set_config('app.tenant', tenant, true), cknn_predict_label('indexed', ARRAY[9, 2, 4]),
       (SELECT route FROM cknn_stats() WHERE tenant IS NOT NULL)
FROM unnest('{A,B,none,A}'::text[]) tenant;
SET LOCAL ROLE NONE;
SELECT cknn_predict_label('indexed', '[9,2,4]');
SELECT rows_scanned > 60 AS counts_entries FROM cknn_stats();
ROLLBACK;

-- With row_security off, a policy is an error.
SET row_security = off;
SELECT cknn_predict_label('indexed', '[9,2,4]');
SELECT * FROM cknn_evaluate('scanned');
RESET row_security;

-- Nor does a role see the counts of a search that a function ran as its definer.
RESET ROLE;
CREATE FUNCTION predict_as_owner() RETURNS text SECURITY DEFINER LANGUAGE sql
    AS $$SELECT max(label) FROM cknn_classify_batch('indexed', 'train',
         query_filter => 'id IN (1, 2) AND pg_sleep(0.005) IS NOT NULL')$$;
SET ROLE regress_cknn_tenant;
SET client_min_messages = notice;
SET cknn.progress_interval = '1ms';
SELECT predict_as_owner();
RESET cknn.progress_interval;
SET client_min_messages = warning;
SELECT count(*) FROM cknn_stats();
RESET ROLE;
SELECT count(*) FROM cknn_stats();

-- A projection is never read through a policy, or in part.
SELECT cknn_import_projection('matrix', '{{1,2,3}}');
ALTER TABLE matrix ENABLE ROW LEVEL SECURITY;
SET ROLE regress_cknn_tenant;
SELECT 'matrix'::text::cknn_projection;
SELECT count(*) FROM cknn_projections;

RESET ROLE;
DROP SCHEMA app CASCADE;
DROP ROLE regress_cknn_tenant;
