"""A large batch shares the index's pages among its queries, and finds what a scan finds."""

import pytest

import reference
from indexed import (
    AWKWARD, K, blobs, create_index, create_table, each_metric, insert, without_index,
)

NQUERIES = 40


def by_scan(db, **options):
    with without_index(db):
        found = db.neighbors(**options)
        assert db.stats().route == "scan"
        return found


def by_sharing(db, **options):
    """The server logs the plan of each statement that runs, cknn's own too."""
    db.run("LOAD 'auto_explain'")
    db.notices.clear()
    with db.connection.transaction(force_rollback=True):
        db.set("auto_explain.log_min_duration", 0)
        db.set("auto_explain.log_nested_statements", "on")
        db.set("auto_explain.log_level", "notice")
        found = db.neighbors(**options)
        assert db.stats().route == "index"
    assert any("cknn ranges" in notice for notice in db.notices)
    return found


def create_queries(db, vectors):
    db.create_points("queries", vectors)
    db.run("ALTER TABLE queries ADD tenant int; UPDATE queries SET tenant = mod(id, 2)")


@each_metric
@pytest.mark.parametrize("ndims", [12, 80])
def test_every_kernel(db, rng, kernel, metric, ndims):
    """Some rows are packed, some are in chains, and some are dead."""
    vectors = (blobs(rng, 1000 + NQUERIES) @ rng.normal(size=(12, ndims))).astype("f4")
    create_table(db, [*vectors[:800], *vectors[1000:]])
    create_index(db, metric)
    db.run("DELETE FROM train WHERE id >= 800")
    insert(db, dict(enumerate([*vectors[800:1000], None], start=800)))
    create_queries(db, vectors[1000:])
    expected = reference.neighbors(vectors[:1000], vectors[1000:], K, getattr(reference, metric))
    assert by_sharing(db) == expected


@each_metric
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_vectors(db, rng, metric, kind):
    vectors = AWKWARD[kind](rng).astype("f4")
    create_table(db, vectors[:200])
    create_index(db, metric)
    insert(db, dict(enumerate(vectors[200:300], start=200)))
    create_queries(db, vectors[298:])
    expected = reference.neighbors(vectors[:300], vectors[298:], K, getattr(reference, metric))
    assert by_sharing(db) == expected


def test_it_is_chosen_where_it_pays(db, rng):
    """Random vectors have no clusters for an index to pass by."""
    for vectors, route in [(blobs(rng, 30_020, 8), "index"), (rng.normal(size=(3000, 64)), "scan")]:
        create_table(db, vectors[20:].round(2))
        create_index(db, clusters=0)
        create_queries(db, vectors[:20])
        db.run("ANALYZE train; RESET enable_sort")
        found = db.neighbors()
        assert db.stats().route == route
        assert found == by_scan(db)
        db.run("DROP TABLE train, queries CASCADE")


def test_pages_are_shared(db, rng):
    """Each query has to read most clusters, but reads just one of them for itself."""
    vectors = rng.normal(size=(3000 + NQUERIES, 30)).astype("f4")
    create_table(db, vectors[NQUERIES:])
    create_index(db, clusters=60)
    create_queries(db, vectors[:NQUERIES])
    count = "SELECT pg_stat_get_xact_blocks_fetched('train_x'::regclass)"
    with db.connection.transaction():
        before = db.value(count)
        db.neighbors()
        shared = db.value(count) - before
        for first in range(0, NQUERIES, 10):
            db.neighbors(query_filter=f"id BETWEEN {first} AND {first + 9}")
        assert 3 * shared < db.value(count) - before - shared


@pytest.mark.parametrize("with_leader", [False, True])
def test_workers(db, rng, with_leader):
    vectors, queries = blobs(rng, 2000), blobs(rng, NQUERIES)
    create_table(db, vectors, clause="WITH (parallel_workers = 2)")
    create_index(db)
    create_queries(db, queries)
    db.use_workers(2, with_leader)
    assert by_sharing(db) == reference.neighbors(vectors, queries, K)
    assert any("Parallel Custom Scan" in notice for notice in db.notices)


