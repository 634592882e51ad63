"""A search through the index finds what NumPy and a scan find, whatever the table's history."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest

import reference
from database import Database
from indexed import (
    AWKWARD, K, assert_exact, blobs, create_index, create_table, each_metric, index_size, insert,
    nearest, order_by, scan, search,
)


@each_metric
def test_every_kernel(db, rng, kernel, metric):
    rows = create_table(db, blobs(rng, 600, 37))
    create_index(db, metric)
    assert_exact(db, rows, blobs(rng, 5, 37), metric)


@each_metric
def test_most_rows_are_passed_by(db, rng, metric):
    create_table(db, blobs(rng, 2000))
    create_index(db, metric, clusters=40)
    search(db, blobs(rng, 1)[0])
    assert K <= db.stats().exact_distances < 100
    assert db.stats().rows_scanned < 1000


@each_metric
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_vectors(db, rng, metric, kind):
    vectors = AWKWARD[kind](rng).astype("f4")
    rows = create_table(db, vectors[:200])
    create_index(db, metric)
    added = dict(enumerate(vectors[200:315], start=200))
    insert(db, added)
    assert_exact(db, rows | added, [*vectors[312:], 0 * vectors[0]], metric)


@each_metric
@pytest.mark.parametrize("first_rows", [0, 500])
def test_random_changes(db, rng, metric, first_rows):
    rows = create_table(db, blobs(rng, first_rows))
    create_index(db, metric)
    assert_exact(db, rows, blobs(rng, 1), metric)

    def new_vectors(ids):
        return {id: None if rng.random() < 0.05 else x for id, x in zip(ids, blobs(rng, len(ids)))}

    def some_ids():
        return rng.permutation(list(rows))[:60].tolist()

    def add(step):
        added = new_vectors(range(1000 * step, 1000 * step + 200))
        insert(db, added)
        rows.update(added)

    def move(step):
        for id, vector in new_vectors(some_ids()).items():
            values = None if vector is None else vector.tolist()
            db.run("UPDATE train SET x = %s::real[] WHERE id = %s", values, id)
            rows[id] = vector

    def relabel(step):
        with db.connection.transaction():
            db.run("UPDATE train SET y = y + 1 WHERE id = ANY(%s)", some_ids())
            hot.append(db.value("SELECT pg_stat_get_xact_tuples_hot_updated('train'::regclass)"))

    def delete(step):
        for id in db.column("DELETE FROM train WHERE id = ANY(%s) RETURNING id", some_ids()):
            del rows[id]

    def abort(step):
        with db.connection.transaction(force_rollback=True):
            db.run("UPDATE train SET x = x + x WHERE id = ANY(%s)", some_ids())

    def vacuum(step):
        db.run("VACUUM (INDEX_CLEANUP ON) train")

    hot = []
    changes = [add, move, relabel, delete, abort, vacuum]
    for step, change in enumerate([add, add, *rng.permutation(changes * 3)], start=1):
        change(step)
        if step % 5 == 0:
            assert_exact(db, rows, blobs(rng, 3), metric)
    assert any(hot)


def test_build_over_hot_chains(db, rng):
    """Before there is an index, changing a vector is a HOT update.

    The planner passes over such an index until every older transaction has ended.
    """
    rows = create_table(db, blobs(rng, 300))
    db.run("UPDATE train SET x = x + x WHERE tenant = 0")
    create_index(db)
    db.outwait_transactions()
    assert_exact(db, {id: x if id % 10 else 2 * x for id, x in rows.items()}, blobs(rng, 3))


def test_space_in_chains_is_reused(db, rng):
    """No other connection's snapshot can keep a temporary table's rows from VACUUM."""
    create_table(db, [], "TEMP")
    create_index(db)
    rows = dict(enumerate([*blobs(rng, 250, 100), *[None] * 1100]))
    insert(db, rows)
    size = index_size(db)
    for doomed in ["true", "tenant < 5"]:
        ids = db.column(f"DELETE FROM train WHERE {doomed} RETURNING id")
        db.run("VACUUM train")
        insert(db, {id: rows[id] for id in ids})
        assert index_size(db) == size
    assert_exact(db, rows, blobs(rng, 3, 100))


def test_nulls_before_the_first_vector(db, rng):
    rows = create_table(db, [None] * 3)
    create_index(db)
    assert_exact(db, rows, blobs(rng, 1))
    added = dict(enumerate(blobs(rng, 20), start=3))
    with Database(db.name) as other:
        insert(other, added)
    assert_exact(db, rows | added, blobs(rng, 3))


@pytest.mark.parametrize("in_one_transaction", [False, True])
def test_truncate_forgets_the_clusters_and_the_length(db, rng, in_one_transaction):
    """A table that is new in its transaction is truncated in place."""
    if in_one_transaction:
        db.run("BEGIN")
    create_table(db, [])
    create_index(db)
    for ndims in [12, 30]:
        db.run("TRUNCATE train")
        rows = dict(enumerate(blobs(rng, 100, ndims)))
        insert(db, rows)
        assert_exact(db, rows, blobs(rng, 2, ndims))


@pytest.mark.parametrize(
    "command",
    [
        "REINDEX INDEX train_x",
        "REINDEX INDEX CONCURRENTLY train_x",
        "VACUUM FULL train",
        "ALTER TABLE train SET UNLOGGED",
    ],
)
def test_rebuilding_finds_clusters(db, rng, command):
    create_table(db, [])
    create_index(db)
    rows, queries = dict(enumerate(blobs(rng, 600))), blobs(rng, 3)
    insert(db, rows)
    search(db, queries[0])
    assert db.stats().rows_scanned == len(rows)

    with Database(db.name) as other:
        other.run(command)
    search(db, queries[0])
    assert db.stats().rows_scanned < len(rows)
    assert_exact(db, rows, queries)


def test_rolled_back_reindex(db, rng):
    rows = create_table(db, blobs(rng, 400))
    create_index(db)
    with db.connection.transaction(force_rollback=True):
        db.run("ALTER INDEX train_x SET (clusters = 3); REINDEX INDEX train_x")
        assert_exact(db, rows, blobs(rng, 1))
    rows[400] = blobs(rng, 1)[0]
    insert(db, {400: rows[400]})
    assert_exact(db, rows, blobs(rng, 3))


@pytest.mark.parametrize("kind", ["UNLOGGED", "TEMP"])
def test_tables_without_wal(db, rng, kind):
    rows = create_table(db, blobs(rng, 300), kind)
    create_index(db)
    added = dict(enumerate(blobs(rng, 300), start=300))
    insert(db, added)
    assert_exact(db, rows | added, blobs(rng, 3))


def test_partitions(db, rng):
    """Ties span the partitions, one of which comes after the index."""
    create_table(db, [], clause="PARTITION BY RANGE (id)")
    rows = dict(enumerate(rng.integers(3, size=(600, 4)).astype("f4")))
    for first in (0, 200, 400):
        db.run(
            f"CREATE TABLE part_{first} PARTITION OF train"
            f" FOR VALUES FROM ({first}) TO ({first + 200})"
        )
        insert(db, {id: rows[id] for id in range(first, first + 200)})
        if first == 200:
            create_index(db)
    assert_exact(db, rows, [rows[0], rows[599] + 0.5])


def test_concurrent_build_on_a_projection(db, rng):
    """The writer's transaction is open when the build starts, so the build waits for it."""
    vectors, queries = blobs(rng, 400, 40), blobs(rng, 3, 40)
    create_table(db, vectors[:300])
    db.create_model(k=K, dims=8, seed=3)
    with Database(db.name) as writer, ThreadPoolExecutor() as pool:
        with writer.connection.transaction():
            insert(writer, dict(enumerate(vectors[300:], start=300)))
            build = pool.submit(
                db.run,
                "CREATE INDEX CONCURRENTLY train_x ON train"
                " USING cknn (cknn_project(x, 'gaussian(40,8,3)')) WITH (clusters = 8)",
            )
            waiting = "SELECT pg_backend_pid() = ANY(pg_blocking_pids(%s))"
            while not build.done() and not writer.value(waiting, db.pid):
                pass
        build.result()

    matrix = reference.gaussian_matrix(40, 8, 3)
    rows = dict(enumerate(reference.project(vectors, matrix)))
    db.set("enable_sort", "off")
    for query, projected in zip(queries, reference.project(queries, matrix)):
        assert search(db, query) == scan(db, query) == nearest(rows, projected)
    db.run("SELECT cknn_check_index('train_x')")


