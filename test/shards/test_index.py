"""A few queries use each shard's index, and get one server's answer."""

import pytest

from sharded import DIMS
from test_answers import calls

ROWS = 20_000


@pytest.fixture
def db(db):
    """Rows of 12 bits have many ties, within and between shards."""
    db.load(count=ROWS)
    db.on_shards("CREATE INDEX ON train USING cknn (x); ANALYZE train")
    return db


def uses_index(db, statement=calls()[1]):
    assert db.same(statement) == "shards"
    return db.stats().rows_scanned < ROWS / 20


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 1},
        {"k": 15, "id": "name"},
        {"filter": "tenant <> 2 AND name LIKE 'a%'"},
        {"k": 100, "max_distance": 0.5},
    ],
    ids=str,
)
def test_options(db, options):
    db.create_models(**options)
    assert uses_index(db)
    assert not uses_index(db, calls()[2])


def test_a_batch(db):
    """Far rows make a scan cost more.  The queries share neighbors, which must count once."""
    far = f"""SELECT id + {ROWS} * n, name, part, tenant,
                     x + array_fill(9 * n, ARRAY[{DIMS}])::cvector, wide, y, z
              FROM {{}}, generate_series(1, 5) n"""
    db.run(f"INSERT INTO whole {far.format('whole')}")
    db.on_shards(f"INSERT INTO train {far.format('train')}; REINDEX TABLE train; ANALYZE train")
    db.run("UPDATE queries SET x = (SELECT x FROM queries WHERE id = 1) WHERE id = 2")
    db.create_models()
    batch = "SELECT * FROM cknn_neighbors_batch({model}, 'queries', query_filter => 'id < 4')"
    assert uses_index(db, batch)
    assert uses_index(db, batch.replace("'queries'", "NULL"))


def test_a_scope(db):
    db.create_models(scope_by="tenant")
    assert uses_index(db, calls(scope="tenant::text")[1])
    assert not uses_index(db, calls()[2])


def test_the_index_must_have_the_metric(db):
    db.create_models(metric="cosine")
    assert not uses_index(db)
    db.on_shards("CREATE INDEX ON train USING cknn (x cvector_cosine_ops)")
    assert uses_index(db)
    for server in ("shard0", "shard1"):
        db.run(f"ALTER SERVER {server} OPTIONS (ADD options '-c enable_indexscan=off')")
    assert not uses_index(db)


def test_conditions_that_the_aggregate_tests_rule_it_out(db):
    db.create_models()
    for model in ("model", "reference"):
        db.alter_model(model, match="part <> query.part")
    assert not uses_index(db, calls(features="queries")[1])


def test_a_stored_column_must_be_generated(db):
    """Otherwise the coordinator would not hear of a row where it is NULL."""
    db.create_models(features="wide", dims=4)
    db.materialize()
    db.on_shards("CREATE INDEX ON train USING cknn (stored)")
    assert uses_index(db, calls(features="wide")[1])
    db.on_shards("ALTER TABLE train ALTER stored DROP EXPRESSION")
    assert not uses_index(db, calls(features="wide")[1])


def test_it_gives_way_when_the_rows_that_pass_are_far(db):
    """Every row that passes then reaches the aggregate."""
    far = f"SET x = x + array_fill(50, ARRAY[{DIMS}])::cvector WHERE tenant = 0"
    db.run(f"UPDATE whole {far}")
    db.on_shards(f"UPDATE train {far}; REINDEX TABLE train")
    db.create_models(filter="tenant = 0")
    assert not uses_index(db)
    assert db.stats().rows_scanned == db.value("SELECT count(y) FROM whole WHERE tenant = 0")


def test_a_shard_that_is_partitioned(db):
    """One partition has its columns in another order."""
    db.on_shards("""
        ALTER TABLE train RENAME TO old;
        CREATE TABLE train (LIKE old) PARTITION BY LIST (tenant);
        CREATE TABLE a PARTITION OF train FOR VALUES IN (0, 1);
        CREATE TABLE b AS SELECT z, y, wide, x, tenant, part, name, id FROM old LIMIT 0;
        ALTER TABLE train ATTACH PARTITION b DEFAULT;
        INSERT INTO train TABLE old;
        CREATE INDEX ON train USING cknn (x);
        ANALYZE train""")
    db.create_models()
    assert uses_index(db)


def test_without_an_index_a_shard_neither_sorts_nor_compiles(db):
    """Even for a connection's first statement"""
    db.create_models()
    db.on_shards("DROP INDEX train_x_idx")
    search = r"(?s)Query Text: [^\n]*\s+SELECT public.cknn_search.*"
    with db.rows_sent(), db.logged(search) as plans:
        db.run("SELECT postgres_fdw_disconnect_all()")
        assert not uses_index(db)
    assert len(plans) == 2
    assert all("HashAggregate" in plan and "JIT" not in plan for plan in plans)
