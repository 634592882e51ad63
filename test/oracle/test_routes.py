"""An index is used where it pays, and is passed over or gives way where it would not."""

import pytest

NROWS = 20_000
NCLUSTERS = 4


@pytest.fixture(scope="module", autouse=True)
def twins(module_db):
    """Clusters lie 1,000 apart.  Only "indexed" has an index."""
    module_db.run(f"""
        SELECT setseed(0);
        CREATE TABLE plain AS
        SELECT i AS id, i % {NCLUSTERS} AS cluster, i / {NCLUSTERS} % 500 AS tenant, i AS y,
               ARRAY[1000 * (i % {NCLUSTERS}) + random(), random(), random()]::cvector(3) AS x
        FROM generate_series(1, {NROWS}) i;
        CREATE TABLE indexed AS TABLE plain;
        CREATE INDEX ON indexed USING cknn (x);
        ANALYZE plain, indexed""")


def fetched(db):
    return db.value("SELECT pg_stat_get_xact_tuples_fetched('indexed_x_idx'::regclass)")


def compare(db, statement, **options):
    """Returns the route with the index, and the rows that the index gave the executor."""
    for twin in ("plain", "indexed"):
        db.create_model(f"{twin}_model", source=twin, id="id", **options)
    expected = db.rows(statement.format("'plain_model'"))
    with db.connection.transaction():
        before = fetched(db)
        assert db.rows(statement.format("'indexed_model'")) == expected
        return db.stats().route, fetched(db) - before


@pytest.mark.parametrize("options, scope, route", [
    ({}, "NULL", "index"),
    ({"scope_by": "cluster"}, 0, "index"),
    ({"scope_by": "cluster"}, 3, "scan"),
    ({"scope_by": "cluster"}, -1, "scan"),
    ({"scope_by": "tenant"}, 7, "scan"),
    ({"scope_by": "tenant"}, -1, "scan"),
    ({"filter": "cluster = 3"}, "NULL", "scan"),
    ({"k": 5000}, "NULL", "scan"),
])
def test_one_query(db, options, scope, route):
    statement = f"SELECT * FROM cknn_neighbors({{}}, '[0.5,0.5,0.5]', scope => {scope})"
    taken, nfetched = compare(db, statement, **options)
    assert taken == route
    assert nfetched < NROWS / 10


def test_forced_index_never_gives_way(db):
    db.set("enable_seqscan", "off")
    statement = "SELECT * FROM cknn_neighbors({}, '[0.5,0.5,0.5]', scope => 3)"
    assert compare(db, statement, scope_by="cluster")[0] == "index"


def test_approximate_search_gives_way_to_the_exact_answer(db):
    db.set("cknn.probes", 1)
    statement = "SELECT * FROM cknn_neighbors({}, '[0.5,0.5,0.5]', scope => 3)"
    route, nfetched = compare(db, statement, scope_by="cluster")
    assert route == "scan"
    assert nfetched < NROWS / 10


def test_small_batch_gives_way_partway(db):
    db.run("""CREATE TABLE queries (id, cluster, x) AS
              VALUES (1, 0, '[0,0,0]'::cvector), (2, 1, NULL), (3, 3, '[0,0,0]')""")
    statement = "SELECT * FROM cknn_neighbors_batch({}, 'queries')"
    route, nfetched = compare(db, statement, scope_by="cluster")
    assert route == "scan"
    assert 0 < nfetched < NROWS / 10


def test_statement_tries_a_bad_index_only_once(db):
    statement = """SELECT cknn_predict_label({}, ARRAY[0, i, 0], scope => 3)
                   FROM generate_series(1, 50) i"""
    route, nfetched = compare(db, statement, scope_by="cluster")
    assert route == "cache"
    assert nfetched < NROWS / 10


def test_probes_give_each_call_of_a_statement_its_own_answer(db):
    db.create_model(source="indexed", id="id")
    db.set("cknn.probes", 1)
    call = "SELECT cknn_neighbors('model', ARRAY[i / 400.0, 0.5, 0.5])::text FROM {} i"
    together = db.column(call.format("generate_series(1, 400)"))
    assert db.stats().route == "index"
    alone = [row for i in range(391, 401) for row in db.column(call.format(f"abs({i})"))]
    assert together[-50:] == alone
