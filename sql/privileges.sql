-- Models and projections run with the caller's privileges.

\pset tuples_only on
\pset format unaligned
\pset null NULL

CREATE ROLE regress_cknn_owner;
CREATE ROLE regress_cknn_reader;
CREATE SCHEMA app AUTHORIZATION regress_cknn_owner;
GRANT USAGE ON SCHEMA app TO regress_cknn_reader;
SET search_path = app, public;

-- An ordinary user can do everything, and owns the results.
SET ROLE regress_cknn_owner;
CREATE TABLE train (id int PRIMARY KEY, x cvector(1), y text, tenant text, secret text);
INSERT INTO train SELECT i, ARRAY[i], 'near', 'A' FROM generate_series(1, 1000) i;
INSERT INTO train SELECT i, ARRAY[i], 'far', 'B' FROM generate_series(5001, 5003) i;
CREATE TABLE queries AS SELECT i AS id, i AS x FROM generate_series(1, 3) i;
SELECT cknn_create_projection('p', 1, 2);
SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y', k => 3);
SELECT cknn_create_model('projected', 'classification', 'train', 'x', 'y', projection => 'p');
SELECT relname, relowner::regrole FROM pg_class WHERE relname IN ('p', 'model') ORDER BY 1;

-- A reader needs the model, the columns that it uses, and the queries.
SET ROLE regress_cknn_reader;
SELECT cknn_predict_label('model', 0);
SET ROLE regress_cknn_owner;
GRANT SELECT ON model, projected TO regress_cknn_reader;
SET ROLE regress_cknn_reader;
SELECT cknn_predict_label('model', 0);
SELECT * FROM cknn_neighbors_batch('model');
SET ROLE regress_cknn_owner;
GRANT SELECT (id, x, y) ON train TO regress_cknn_reader;
SET ROLE regress_cknn_reader;
SELECT cknn_predict_label('model', 0), cknn_predict_label('projected', 0);
SELECT * FROM cknn_classify_batch('model', 'queries');
SELECT * FROM cknn_classify_batch('model', 'train', query_filter => 'secret IS NULL');

-- Reading gives no right to change or create anything.
SELECT cknn_materialize('projected');
\set VERBOSITY sqlstate
SELECT cknn_create_model('mine', 'classification', 'train', 'x', 'y');
SELECT cknn_create_projection('mine', 1, 2);
\set VERBOSITY default

-- Resolving a projection's name reads its table.
SELECT cknn_project(1, 'p');
SET ROLE regress_cknn_owner;
GRANT SELECT ON p, queries TO regress_cknn_reader;
SET ROLE regress_cknn_reader;
SELECT 'p'::cknn_projection;

-- Row security applies to the caller, not to the model's owner.
SET ROLE regress_cknn_owner;
ALTER TABLE train ENABLE ROW LEVEL SECURITY;
CREATE POLICY tenant ON train USING (tenant = current_setting('app.tenant'));
SELECT cknn_materialize('projected', 'z');
GRANT SELECT (z) ON train TO regress_cknn_reader;
SET app.tenant = 'B';
SELECT id FROM cknn_neighbors('model', 0);
SET ROLE regress_cknn_reader;
SELECT id FROM cknn_neighbors('model', 0);
SELECT id FROM cknn_neighbors('projected', 0);
SELECT query_id, label FROM cknn_classify_batch('model');
SELECT id, cknn_predict_label('model', x) FROM queries ORDER BY id;

-- It applies in workers too.
SET parallel_setup_cost = 0;
SET parallel_leader_participation = off;
SELECT query_id, label FROM cknn_classify_batch('model', 'queries');
SELECT worker_rows FROM cknn_stats();
RESET parallel_setup_cost;

-- Rows loaded for one tenant are not served to the next.
DO $$
DECLARE
    tenant text;
    label text;
BEGIN
    FOREACH tenant IN ARRAY '{A,A,A,B,none,A}'::text[] LOOP
        PERFORM set_config('app.tenant', tenant, true);
        label := cknn_predict_label('model', 0);
        RAISE NOTICE '%: %', tenant, label;
    END LOOP;
END $$;

-- A revoked privilege takes effect at once.
SET ROLE regress_cknn_owner;
REVOKE SELECT ON model FROM regress_cknn_reader;
SET ROLE regress_cknn_reader;
SELECT cknn_predict_label('model', 0);

RESET ROLE;
SET client_min_messages = warning;
DROP SCHEMA app CASCADE;
DROP ROLE regress_cknn_owner, regress_cknn_reader;
