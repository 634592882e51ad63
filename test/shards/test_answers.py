"""Shards give one server's answers, and keep their vectors."""

import re

import psycopg
import pytest

from sharded import COLUMNS, DIMS, ROWS, TWO_SHARDS

SEARCH = re.compile(r"SELECT public\.cknn_search\(\$1::bytea, ")


def calls(function="cknn_neighbors", features="x", scope="NULL"):
    """A single call, one for each row, and a batch"""
    return [
        f"SELECT p.* FROM queries, {function}({{model}}, {features}, scope => {scope}) p"
        " WHERE queries.id = 1",
        f"SELECT p.* FROM queries, {function}({{model}}, {features}, scope => {scope}) p",
        f"SELECT * FROM {function}_batch({{model}}, 'queries')",
    ]


def check_pushed_down(db, statements):
    with db.remote_sql() as selects:
        assert {db.same(statement) for statement in statements} == {"shards"}
    assert selects and all(SEARCH.match(select) for select in selects)
    assert db.notices == []


def test_each_shard_runs_the_aggregate_once_for_a_batch(db):
    db.load()
    db.create_models()

    with db.remote_sql() as selects:
        db.neighbors()

    assert len(selects) == 2
    for select in selects:
        assert re.fullmatch(SEARCH.pattern + r"x\S*, id, y\), part FROM .* GROUP BY 2", select)
    assert db.stats().rows_scanned == db.value("SELECT count(y) FROM whole")


def test_ties_span_the_shards(db):
    db.load()
    db.create_models()

    assert db.value(
        "SELECT count(*) FROM (SELECT FROM cknn_neighbors_batch('model', 'queries') p"
        " JOIN whole w ON w.id = p.id::int GROUP BY query_id, distance"
        " HAVING count(DISTINCT part) = 2) tied"
    )
    check_pushed_down(db, calls() + calls("cknn_classify"))


OPTIONS = {
    "k past the rows": {"k": ROWS + 1},
    "cosine": {"metric": "cosine", "weights": "distance"},
    "minkowski": {"metric": "minkowski(3)", "max_distance": 1.3},
    "filter": {"filter": "tenant <> 2 AND name LIKE 'a%'", "class_weights": "balanced"},
    "text id": {"id": "name"},
    "composite id": {"id": "tenant, name"},
    "id with the partition key": {"id": "part, id"},
    "text label": {"target": "name"},
}


@pytest.mark.parametrize("case", OPTIONS)
def test_options(db, case):
    db.load()
    db.create_models(**OPTIONS[case])
    check_pushed_down(db, calls())


def test_mixed_collations(db):
    columns = COLUMNS.replace("name text", 'name text COLLATE "POSIX"')
    db.load(columns=columns.replace("y int", 'y text COLLATE "C"'))
    db.create_models(id="name")
    check_pushed_down(db, calls())


def test_regression_over_several_columns(db):
    db.load()
    db.create_models(task="regression", features="tenant, x", target="z", weights="distance")
    check_pushed_down(db, calls("cknn_regress", "queries"))


TRANSFORMS = {
    "gaussian": {"dims": 4},
    "correlation": {"dims": 4, "method": "sparse", "metric": "correlation"},
    "scale": {"scale": "standard"},
    "pca": {"dims": 4, "method": "pca", "scale": "standard"},
}


@pytest.mark.parametrize("case", TRANSFORMS)
def test_transforms(db, case):
    db.load()
    db.create_models(features="wide", **TRANSFORMS[case])
    check_pushed_down(db, calls(features="wide"))

    db.materialize()
    check_pushed_down(db, calls(features="wide"))
    with db.remote_sql() as selects:
        db.neighbors()
    assert all("::bytea, stored" in select for select in selects)


@pytest.mark.parametrize("scope", ["tenant", "part"])
def test_scopes(db, scope):
    db.load()
    db.create_models(scope_by=scope)
    check_pushed_down(db, calls(scope=scope))


def test_scope_by_the_partition_key_asks_one_shard(db):
    db.load()
    db.create_models(scope_by="part")

    with db.remote_sql() as selects:
        db.call("cknn_classify", "model", [0] * DIMS, scope=1)
    assert len(selects) == 1


def test_calls_for_other_scopes_do_not_lead_to_fetching(db):
    db.load({**TWO_SHARDS, "local": "IN (2)"}, parts=3)
    db.create_models(scope_by="part")

    with db.remote_sql() as selects:
        db.same(calls(scope="id % 4")[1])
    assert selects and all(SEARCH.match(select) for select in selects)


@pytest.mark.parametrize("id", ["id", "name", "tenant, name"])
def test_only_the_candidates_are_fetched(db, id):
    db.load()
    db.create_models(dims=4, candidates=10, id=id)
    for statement in calls():
        assert db.same(statement) == "shards"

    with db.remote_sql() as selects:
        db.rows(calls()[0].format(model="'model'"))
    fetches = [select for select in selects if not SEARCH.match(select)]
    assert len(fetches) == 2
    assert len(db.rows(fetches[0].replace("public.train", "whole"))) == 10


