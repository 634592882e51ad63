"""A model over a Citus table gives one server's answers, and searches on the workers."""

import re

import psycopg
import pytest

from cluster import LOOPBACK
from database import Database
from sharded import DIMS
from test_answers import OPTIONS, calls
from test_guides import follow, read_guide

MANY_ROWS = 20_000


def check_on_workers(db, statements):
    with db.remote_sql() as selects:
        assert {db.same(statement) for statement in statements} == {"shards"}
    assert any("cknn_offer_row" in select for select in selects)
    return selects


def test_each_shard_runs_the_aggregate_once_for_a_batch(db):
    db.load()
    db.create_models()
    selects = check_on_workers(db, calls()[-1:])
    assert len(selects) == 4
    assert all(re.match(r"SELECT worker_\w*partial_agg\(", select) for select in selects)
    assert db.stats().rows_scanned == db.value("SELECT count(y) FROM whole")


MORE_OPTIONS = {
    "plain": {},
    "projection": {"features": "wide", "dims": 5},
    "candidates": {"dims": 3, "candidates": 20},
    "pca": {"features": "wide", "dims": 5, "method": "pca"},
    "regression": {"task": "regression", "target": "z"},
}


@pytest.mark.parametrize("options", [*OPTIONS.values(), *MORE_OPTIONS.values()], ids=str)
def test_options(db, options):
    db.load()
    db.create_models(**options)
    check_on_workers(db, calls(features=options.get("features", "x")))


@pytest.mark.parametrize(
    "settings",
    [
        '{"match": "z > query.z AND part = query.part"}',
        '{"groups": "tenant", "row_weights": "z"}',
        '{"features": "x, name, z", "missing": "mean", "categorical": "name"}',
    ],
)
def test_altering(db, settings):
    db.load()
    db.create_models()
    for model in ("model", "reference"):
        db.run("SELECT cknn_alter_model(%s, %s)", model, settings)
    check_on_workers(db, calls("cknn_classify", "queries") + [
        "SELECT * FROM cknn_neighbors_batch({model})"
    ])


def test_a_scope_on_the_distribution_column_goes_to_one_shard(db):
    db.load()
    db.create_models(scope_by="tenant")
    assert len(check_on_workers(db, calls(scope="tenant::text")[:1])) == 1
    check_on_workers(db, calls(scope="tenant::text"))


def test_a_reference_table(db):
    db.load(by=None)
    db.create_models()
    assert {db.same(statement) for statement in calls()} == {"shards"}


@pytest.mark.parametrize("by", ["id", None])
def test_distributed_queries(db, by):
    db.load()
    db.create_models()
    db.run("ALTER TABLE queries ADD PRIMARY KEY (id)")
    expected = db.neighbors("reference")
    db.distribute("queries", by)
    assert db.neighbors() == db.neighbors("reference") == expected


@pytest.mark.parametrize("public", [False, True])
def test_a_table_that_is_distributed_later(db, public):
    db.load()
    db.run("CREATE TABLE later AS TABLE whole")
    db.create_models(source="later", dims=8, method="pca")
    db.call("cknn_materialize", "model", public=public)
    assert db.same(calls()[0]) == "scan"
    if not public:
        db.call("create_reference_table", "model_fit")
    db.distribute("later", "id")
    assert db.same(calls()[0]) == "shards"
    db.run("INSERT INTO later SELECT -id - 1, name, part, tenant, x, wide, y, z FROM queries")
    db.run("INSERT INTO whole SELECT -id - 1, name, part, tenant, x, wide, y, z FROM queries")
    for model in ("model", "reference"):
        db.alter_model(model, k=3)
    assert db.same(calls()[-1]) == "shards"


def test_a_model_that_citus_has_copied_is_altered_there_too(db):
    db.load()
    db.create_models()
    db.call("alter_distributed_table", "train", shard_count=3, cascade_to_colocated=False)
    db.alter_model(target="part")
    db.run("ALTER TABLE train DROP y")
    db.alter_model("reference", target="part")
    check_on_workers(db, calls())


def test_a_model_by_ctid_is_refused_once_its_table_is_distributed(db):
    db.load()
    db.create_model(source="whole")
    db.distribute("whole", "id")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="by ctid"):
        db.neighbors()


@pytest.mark.parametrize("by", ["id", None])
def test_output_settings_change_no_value(db, by):
    db.load(by=by)
    for table in ("train", "whole", "queries"):
        db.run(f"ALTER TABLE {table} ADD day date")
        db.run(f"UPDATE {table} SET day = date '2020-01-01' + mod(id, 12)")
    db.run("SET datestyle = 'SQL, DMY'; SET extra_float_digits = -12")
    db.create_models(features="wide", dims=4, method="pca", scope_by="day", candidates=9)
    for model in ("model", "reference"):
        db.alter_model(model, match="z >= query.z", scale=[1 / 3] * DIMS)
    db.call("cknn_materialize", "model", public=True)
    for statement in calls(features="queries", scope="day::text"):
        assert db.same(statement.replace("p.*", "p.id, float8send(distance)")) == "shards"


def test_rows_need_an_id_other_than_their_ctid(db):
    db.load()
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="has no primary key"):
        db.create_model()
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="id must be unique"):
        db.create_model(id="part")


