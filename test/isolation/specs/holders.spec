# The function that holds a model's numbers goes with its last user, whoever else is at work.

setup
{
    SET client_min_messages = warning;
    CREATE TABLE train (id int PRIMARY KEY, x real[], y int);
    CREATE FUNCTION model(name text) RETURNS regclass LANGUAGE sql AS $$
        SELECT cknn_create_model(name, 'regression', 'train', 'x', 'y',
                                 scale => array_fill(2, ARRAY[40])::text)
    $$;
    CREATE PROCEDURE add_index() LANGUAGE plpgsql AS $$ BEGIN
        EXECUTE (SELECT replace(index_definition, 'INDEX', 'INDEX nearest') FROM cknn_models);
    END $$;
    INSERT INTO train VALUES (1, array_fill(0, ARRAY[40]), 1);
}

teardown
{
    DROP TABLE train CASCADE;
    DROP ROUTINE model, add_index;
}

session one
setup { SET client_min_messages = warning; }
step begin { BEGIN; }
step create_a { SELECT model('a'); }
step add_index { CALL add_index(); }
step drop_index { DROP INDEX nearest; }
step commit { COMMIT; }

session two
setup { SET client_min_messages = warning; }
step create_b { SELECT model('b'); }
step drop_a { DROP VIEW a; }
step count { SELECT count(*) FROM pg_proc WHERE starts_with(proname, 'cknn_numbers_'); }

# Models with equal numbers do not wait for each other.
permutation begin create_a create_b commit count

# Each drops one of the last two users.
permutation create_a add_index begin drop_index drop_a commit count

# An index that is not yet committed is a user.  Some servers make the DROP wait for it.
permutation create_a begin add_index drop_a(*) commit count
