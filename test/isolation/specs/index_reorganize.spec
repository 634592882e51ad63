# VACUUM reorganizes an index while others read and write.  Row i is at i, and queries are at 0.
#
# The index's expression makes VACUUM wait at any row whose id is locked.  A row that is
# inserted while one pass waits is copied by the next, and the third pass is the last.

setup
{
    CREATE FUNCTION gate(id int, x cvector) RETURNS cvector IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_advisory_xact_lock_shared(id) WHERE current_query() LIKE 'VACUUM%' AND id < 11;
        RETURN x;
    END $$;
    CREATE TABLE points (id int, x cvector(1)) WITH (autovacuum_enabled = off);
    CREATE INDEX points_x ON points USING cknn (gate(id, x)) WITH (clusters = 4);
    INSERT INTO points SELECT i, ARRAY[i] FROM generate_series(10, 309) i;
    CREATE VIEW nearest AS SELECT id FROM points ORDER BY gate(id, x) <-> '[0]';
}

teardown { DROP TABLE points CASCADE; DROP FUNCTION gate; }

session keeper
step close { DO $$ BEGIN PERFORM pg_advisory_lock(id) FROM unnest(ARRAY[10, 1, 2]) id; END $$; }
step pass_one { DO $$ BEGIN PERFORM pg_advisory_unlock(10); END $$; }
step pass_two { DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }
step open { DO $$ BEGIN PERFORM pg_advisory_unlock_all(); END $$; }
step cancel
{
    DO $$ BEGIN
        PERFORM pg_cancel_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted;
    END $$;
}

session cleaner
setup { SET client_min_messages = debug1; }
step vacuum {VACUUM points;}

session writer
step insert_1 { INSERT INTO points VALUES (1, '[1]'); }
step insert_2 { INSERT INTO points VALUES (2, '[2]'); }
step insert_3 { INSERT INTO points VALUES (3, '[3]'); }
step insert_far { INSERT INTO points SELECT i, ARRAY[i] FROM generate_series(1000, 1299) i; }
step delete { DELETE FROM points WHERE id = 11; }
step begin { BEGIN; }
step commit { COMMIT; }

session reader
setup { SET enable_sort = off; }
step read { SELECT ids[:5], cardinality(ids) FROM (SELECT array(TABLE nearest)) s (ids); }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; DECLARE near CURSOR FOR TABLE nearest; }
step fetch_two { FETCH 2 near; }
step fetch_last { MOVE 295 near; FETCH ALL near; }
step end { COMMIT; }
step check { DO $$ BEGIN PERFORM cknn_check_index('points_x'); END $$; }

# Only an insert during the last pass waits, and no read does.  No row is lost.
permutation close vacuum insert_1 read pass_one insert_2 read pass_two insert_3 read check open
    read check

# A cancel in the last pass lets the insert go on, and the next VACUUM starts again.
permutation close vacuum insert_1 pass_one insert_2 pass_two insert_3(vacuum)
    cancel(*, insert_3) open read check vacuum read check

# VACUUM does not wait for a transaction that has inserted, and keeps its row.
permutation begin insert_1 vacuum insert_2 commit read check

# A cursor and its snapshot outlive two generations, and still have the deleted row.
permutation snapshot fetch_two delete insert_1 vacuum insert_far vacuum fetch_last read end read
    check