@pytest.mark.parametrize("materialized", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine", "filter": "part = 1"},
        {"features": "wide", "dims": 4},
        {"features": "wide", "dims": 8, "method": "pca"},
    ],
    ids=str,
)
def test_a_lone_query_uses_each_shards_index(db, options, materialized):
    db.load(MANY_ROWS, by="id")
    db.create_models(**options)
    if materialized:
        db.call("cknn_materialize", "model", public=True)
    db.run(db.value("SELECT index_definition FROM cknn_models WHERE name = 'model'"))
    db.run("ANALYZE train")
    check_on_workers(db, calls(features=options.get("features", "x"))[:2])
    assert db.stats().rows_scanned < MANY_ROWS / 20


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM cknn_evaluate({model})",
        "SELECT * FROM cknn_evaluate({model}, 'queries')",
        "SELECT * FROM cknn_tune({model})",
        "SELECT * FROM cknn_diagnose({model})",
        "SELECT i.* FROM cknn_evaluate({model}), cknn_importance({model}) i",
        "SELECT p.* FROM cknn_predict_batch(cknn_calibrate({model}), 'queries') p",
    ],
)
def test_assessing(db, statement):
    db.load()
    db.create_models(features="wide", dims=6)
    db.same(statement)


@pytest.mark.parametrize("task, target", [("classification", "y"), ("regression", "z")])
def test_training(db, task, target):
    db.load(1000)
    for model, source in ("model", "train"), ("reference", "whole"):
        db.run(
            """SELECT cknn_train(%s, %s, %s, 'wide', %s, '{"id": "id"}')""",
            model, task, source, target,
        )
    check_on_workers(db, ["SELECT * FROM cknn_predict_batch({model}, 'queries')"])
    db.call("cknn_materialize", "model")
    check_on_workers(db, ["SELECT * FROM cknn_predict_batch({model}, 'queries')"])


def test_workers_read_a_fit_from_their_own_copies(db):
    db.load(MANY_ROWS, by="id")
    options = {"features": "wide", "dims": 8, "method": "pca"}
    with db.connection.transaction():
        db.create_models(**options)
        db.same(calls(features="wide")[0])
        db.call("cknn_materialize", "model")
    db.run("ANALYZE train; GRANT SELECT ON train, whole, queries, model, reference TO reader")

    for dims in 8, 6:
        for model in "model", "reference":
            db.alter_model(model, dims=dims)
        for table in "train", "whole":
            db.run(f"INSERT INTO {table}"
                   f" SELECT -id - {dims}000, name, part, tenant, x, wide, y, z FROM queries")
        packed = db.fit()[1][-60:-10].hex()
        db.run("SET ROLE reader")
        with db.logged(packed) as sent:
            selects = check_on_workers(db, calls(features="wide")[:2])
        assert db.stats().rows_scanned < MANY_ROWS / 20
        assert not sent and all(
            "cknn_fit_input" in select for select in selects if "offer" in select
        )
        db.run("RESET ROLE")

    db.call("cknn_drop_model", "model")
    assert db.column("SELECT result FROM run_command_on_workers($$SELECT count(*) FROM pg_class"
                     " WHERE relname ~ '^model'$$)") == ["0", "0"]


def test_a_new_worker_gets_the_fit(db, nodes):
    db.load(MANY_ROWS, by="id")
    db.create_models(features="wide", dims=8, method="pca")
    db.call("cknn_materialize", "model")
    node = (LOOPBACK, nodes[2].port)
    db.run("SELECT citus_drain_node(%s, %s, 'block_writes')", *node)
    db.run("CALL citus_cleanup_orphaned_resources()")
    db.call("citus_remove_node", *node)
    with Database(server=nodes[2]) as worker:
        worker.run("SET citus.enable_ddl_propagation = off; DROP SCHEMA trial CASCADE")

    db.call("citus_add_node", *node)
    db.run("SELECT citus_set_node_property(%s, %s, 'shouldhaveshards', true)", *node)
    db.run("SELECT rebalance_table_shards(shard_transfer_mode => 'block_writes')")
    db.run("ANALYZE train")

    check_on_workers(db, calls(features="wide")[:2])
    assert db.stats().rows_scanned < MANY_ROWS / 20


@pytest.mark.parametrize("by, scope_by", [("tenant", None), ("tenant", "tenant"), (None, None)])
def test_the_view_needs_a_grant(db, by, scope_by):
    """Citus has another planner for a query on one shard."""
    db.load(by=by)
    db.create_models(scope_by=scope_by)
    db.run("GRANT SELECT ON train TO reader")
    db.run("SET ROLE reader")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="view model"):
        db.call("cknn_neighbors", "model", [0] * DIMS, scope=scope_by and "1")


def test_row_security(db):
    db.load()
    db.create_models()
    db.run("GRANT SELECT ON train, model, reference, whole, queries TO reader")
    for table in ("train", "whole"):
        db.run(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
        db.run(f"CREATE POLICY half ON {table} USING (part = 1)")
    db.run("SET ROLE reader")
    check_on_workers(db, calls())
    assert db.stats().rows_scanned == db.value("SELECT count(y) FROM whole")


def test_a_worker_that_is_down_is_an_error(db):
    db.load()
    db.create_models()
    db.shards[0].stop()
    try:
        for statement in calls():
            with pytest.raises(psycopg.OperationalError, match="connection to the remote node"):
                db.rows(statement.format(model="'model'"))
    finally:
        db.shards[0].start()
    check_on_workers(db, calls())


def test_guide(db, nodes, monkeypatch):
    monkeypatch.setenv("PGHOST", str(nodes[0].folder))
    monkeypatch.setenv("PGPORT", str(nodes[0].port))
    monkeypatch.setenv("PGOPTIONS", "-c search_path=trial,public")
    follow(read_guide("shards").partition("## postgres_fdw")[0])
    assert db.value("SELECT count(*) FROM sensors") == 100