def test_rows_named_by_ctid(db, rng):
    """Some releases of PostgreSQL lose the ctid of a row that waits for its turn."""
    rows = create_table(db, rng.integers(3, size=(300, 3)).astype("f4"))
    db.run("ALTER TABLE train DROP CONSTRAINT train_pkey")
    create_index(db)
    ctids = dict(db.rows("SELECT id, ctid::text FROM train"))
    query = np.array([0.1, 1.2, 1.7])
    found = db.call("cknn_neighbors", "model", query.tolist())
    assert [row.id for row in found] == [ctids[id] for id, _ in nearest(rows, query)]


def test_scopes_and_filters(db, rng):
    rows = create_table(db, blobs(rng, 600))
    create_index(db, scope_by="tenant", filter="id >= 100")
    for tenant, query in zip([0, 3, 9, 10], blobs(rng, 4)):
        own = {id: x for id, x in rows.items() if id % 10 == tenant and id >= 100}
        assert search(db, query, scope=tenant) == nearest(own, query)
        assert scan(db, query, scope=tenant) == nearest(own, query)


def test_row_security(db, rng):
    rows = create_table(db, blobs(rng, 600))
    create_index(db)
    db.run("ALTER TABLE train ENABLE ROW LEVEL SECURITY")
    db.run("CREATE POLICY own ON train USING (tenant = current_setting('app.tenant')::int)")
    db.run("SET ROLE pg_read_all_data")
    for tenant, query in enumerate(blobs(rng, 3)):
        db.set("app.tenant", tenant)
        own = {id: x for id, x in rows.items() if id % 10 == tenant}
        assert search(db, query) == nearest(own, query)


