# An index scan keeps to its snapshot while others write.  Row i is at i, and queries are at 0.

setup
{
    CREATE TABLE points (id int, x cvector(1)) WITH (autovacuum_enabled = off);
    INSERT INTO points SELECT i, ARRAY[i] FROM generate_series(1, 8) i;
    CREATE INDEX points_x ON points USING cknn (x) WITH (clusters = 2);
}

teardown { DROP TABLE points; }

session reader
setup { SET enable_seqscan = off; }
step declare { BEGIN; DECLARE nearest CURSOR FOR SELECT id FROM points ORDER BY x <-> '[0]'; }
step fetch_one { FETCH nearest; }
step fetch_rest { FETCH ALL nearest; }
step serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step read { SELECT array(SELECT id FROM points ORDER BY x <-> '[0]' LIMIT 3); }
step write { INSERT INTO points VALUES (-1, '[0.25]'); }
step commit { COMMIT; }

session writer
setup { SET enable_seqscan = off; }
step delete_even { DELETE FROM points WHERE id % 2 = 0; }
step delete_rest { DELETE FROM points; }
step vacuum { VACUUM points; }
step insert { INSERT INTO points VALUES (0, '[0.5]'), (9, '[2.5]'), (10, '[7.5]'); }
step truncate { TRUNCATE points; }
step check { SELECT cknn_check_index('points_x'); }
step other_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step other_read { SELECT array(SELECT id FROM points ORDER BY x <-> '[0]' LIMIT 3); }
step other_commit { COMMIT; }

# New rows take the places of dead ones that the cursor has entries for: it gives 1, 3, 5, 7.
permutation delete_even declare fetch_one vacuum insert delete_rest fetch_rest commit check

# The reader has cached an index with no clusters when the writer gives it one.
permutation truncate read insert write read check

# Each would have found the other's row, so one of them must fail.
permutation serializable other_serializable read other_read write insert commit other_commit
