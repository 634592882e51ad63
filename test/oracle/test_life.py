"""A trained model's life: its index, retraining, swapping, and a rebuilt source."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.types.json import Jsonb

from database import Database
from trained import create

COLUMNS = "sin(i) AS a, cos(7 * i) AS b, 'kind ' || i % 3 AS kind, (sin(i) > 0)::int AS y"
QUICK = {"scale": "standard", "dims": None, "k": 5, "weights": "distance"}
ANSWERS = "SELECT p.* FROM train t, cknn_predict(%s, t) p WHERE id < 30 ORDER BY id"
OBJECTS = """SELECT relname FROM pg_class WHERE relnamespace = 'scratch'::regnamespace
             AND relname !~ '_pkey' ORDER BY 1"""


def train(db, name="model", features="*", **options):
    report = db.call("cknn_train", name, "classification", "train", features, "y",
                     Jsonb(QUICK | options))
    return dict(report)


def listing(db, name="model"):
    return db.row("SELECT *, fit::text AS fit_name FROM cknn_models WHERE model = %s::regclass",
                  name)


def test_retraining_keeps_the_index_and_leaves_nothing(db):
    create(db, COLUMNS, 300)
    train(db, index=True)
    assert listing(db).indexed
    train(db, features="a, kind", replace=True)
    assert listing(db).indexed
    assert db.column(OBJECTS) == ["model", "model_cknn", "model_fit", "train"]
    db.run("ALTER TABLE train DROP b")


@pytest.mark.parametrize("index", [False, True])
def test_only_a_model_without_an_index_is_advised_to_get_one(db, index):
    create(db, COLUMNS, 100)
    train(db, dims=2, method="pca", index=index)
    advice = 'model "model" computes every row\'s search vector in each statement'
    assert (advice in db.notices) == (not index)


def test_retraining_names_the_columns_that_a_star_gains(db):
    create(db, COLUMNS + ", NULL::int AS guess", 300)
    train(db)
    assert "warning" not in train(db, replace=True)
    db.run("UPDATE train SET guess = id % 2")
    assert train(db, replace=True)["warning"] == 'model "model" has new features'


def test_an_index_that_cannot_be(db):
    create(db, COLUMNS, 100)
    train(db, index=True, metric="manhattan")
    assert 'model "model" cannot have an index' in db.notices
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="true or false"):
        train(db, "other", index="yes")


def test_a_failed_index_build_keeps_the_old_model(db):
    """The row has no target, so only the index reads it."""
    create(db, "ARRAY[sin(i), cos(i)] AS x, " + COLUMNS, 200)
    train(db, features="a, b", index=True)
    before = db.rows(ANSWERS, "model"), db.fit()
    db.run("INSERT INTO train (id, x) VALUES (999, '{1}')")
    with pytest.raises(psycopg.DataError):
        train(db, features="x", replace=True)
    assert (db.rows(ANSWERS, "model"), db.fit()) == before and listing(db).indexed


def test_the_previous_score(db):
    """The same seed holds out the same rows, and b says nothing of y."""
    create(db, COLUMNS, 800)
    first = train(db)
    second = train(db, features="b", replace=True)
    assert "previous score" not in first and second["previous score"] == first["score"]
    assert 'model "model" scores worse than it did' in db.notices
    db.run("ALTER TABLE train ADD z int; UPDATE train SET z = y")
    other = db.call("cknn_train", "model", "classification", "train", "a", "z",
                    Jsonb(QUICK | {"replace": True}))
    assert dict(other)["previous score"] is None


@pytest.mark.parametrize("index", [False, True])
def test_a_migration_declares_a_model(db, index):
    db.run("""CREATE TABLE train (id int PRIMARY KEY, a float8, b float8, kind text, y int,
                                  tags text[], at timestamptz, code uuid)""")
    assert train(db, index=index)["rows"] == train(db, index=index, replace=True)["rows"] == "0"
    assert 'model "model" is not trained, since its source has no rows' in db.notices
    db.run(f"INSERT INTO train SELECT i, {COLUMNS} FROM generate_series(1, 200) i")
    assert not any("incomplete" in notice for notice in db.notices)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="had no rows"):
        db.rows(ANSWERS, "model")

    train(db, replace=True)
    train(db, "fresh")
    assert db.rows(ANSWERS, "model") == db.rows(ANSWERS, "fresh")
    assert listing(db).indexed == index
    db.run("TRUNCATE train")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        train(db, replace=True)


@pytest.mark.parametrize("challenger", ["challenger", "staging.model"])
def test_a_swap_and_back(db, challenger):
    create(db, COLUMNS, 300)
    db.run("CREATE SCHEMA staging")
    try:
        train(db, index=True)
        train(db, challenger, "a", k=3, index=True)
        db.run("GRANT SELECT ON model TO pg_monitor; CREATE VIEW labels AS SELECT id FROM model")
        old, new = db.rows(ANSWERS, "model"), db.rows(ANSWERS, challenger)
        assert old != new

        for live, other in (new, old), (old, new), (new, old):
            db.call("cknn_swap_models", "model", challenger)
            assert (db.rows(ANSWERS, "model"), db.rows(ANSWERS, challenger)) == (live, other)
            assert listing(db).indexed and listing(db).fit_name == "model_fit"
        db.call("cknn_drop_model", challenger)
    finally:
        db.run("DROP SCHEMA staging CASCADE")
    assert db.rows(ANSWERS, "model") == new and listing(db).indexed
    assert db.value("SELECT has_table_privilege('pg_monitor', 'model', 'SELECT')")
    assert [name.rstrip("1") for name in db.column(OBJECTS)] == [
        "labels", "model", "model_cknn", "model_fit", "train"]


def test_swaps_that_are_refused(db):
    create(db, COLUMNS, 50)
    db.create_model(features="a")
    db.create_model("values", "regression", features="a")
    db.create_model("foreign", features="b")
    db.run('ALTER VIEW "foreign" OWNER TO pg_monitor')
    for other, detail in ("model", "same"), ('"values"', "regresses"), ('"foreign"', "owners"):
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match=detail):
            db.call("cknn_swap_models", "model", other)


def test_a_challenger_blocks_no_write(db):
    create(db, COLUMNS, 300)
    train(db, index=True)
    with Database(db.name) as writer, db.connection.transaction():
        train(db, "challenger", "a")
        db.call("cknn_evaluate", "challenger")
        writer.run("SET lock_timeout = '1s'; UPDATE train SET a = -a WHERE id = 1")
    db.run(listing(db, "challenger").index_definition.replace("INDEX", "INDEX CONCURRENTLY", 1))
    db.call("cknn_swap_models", "model", "challenger")
    assert listing(db).indexed and listing(db).features == "a"


@pytest.mark.slow
def test_clients_go_on_through_a_retraining_and_swaps(db):
    """Clients look for deadlocks soon, and half of them write before they predict."""
    create(db, COLUMNS, 600)
    ask = """SELECT n_neighbors, nearest_distance > 0
             FROM cknn_predict('model', '{"a": 0.3, "b": 0.2, "kind": "kind 1"}')"""
    train(db, index=True)
    is_over = threading.Event()

    def client(number):
        answers = set()
        with Database(db.name) as own:
            own.run("SET deadlock_timeout = '5ms'")
            while not is_over.wait(0.005):
                with own.connection.transaction():
                    steps = [
                        lambda: answers.add(own.row(ask)),
                        lambda: own.run("UPDATE train SET b = -b WHERE id = %s", number + 1),
                    ]
                    for step in steps[::1 if number % 2 else -1]:
                        step()
        return answers

    with ThreadPoolExecutor(16) as pool:
        clients = [pool.submit(client, number) for number in range(16)]
        try:
            train(db, k=7, seed=1, features="a, b", replace=True)
            train(db, "challenger", k=9, index=True)
            for _ in range(2):
                db.call("cknn_swap_models", "model", "challenger")
                db.run("SELECT pg_sleep(0.2)")
        finally:
            is_over.set()
    assert {(7, True), (9, True)} <= set().union(*(each.result() for each in clients)) <= {
        (5, True), (7, True), (9, True)}


def test_a_rebuilt_source_keeps_the_fit(db):
    create(db, COLUMNS, 300)
    train(db, index=True, filter="id <> 40")
    before, score = db.rows(ANSWERS, "model"), listing(db).score
    db.run("""CREATE TABLE rebuilt AS SELECT y, kind, b, a, id FROM train;
              ALTER TABLE train RENAME TO backup; ALTER TABLE rebuilt RENAME TO train""")
    db.alter_model(source="train", refit=False)
    db.run("DROP TABLE backup")
    assert db.rows(ANSWERS, "model") == before
    assert listing(db).indexed and listing(db).score == score

    db.run("CREATE TABLE retyped AS SELECT y, kind, b::text, a, id FROM train")
    with pytest.raises(psycopg.errors.DatatypeMismatch, match="was fitted to double precision"):
        db.alter_model(source="retyped", refit=False)
    db.run("CREATE TABLE twice AS TABLE train UNION ALL TABLE train")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="must be unique"):
        db.alter_model(source="twice", refit=False)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="only together with source"):
        db.alter_model(k=3, refit=False)


@pytest.mark.parametrize("kind", ["cvector({})", "cvector", "real[]"])
@pytest.mark.parametrize("missing", ["skip", "mean"])
def test_a_fit_does_not_move_to_vectors_of_another_length(db, kind, missing):
    for table, length in ("train", 3), ("same", 3), ("longer", 4):
        db.run(f"""CREATE TABLE {table} AS
                   SELECT id, array_fill(id, '{{{length}}}')::{kind.format(length)} AS x,
                          id / 50 AS y
                   FROM generate_series(1, 99) id""")
    db.create_model(scale="standard", id="id")
    db.alter_model(missing=missing)
    with pytest.raises(psycopg.errors.DatatypeMismatch, match="4 dimensions, .* fitted to 3"):
        db.alter_model(source="longer", refit=False)
    db.alter_model(source="same", refit=False)
    assert db.call("cknn_predict_label", "model", "[90, 90, 90]")[0][0] == "1"


@pytest.mark.parametrize("missing", ["skip", "mean"])
def test_a_fit_does_not_move_to_columns_that_trade_lengths(db, missing):
    db.run("""CREATE TABLE train AS SELECT id, ARRAY[id] AS u, ARRAY[id, -id] AS v, id / 50 AS y
              FROM generate_series(1, 99) id;
              CREATE TABLE traded AS SELECT id, v AS u, u AS v, y FROM train""")
    db.create_model(features="u, v", scale="standard", id="id")
    db.alter_model(missing=missing)
    with pytest.raises(psycopg.errors.DatatypeMismatch, match="2 dimensions, .* fitted to 1"):
        db.alter_model(source="traded", refit=False)


def test_a_declaration_checks_its_options(db):
    db.run("CREATE TABLE train (id int PRIMARY KEY, a float8, y int)")
    for options, message in ({"k": 0}, "k must be between"), ({"objective": "r2"}, "not apply"):
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=message):
            train(db, **options)


def test_only_training_makes_a_declared_model_answer(db):
    db.run("CREATE TABLE train (id int PRIMARY KEY, a float8, y int)")
    train(db)
    db.run("INSERT INTO train VALUES (1, 1, 1)")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="had no rows"):
        db.alter_model(k=3)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="until it is trained"):
        db.run("TABLE model")


def test_a_swap_names_tables_as_training_does(db):
    """A type takes a table's name too, and a long name is cut to leave room."""
    create(db, COLUMNS, 100)
    db.run("CREATE TYPE model_fit AS ENUM ()")
    names = "model", "m" * 60
    for name in names:
        train(db, name, "a")
    db.call("cknn_swap_models", *names)
    assert [listing(db, name).fit_name for name in names] == ["model_fit2", "m" * 40 + "_fit"]


def test_a_swap_leaves_a_fits_grants_with_its_name(db):
    create(db, COLUMNS, 100)
    train(db)
    train(db, "challenger", "a")
    db.run("""GRANT SELECT ON model_fit TO pg_monitor WITH GRANT OPTION;
              GRANT SELECT (digest) ON challenger_fit TO PUBLIC""")
    grants = """SELECT relname, relacl::text ~ 'pg_monitor=r\\*', attacl::text
                FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum = 1
                WHERE c.oid = %s::regclass"""
    before = db.row(grants, "challenger_fit").attacl
    db.call("cknn_swap_models", "model", "challenger")
    assert db.row(grants, "model_fit") == ("model_fit", True, None)
    assert db.row(grants, "challenger_fit") == ("challenger_fit", False, before)