def test_candidates(db, rng):
    vectors, queries = blobs(rng, 400, 40), blobs(rng, 3, 40)
    rows = create_table(db, vectors)
    db.create_model(k=K, dims=4, seed=3, candidates=20)
    db.run(db.value("SELECT index_definition FROM cknn_models"))
    db.set("enable_sort", "off")
    matrix = reference.gaussian_matrix(40, 4, 3)
    projected = dict(enumerate(reference.project(vectors, matrix)))
    for query, short in zip(queries, reference.project(queries, matrix)):
        candidates = {id: rows[id] for id, _ in nearest(projected, short, k=20)}
        assert search(db, query) == nearest(candidates, query)


@pytest.mark.parametrize("count", [16, 17])
def test_batches(db, rng, count):
    """Leave-one-out meets more duplicates of a row than it has neighbors."""
    vectors, queries = rng.integers(3, size=(400, 3)).astype("f4"), blobs(rng, count, 3)
    rows = create_table(db, vectors)
    create_index(db)
    db.create_points("queries", queries)
    assert db.neighbors() == reference.neighbors(vectors, queries, K)
    assert db.stats().route == "index"

    found = db.neighbors(queries=None, query_filter=f"id >= {400 - count}")
    assert db.stats().route == "index"
    assert found == [
        (str(own), rank, str(id), distance)
        for own in range(400 - count, 400)
        for rank, (id, distance) in enumerate(nearest(rows | {own: None}, rows[own]), start=1)
    ]


