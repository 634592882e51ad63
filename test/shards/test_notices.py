"""A search that cannot run on the shards is still right, and says what is missing."""

import pytest

from sharded import COLUMNS

FETCHES = 'model "model" fetches its rows from server "shard{}" instead of searching there'
STATEMENTS = [
    "SELECT p.* FROM queries, cknn_neighbors({model}, x) p",
    "SELECT * FROM cknn_neighbors_batch({model}, 'queries')",
]


def check_notice(db, hint, message=FETCHES.format(0)):
    """Each statement gives it once."""
    for statement in STATEMENTS:
        db.same(statement)
    assert db.notices == [message] * len(STATEMENTS)
    assert all(hint in given for given in db.hints), db.hints


def test_server_does_not_list_cknn(db):
    db.load()
    db.create_models()
    db.run("ALTER SERVER shard1 OPTIONS (DROP extensions)")
    check_notice(db, 'Add cknn to the option "extensions" of server "shard1".', FETCHES.format(1))


def test_server_does_not_list_the_extension_of_a_column(db):
    db.everywhere("CREATE EXTENSION citext")
    db.load(columns=COLUMNS.replace("name text", "name citext"))
    db.create_models(id="name")
    check_notice(db, 'Add citext to the option "extensions" of server "shard0".')


@pytest.mark.parametrize("kind", ["TYPE grade AS ENUM ('2', '0', '1')", "DOMAIN grade AS int"])
def test_type_of_the_users_own(db, kind):
    db.everywhere(f"CREATE {kind}")
    db.load(columns=COLUMNS.replace("y int", "y grade"))
    db.create_models()
    check_notice(db, 'cannot send type grade to a shard. Give column "y" a built-in type.')


def test_partitioned_by_range(db):
    db.load({"shard0": "FROM (0) TO (1)", "shard1": "FROM (1) TO (2)"}, by="RANGE (part)")
    db.create_models()
    check_notice(db, "Partition the source by LIST")


def test_view_over_the_shards(db):
    db.load()
    db.run("CREATE VIEW viewed AS TABLE train")
    db.create_models("viewed")
    check_notice(db, "Create the model on the partitioned table")


def test_filter_that_the_shards_do_not_know(db):
    db.load()
    db.run(
        "CREATE FUNCTION odd(n int) RETURNS bool IMMUTABLE LANGUAGE plpgsql"
        " AS 'BEGIN RETURN n & 1; END'"
    )
    db.create_models(filter="odd(id)")
    check_notice(db, "only immutable functions that the shards know")


def test_security_barrier_is_no_obstacle(db):
    db.load()
    db.create_models()
    db.run("ALTER VIEW model SET (security_barrier)")
    assert {db.same(statement) for statement in STATEMENTS} == {"shards"}
    assert db.notices == []


@pytest.mark.parametrize(
    "cause", ["ALTER SERVER shard0 OPTIONS (DROP async_capable)", "SET enable_async_append = off"]
)
def test_shards_take_turns(db, cause):
    db.load()
    db.create_models()
    db.run(cause)
    check_notice(
        db,
        'Set the option "async_capable" of server "shard0", and keep enable_async_append on.',
        'model "model" searches its shards one at a time',
    )


def test_each_model_gets_one_notice(db):
    db.load()
    db.create_model("first", source="train", id="id")
    db.create_model("second", source="train", id="id")
    db.run("ALTER SERVER shard0 OPTIONS (DROP async_capable)")
    db.notices.clear()

    db.run("SELECT cknn_predict_label('first', x) = cknn_predict_label('second', x) FROM queries")

    assert db.notices == [
        f'model "{name}" searches its shards one at a time' for name in ("first", "second")
    ]


def test_another_wrapper(db, shards):
    db.load()
    path = shards[0].folder / "rows"
    db.run(f"COPY whole TO '{path}'")
    db.run("CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw")
    db.run(f"CREATE FOREIGN TABLE filed ({COLUMNS}) SERVER files OPTIONS (filename '{path}')")
    db.create_models("filed")
    check_notice(db, "Only postgres_fdw", FETCHES.replace("shard{}", "files"))