@pytest.mark.parametrize(
    "layout, parts",
    [
        ({**TWO_SHARDS, "local": "IN (2)"}, 3),
        ({"shard0": "IN (0, 2, 4)", "shard1": "IN (1, 3)"}, 5),
        (TWO_SHARDS, 1),
    ],
    ids=["a local partition", "several values", "an empty shard"],
)
@pytest.mark.parametrize("analyzed", [False, True])
def test_layouts(db, layout, parts, analyzed):
    db.load(layout, parts)
    db.create_models()
    if analyzed:
        db.everywhere("ANALYZE train")
    check_pushed_down(db, calls())


def test_plain_foreign_table(db):
    db.load(parts=1)
    db.run(f"CREATE FOREIGN TABLE far ({COLUMNS}) SERVER shard0 OPTIONS (table_name 'train')")
    db.create_models("far", dims=4)
    check_pushed_down(db, calls())


def test_assessment(db):
    db.load()
    db.create_models(dims=4)

    check_pushed_down(db, ["SELECT * FROM cknn_confusion({model}, 'queries')"])
    assert db.same("SELECT * FROM cknn_evaluate({model}, 'queries')") == "shards"
    assert db.same("SELECT * FROM cknn_evaluate({model})") == "shards"
    db.same("SELECT * FROM cknn_tune({model}, '{{1,3}}', '{{2}}')")


def test_training(db):
    db.load()
    db.create_models()
    train = (
        "SELECT * FROM cknn_train(%s, 'classification', %s, 'x', 'y', '{\"replace\": true}')"
        " WHERE fact NOT IN ('model', 'warning')"  # these name the model
    )

    assert db.rows(train, "model", "train") == db.rows(train, "reference", "whole")
    assert db.same("SELECT * FROM cknn_predict_batch({model}, 'queries')") == "shards"


def test_confidence(db):
    db.load()
    db.create_models(scope_by="tenant")
    db.call("cknn_calibrate", "model")
    db.call("cknn_calibrate", "reference")

    assert db.same("SELECT * FROM cknn_predict_batch({model}, 'queries', 0.7)") == "shards"
    db.same("SELECT p.* FROM queries, cknn_predict({model}, x, 0.999, tenant) p ORDER BY id")


def test_no_index_is_suggested(db):
    db.load()
    db.create_models()
    assert db.value("SELECT index_definition FROM cknn_models WHERE name = 'model'") is None


def test_materializing_needs_the_column_on_the_shards(db):
    db.load()
    db.create_models(dims=4)

    definition = db.column_for_shards()
    db.on_shards(f"ALTER TABLE train ADD {definition.replace(',0)', ',1)')}")
    with pytest.raises(psycopg.Error, match="holds other vectors on a shard"):
        db.call("cknn_materialize", "model")

    db.on_shards(f"ALTER TABLE train DROP model_vector, ADD {definition}")
    db.call("cknn_materialize", "model")
    check_pushed_down(db, calls())


def test_shards_keep_a_learned_matrix_in_their_own_functions(db):
    db.load()
    db.create_models(dims=8, method="pca")
    projection = db.value("SELECT projection::text FROM cknn_models WHERE name = 'model'")
    db.on_shards(
        "SELECT cknn_materialize(cknn_create_model('own', 'classification', 'train', 'x', 'y',"
        f" id => 'id', projection => '{projection}'), 'model_vector', true)"
    )
    db.call("cknn_materialize", "model", public=True)
    assert "cknn_held_vector" in db.value(
        "SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = 'train'::regclass"
    )
    check_pushed_down(db, calls())


def test_a_large_fit_is_sent_once_and_never_as_sql(db):
    db.load()
    rows = ",".join(f"[{i}{',2' * (DIMS - 1)}]" for i in range(200))
    db.create_models(scale="standard", projection=f"matrix({DIMS},200,{rows})")
    single = calls()[0]
    for server in "shard0", "shard1":
        db.run(f"ALTER SERVER {server} OPTIONS (ADD options '-c log_parameter_max_length=-1')")
    packed = db.fit()[1][-2000:-1000].hex()
    counts = []
    for _ in range(2):
        with db.logged(packed) as sent, db.remote_sql() as selects:
            assert db.same(single) == "shards"
        assert selects and all(len(select) < 1000 for select in selects)
        counts.append(len(sent))
    assert counts[0] > 0 and counts[1] == 0


def test_column_that_was_there_is_checked_on_the_shards(db):
    db.load()
    db.create_model("early", source="train", id="id", dims=4)
    db.create_model("other", source="train", id="id", dims=3)
    add = "ALTER TABLE train ADD v cvector(4) GENERATED ALWAYS AS (cknn_project(x, '{}')) STORED"
    db.run(add.format("gaussian(12,4,0)"))
    db.on_shards(add.format("gaussian(12,4,1)"))

    for adopt in (
        lambda: db.create_model("late", source="train", id="id", dims=4),
        lambda: db.call("cknn_materialize", "early"),
        lambda: db.alter_model("other", dims=4),
    ):
        with pytest.raises(psycopg.Error, match='column "v" holds other vectors'):
            adopt()


def test_shard_that_is_down_is_an_error(db, shards):
    db.load()
    db.create_models()
    db.neighbors()

    shards[1].stop()
    try:
        for statement in calls():
            with pytest.raises(psycopg.OperationalError, match="shard1"):
                db.rows(statement.format(model="'model'"))
    finally:
        shards[1].start()
    check_pushed_down(db, calls())
