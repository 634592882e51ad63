# A writer or a cursor may be older than a fit.  Its snapshot cannot see the fit's rows.

setup
{
    SET client_min_messages = warning;
    CREATE TABLE train (id int PRIMARY KEY, x float8, y int);
    INSERT INTO train SELECT i, i * 10, -i FROM generate_series(1, 30) i;
    CREATE TABLE queries AS SELECT 1 AS id, 71 AS x UNION ALL SELECT 2, 202;
    CREATE PROCEDURE make_model() LANGUAGE plpgsql AS $$ BEGIN
        PERFORM cknn_create_model('model', 'regression', 'train', 'x', 'y', k => 1, scale => 'standard');
    END $$;
    CREATE FUNCTION ask(x int) RETURNS text LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
    DECLARE
        value float8 = cknn_predict_value('model'::text::regclass, x);
    BEGIN
        RETURN value || ' by ' || (SELECT route FROM cknn_stats());
    END $$;
}

teardown
{
    SET client_min_messages = warning;
    DROP TABLE train, queries, model_fit CASCADE;
    DROP ROUTINE make_model, ask;
}

session old
step begin		{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM queries; }
step declare	{ BEGIN; DECLARE answers CURSOR FOR SELECT ask(x) FROM queries; }
step fetch		{ FETCH answers; }
step insert		{ INSERT INTO train VALUES (31, 71, -31); }
step predict	{ SELECT ask(71); }
step commit		{ COMMIT; }

session owner
step start		{ BEGIN; }
step create		{ CALL make_model(); }
step index		{ SELECT cknn_materialize('model'); }
step refit		{ SELECT cknn_alter_model('model', jsonb_build_object('dims', 1, 'method', 'pca')); }
step truncate	{ TRUNCATE model_fit; }
step end		{ COMMIT; }
step abort		{ ROLLBACK; }
step check		{ SELECT ask(71), indexed, cknn_check_index('model_cknn') FROM cknn_models; }

# The row goes into an index whose fit the writer cannot see.
permutation begin create index insert predict commit check
permutation create index begin refit insert predict commit check

# A cursor takes the fit that is current when it first predicts, and then holds on to it.
permutation create index declare refit fetch fetch commit
permutation create index declare fetch refit fetch commit check

# A writer that waits for a new fit uses it, or the old one if it is rolled back.
permutation create index start refit insert end check
permutation create index start refit insert abort check

# Predictions go on while an index is built.
permutation create start index predict end

# A fit that only seemed to be gone costs no index.
permutation create index start truncate insert abort check