def test_many_calls_in_one_statement(db, rng):
    """Partway through, the calls turn from the index to loaded rows."""
    vectors, queries = blobs(rng, 200), blobs(rng, 270)
    create_table(db, vectors)
    create_index(db)
    db.create_points("queries", queries)
    found = db.rows(
        "SELECT q.id::text, rank, n.id AS neighbor, distance"
        " FROM queries q, cknn_neighbors('model', q.x) n"
    )
    assert db.stats().route == "cache"
    assert sorted(found) == sorted(reference.neighbors(vectors, queries, K))


@each_metric
def test_4096_dimensions(db, rng, metric):
    vectors = rng.integers(-9, 10, (32, 4096)).astype("f4")
    rows = create_table(db, vectors[:20])
    create_index(db, metric, clusters=4)
    added = dict(enumerate(vectors[20:30], start=20))
    insert(db, added)
    assert_exact(db, rows | added, vectors[30:], metric)


@pytest.mark.parametrize("count, ndims", [(5000, 40), (12, 8000)])
def test_build_with_the_least_memory(db, rng, count, ndims):
    """The first case's entries outgrow the sort, and the second's vectors the sample."""
    vectors = blobs(rng, count + 2, ndims).round()
    rows = create_table(db, vectors[2:].astype(int))
    least = db.value("SELECT min_val FROM pg_settings WHERE name = 'maintenance_work_mem'")
    db.set("maintenance_work_mem", least)
    create_index(db, clusters=2048)
    assert_exact(db, rows, vectors[:2])


def test_build_reports_progress(db, rng):
    """The index's own expression looks at the view, as the table's last row is read."""
    create_table(db, blobs(rng, 500))
    db.run("""
        CREATE FUNCTION watch(id int, x cvector) RETURNS cvector LANGUAGE plpgsql IMMUTABLE AS $$
        BEGIN
            IF id = 499 THEN
                RAISE NOTICE '%', (SELECT concat_ws(', ', phase, blocks_done, blocks_total)
                                   FROM pg_stat_progress_create_index WHERE pid = pg_backend_pid());
            END IF;
            RETURN x;
        END $$""")
    db.run("CREATE INDEX ON train USING cknn (watch(id, x))")
    pages = db.value("SELECT relpages FROM pg_class WHERE oid = 'train'::regclass")
    [(phase, done, total)] = [notice.split(", ") for notice in db.notices]
    assert (phase, int(total)) == ("building index: scanning table", pages)
    assert 0 < int(done) <= pages


@each_metric
def test_probes(db, rng, metric):
    """Without clusters in the data, one probe must miss some neighbors."""
    rows = create_table(db, rng.normal(size=(1000, 12)).astype("f4"))
    create_index(db, metric, clusters=20)
    queries = rng.normal(size=(10, 12)).astype("f4")
    exact = [nearest(rows, query, metric) for query in queries]

    db.set("cknn.probes", 1)
    found = [search(db, query) for query in queries]
    assert found != exact
    for query, neighbors in zip(queries, found):
        assert neighbors == nearest({id: rows[id] for id, _ in neighbors}, query, metric)
        assert len(neighbors) == K

    few = order_by(db, queries[0], metric, where="mod(id, 125) = 0", limit=K)
    assert len({id for id, _ in few}) == K and all(id % 125 == 0 for id, _ in few)
    assert sorted(id for id, _ in order_by(db, queries[0], metric)) == list(rows)

    db.set("cknn.probes", 20)
    assert [search(db, query) for query in queries] == exact


def test_probes_fill_a_small_scope(db, rng):
    rows = create_table(db, blobs(rng, 1000))
    create_index(db, scope_by="tenant", filter=f"id + 0 < {10 * K}")
    db.set("cknn.probes", 1)
    [query] = blobs(rng, 1)
    assert search(db, query, scope=4) == nearest({id: rows[id] for id in range(4, 70, 10)}, query)


