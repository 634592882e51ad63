"""match, groups and row_weights give one server's answers, on shards or with the rows fetched."""

import pytest

from sharded import ROWS

ONE = "SELECT p.* FROM queries q, cknn_neighbors({model}, q, scope => {scope}) p WHERE q.id = 11"
EACH = "SELECT p.* FROM queries q, cknn_neighbors({model}, q, scope => {scope}) p"
BATCH = "SELECT * FROM cknn_neighbors_batch({model}, 'queries')"
LEFT_OUT = "SELECT * FROM cknn_neighbors_batch({model})"
EVERYTHING = {"match": "tenant >= query.tenant AND id <> query.id", "groups": "name",
              "row_weights": "z"}


def create(db, settings, **options):
    db.create_models(**options)
    for model in ("model", "reference"):
        db.alter_model(model, **settings)
    db.notices.clear()


def routes(db, statements=(ONE, BATCH, LEFT_OUT), scope="NULL"):
    return {db.same(statement.replace("{scope}", scope)) for statement in statements}


@pytest.mark.parametrize("settings, options", [
    ({"match": "z > query.z"}, {}),
    ({"match": "tenant = query.tenant AND name <= query.name"}, {}),
    ({"groups": "tenant"}, {}),
    ({"row_weights": "z"}, {"weights": "distance"}),
    (EVERYTHING, {"scope_by": "part"}),
    (EVERYTHING, {"dims": 4, "candidates": 9}),
])
def test_shards_search(db, settings, options):
    db.load()
    db.run("UPDATE whole SET tenant = NULL WHERE id > 200")
    db.run("UPDATE train SET tenant = NULL WHERE id > 200")
    create(db, settings, **options)
    scope = options.get("scope_by", "NULL")
    assert routes(db, scope=scope) == {"shards"}
    assert routes(db, [EACH], scope) == {"shards"}
    assert db.notices == []


def test_any_is_tested_on_the_shards(db):
    db.load()
    db.run("ALTER TABLE queries ADD ids int[]")
    db.run("UPDATE queries SET ids = ARRAY[id + 1, NULL, 50, 99]")
    create(db, {"match": "id = ANY (query.ids)"})
    with db.remote_sql() as selects:
        assert routes(db, [ONE, BATCH]) == {"shards"}
    assert selects and all("cknn_search" in select for select in selects)
    assert db.stats().rows_scanned < ROWS / 4


def test_rows_fetched_from_a_server_without_the_extension_listed(db):
    db.load()
    db.run("ALTER SERVER shard0 OPTIONS (DROP extensions)")
    db.run("ALTER SERVER shard1 OPTIONS (DROP extensions)")
    create(db, EVERYTHING)
    assert routes(db) == {"scan"}
    assert routes(db, [EACH]) == {"cache"}


@pytest.mark.parametrize("column, remote, settings", [
    ("tenant", "text", {"match": "tenant >= query.tenant"}),
    ("tenant", "real", {"match": "tenant = query.tenant"}),
    ("name", 'text COLLATE "en-x-icu"', {"match": "name < query.name"}),
    ("tenant", "bigint", {"groups": "tenant"}),
    ("tenant", "real", {"row_weights": "tenant"}),
])
def test_other_type_has_the_rows_fetched(db, column, remote, settings):
    db.load()
    create(db, settings)
    db.on_shards(f"ALTER TABLE train ALTER {column} TYPE {remote}")
    statements = [LEFT_OUT] if "groups" in settings else [ONE, BATCH, LEFT_OUT]
    assert routes(db, statements) == {"scan"}
    assert set(db.notices) == {
        f'model "model" fetches its rows, because a shard\'s column "{column}"'
        " differs from its declaration"
    }
