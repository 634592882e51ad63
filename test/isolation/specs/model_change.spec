# A prediction sees a model wholly before a change, or wholly after it.
#
# From 0, the nearest row is an "a" and the next two are "b": k = 1 gives a, and k = 3 gives b.

setup
{
    SET client_min_messages = warning;
    CREATE TABLE train (id int PRIMARY KEY, x real, y text);
    INSERT INTO train VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 3, 'b');
    DO $$ BEGIN
        PERFORM cknn_create_model('model', 'classification', 'train', 'x', 'y', k => 1,
                                  scale => 'standard');
    END $$;

    -- The second query waits for advisory lock 1.
    CREATE FUNCTION query(id int) RETURNS real LANGUAGE plpgsql AS $$ BEGIN
        IF id = 2 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
        RETURN 0;
    END $$;
    CREATE VIEW queries AS SELECT id, query(id) AS x FROM generate_series(1, 3) id;

    -- The message would hold an OID.
    CREATE FUNCTION predict() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
        RETURN cknn_predict_label('model', 0);
    EXCEPTION WHEN undefined_table THEN
        RETURN 'no model';
    END $$;
}

teardown
{
    DROP TABLE train CASCADE;
    DROP FUNCTION query, predict CASCADE;
}

session gate
step close { SELECT pg_advisory_lock(1); }
step open { SELECT pg_advisory_unlock(1); }

session reader
step batch { SELECT query_id, label FROM cknn_classify_batch('model', 'queries'); }
step per_row { SELECT id, cknn_predict_label('model', x) AS label FROM queries; }
step predict { SELECT predict(); }

session writer
setup { SET client_min_messages = warning; }
step begin { BEGIN; }
step alter { SELECT cknn_alter_model('model', jsonb_build_object('k', 3)); }
step materialize { SELECT cknn_materialize('model', public => true); }
step drop { DROP VIEW model; }
step reload { TRUNCATE train; INSERT INTO train VALUES (1, 1, 'c'); }
step cluster { CLUSTER train USING train_pkey; }
step commit { COMMIT; }
step rollback { ROLLBACK; }

# The change waits for a prediction that has begun.
permutation close batch alter(batch) open predict
permutation close per_row alter(per_row) open predict
permutation close batch drop(batch) open predict
permutation close per_row drop(per_row) open predict
permutation close per_row materialize(per_row) open predict

# A prediction waits for a change that has begun, though it has the model cached.
permutation predict begin alter predict commit
permutation predict begin alter predict rollback
permutation predict begin drop predict commit
permutation predict begin cluster predict commit

# These hide the rows from the waiting prediction, which must fail and not find no votes.
permutation predict begin materialize predict commit predict
permutation begin reload predict commit predict