@pytest.mark.parametrize("first_rows", [0, 300])
def test_readers_among_writers_and_vacuum(db, rng, first_rows):
    """Each reader compares the index with the rows that its own snapshot holds."""
    create_table(db, blobs(rng, first_rows))
    create_index(db, clusters=3)
    start, readers_done = threading.Barrier(5, timeout=60), threading.Event()

    def write(db, rng, number):
        for first in range(10**6 * number, 10**6 * (number + 1), 40):
            insert(db, dict(enumerate(blobs(rng, 40), start=first)))
            db.run("UPDATE train SET y = 1 WHERE id = %s", first)
            db.run("UPDATE train SET x = x + x WHERE id = %s", first + 1)
            db.run("DELETE FROM train WHERE id BETWEEN %s AND %s", first - 200, first - 161)
            if readers_done.is_set():
                break

    def vacuum(db, rng, number):
        while not readers_done.is_set():
            db.run("VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) train")

    def read(db, rng, number):
        db.connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        db.set("enable_sort", "off")
        for _ in range(5):
            with db.connection.transaction():
                assert_exact(db, current_rows(db), blobs(rng, 2))

    def current_rows(db):
        cursor = db.connection.execute("SELECT id, x::real[] FROM train", binary=True)
        return {id: np.array(x) for id, x in cursor}

    def run(job, number):
        with Database(db.name) as connection:
            start.wait()
            job(connection, np.random.default_rng(number), number)

    with ThreadPoolExecutor(5) as pool:
        jobs = [write, write, vacuum, read, read]
        futures = [pool.submit(run, job, number) for number, job in enumerate(jobs, start=1)]
        try:
            for future in futures[3:]:
                future.result()
        finally:
            readers_done.set()
        for future in futures:
            future.result()
    assert_exact(db, current_rows(db), blobs(rng, 3))


@pytest.mark.parametrize(
    "unseen, then, complaint",
    [
        (["INSERT INTO train VALUES (9, '[9,9]')"], [], "Row (0,3) has no entry."),
        (["INSERT INTO train VALUES (9, NULL)"], [], "Row (0,3) has no entry."),
        (
            ["DELETE FROM train WHERE id = 1", "VACUUM train"],
            ["INSERT INTO train VALUES (1, '[3,4]')"],
            "Row (0,2) has several entries.",
        ),
        (
            ["DELETE FROM train WHERE id = 1", "VACUUM train"]
            + ["INSERT INTO train VALUES (1, '[3,4.5]')"],
            [],
            "Row (0,2) has an entry that does not match it.",
        ),
    ],
)
def test_check_finds_damage(db, unseen, then, complaint):
    """Inserts and VACUUM pass over an index that the catalog says is not ready."""
    create_table(db, np.array([[1, 2], [3, 4]]), "TEMP")
    create_index(db)
    set_ready = "UPDATE pg_index SET indisready = {} WHERE indexrelid = 'train_x'::regclass"
    for statement in [set_ready.format(False), *unseen, set_ready.format(True), *then]:
        db.run(statement)

    with pytest.raises(psycopg.errors.IndexCorrupted) as error:
        db.run("SELECT cknn_check_index('train_x')")
    assert error.value.diag.message_detail == complaint
    db.run("REINDEX INDEX train_x")
    db.run("SELECT cknn_check_index('train_x')")


def test_ordered_rows_can_be_locked(db, rng):
    rows = create_table(db, rng.normal(size=(300, 3)).astype("f4"))
    create_index(db)
    query = np.array([0.1, 1.2, 1.7])
    statement = "SELECT id FROM train ORDER BY x <-> %s::cvector LIMIT 3 FOR UPDATE"
    assert db.column(statement, query.tolist()) == [id for id, _ in nearest(rows, query)[:3]]
