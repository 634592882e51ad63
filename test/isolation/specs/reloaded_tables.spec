# A reloaded table looks empty to a call that waited for it.  The call must fail, wherever
# that table comes into it.
#
# From 0, the nearest row is the "a" in train_near.  Without it, the answer would be b.

setup
{
    SET client_min_messages = warning;
    CREATE TABLE train (id int PRIMARY KEY, x real, y text) PARTITION BY RANGE (id);
    CREATE TABLE train_near PARTITION OF train FOR VALUES FROM (1) TO (2);
    CREATE TABLE train_far PARTITION OF train DEFAULT;
    INSERT INTO train VALUES (1, 1, 'a'), (2, 8, 'b');
    CREATE VIEW shown AS TABLE train;
    CREATE TABLE queries (id int PRIMARY KEY, x real);
    INSERT INTO queries VALUES (1, 0);
    DO $$ BEGIN
        PERFORM cknn_create_model('on_' || source, 'classification', source::regclass, 'x', 'y',
                                  k => 1, id => 'id')
        FROM unnest(ARRAY['train', 'shown']) source;
    END $$;
}

teardown { DROP TABLE train, queries CASCADE; }

session reader
step partitioned { SELECT cknn_predict_label('on_train', 0) AS label; }
step through_view { SELECT cknn_predict_label('on_shown', 0) AS label; }
step batch { SELECT label FROM cknn_classify_batch('on_train', 'queries'); }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN PERFORM 1; END'; }
step insert { INSERT INTO queries VALUES (2, 9); }
step rollback { ROLLBACK; }

session writer
setup { BEGIN; }
step reload_partition { TRUNCATE train_near; INSERT INTO train VALUES (1, 1, 'a'); }
step reload_queries { TRUNCATE queries; INSERT INTO queries VALUES (1, 0); }
step commit { COMMIT; }

permutation reload_partition partitioned commit partitioned
permutation reload_partition through_view commit through_view
permutation reload_queries batch commit batch

# A row of the reader's own does not show that the others are visible.
permutation snapshot reload_queries commit insert batch rollback