@pytest.mark.parametrize("nworkers", [0, 2])
def test_partitions(db, rng, nworkers):
    """One has its columns in another order, and one has no index.  Ties span them."""
    vectors = rng.integers(4, size=(900 + NQUERIES, 4)).astype("f4")
    create_table(db, [], clause="PARTITION BY RANGE (id)")
    db.run("""
        CREATE TABLE a PARTITION OF train FOR VALUES FROM (0) TO (300);
        CREATE TABLE b (tenant int, gone int, y int, x cvector, id int NOT NULL);
        ALTER TABLE b DROP gone;
        ALTER TABLE train ATTACH PARTITION b FOR VALUES FROM (300) TO (600);
        CREATE TABLE c PARTITION OF train DEFAULT""")
    insert(db, dict(enumerate(vectors[:900])))
    for part in "ab":
        db.run(f"CREATE INDEX ON {part} USING cknn (x) WITH (clusters = 6)")
    db.create_model(k=K)
    create_queries(db, vectors[900:])
    db.set("enable_seqscan", "off")
    db.use_workers(nworkers)
    assert by_sharing(db) == reference.neighbors(vectors[:900], vectors[900:], K)


@pytest.mark.parametrize(
    "settings, options",
    [
        ({"filter": "mod(id, 3) = 0"}, {}),
        ({"filter": "id < 4"}, {}),
        ({"match": "tenant <> query.tenant AND id > query.id"}, {}),
        ({"max_distance": 3.5}, {}),
        ({"k": 300}, {}),
        ({}, {"queries": None, "query_filter": "id < 50"}),
        ({"groups": "tenant"}, {"queries": None, "query_filter": "id < 50"}),
        ({"dims": 4, "candidates": 20}, {}),
        ({"metric": "correlation", "scale": "standard"}, {}),
    ],
)
@pytest.mark.parametrize("scope_by", [None, "part"])
def test_options(db, rng, scope_by, settings, options):
    create_table(db, blobs(rng, 1000))
    create_queries(db, blobs(rng, NQUERIES))
    for table in ("train", "queries"):
        db.run(f"ALTER TABLE {table} ADD part int GENERATED ALWAYS AS (mod(id, 2)) STORED")
    db.create_model(k=K, scope_by=scope_by)
    db.alter_model(**settings)
    db.run(db.value("SELECT index_definition FROM cknn_models"))
    db.set("enable_sort", "off")
    db.set("cknn.probes", 1)
    found = by_sharing(db, **options)
    assert found and found == by_scan(db, **options)


def test_row_security(db, rng):
    """The policy reads the table's twin, which must not be cut down to the rows in the balls."""
    vectors, queries = blobs(rng, 1000), blobs(rng, NQUERIES)
    create_table(db, vectors)
    create_index(db)
    create_queries(db, queries)
    db.run("""
        CREATE VIEW twin AS TABLE train;
        ALTER TABLE train ENABLE ROW LEVEL SECURITY;
        CREATE POLICY half ON train USING (id < (SELECT count(*) / 2 FROM twin));
        SET ROLE pg_read_all_data""")
    assert db.neighbors() == reference.neighbors(vectors[:500], queries, K)
    assert db.stats().route == "index"


def test_more_queries_than_fit_in_memory(db, rng):
    vectors, queries = blobs(rng, 500), blobs(rng, 600)
    create_table(db, vectors)
    create_index(db)
    create_queries(db, queries)
    db.set("cknn.work_mem", "256kB")
    assert db.neighbors() == reference.neighbors(vectors, queries, K)


@pytest.mark.parametrize("key", ["w", "x cvector_cosine_ops"])
def test_a_filter_that_uses_another_index(db, rng, key):
    vectors, queries = blobs(rng, 1000), blobs(rng, NQUERIES)
    create_table(db, vectors)
    db.run("ALTER TABLE train ADD w cvector; UPDATE train SET w = x - x - x")
    create_index(db)
    db.run(f"CREATE INDEX ON train USING cknn ({key})")
    create_queries(db, queries)
    distance = f"{'w <->' if key == 'w' else 'x <=>'} '{queries[0].tolist()}'"
    db.alter_model(filter=f"""NOT EXISTS (
        SELECT FROM (SELECT id FROM train ORDER BY {distance} LIMIT 3) near
        WHERE near.id = train.id)""")
    assert by_sharing(db) == by_scan(db)
