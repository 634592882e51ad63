"""VACUUM reorganizes an index that has changed, and its answers stay exact.

Tables are temporary where dead rows matter, so that no other snapshot keeps them from VACUUM.
"""

import numpy as np
import psycopg
import pytest

from database import Database
from indexed import (
    assert_exact, blobs, create_index, create_table, each_metric, index_size, insert, nearest,
    search
)

MANUAL = "WITH (autovacuum_enabled = off)"


def vacuum(db, options=""):
    """Return what it said of reorganizing, if anything."""
    db.notices.clear()
    db.set("client_min_messages", "debug1")
    db.run(f"VACUUM (VERBOSE{options}) train")
    said = 'index "train_x" was reorganized, with '
    return "".join(each.removeprefix(said) for each in db.notices if each.startswith(said))


def add(db, rows, vectors):
    added = dict(enumerate(vectors, start=max(rows, default=-1) + 1))
    insert(db, added)
    rows.update(added)


def delete(db, rows, condition):
    for id in db.column(f"DELETE FROM train WHERE {condition} RETURNING id"):
        del rows[id]


def entries_read(db, queries):
    return sum(search(db, query) and db.stats().rows_scanned for query in queries)


@each_metric
@pytest.mark.parametrize("ndims", [12, 80])
def test_an_index_of_an_empty_table_finds_clusters(db, rng, metric, ndims):
    """At 80 dimensions, heads are principal components."""
    rows = create_table(db, [], clause=MANUAL)
    create_index(db, metric, clusters=30)
    mixing = rng.normal(size=(12, ndims))
    vectors, queries = np.split((blobs(rng, 1505) @ mixing).astype("f4"), [1500])
    add(db, rows, [*vectors, None])
    assert entries_read(db, queries) == 1500 * len(queries)

    with Database(db.name) as other:
        assert vacuum(other) == "1500 rows in 30 clusters"
    assert entries_read(db, queries) < 500 * len(queries)
    assert_exact(db, rows, queries, metric)


def test_drifted_rows_are_read_as_after_reindex(db, rng):
    rows = create_table(db, blobs(rng, 1500), "TEMP")
    create_index(db, clusters=30)
    delete(db, rows, "true")
    add(db, rows, 100 - blobs(rng, 1500))
    queries = 100 - blobs(rng, 20)
    assert vacuum(db) == "1500 rows in 30 clusters"
    assert_exact(db, rows, queries[:3])
    kept = entries_read(db, queries)
    db.run("REINDEX INDEX train_x")
    assert kept <= 1.5 * entries_read(db, queries)


@pytest.mark.parametrize("count, enough", [(1000, 256), (3000, 300)])
def test_it_takes_a_tenth_of_the_rows(db, rng, count, enough):
    """Rows that are added and rows that are removed count alike, and NULLs do not."""
    rows = create_table(db, blobs(rng, count), "TEMP")
    create_index(db)
    delete(db, rows, "id < 100")
    add(db, rows, [*[None] * 400, *blobs(rng, enough - 101)])
    assert vacuum(db) == ""
    add(db, rows, blobs(rng, 1))
    assert vacuum(db, ", INDEX_CLEANUP OFF") == ""
    db.run("ALTER INDEX train_x SET (clusters = 9)")
    assert vacuum(db) == f"{count + enough - 200} rows in 9 clusters"
    assert vacuum(db) == ""
    assert db.value("SELECT reltuples FROM pg_class WHERE oid = 'train_x'::regclass") == len(rows)
    assert_exact(db, rows, blobs(rng, 2))


def test_pages_are_reused(db, rng):
    """The first rounds make room for two generations and the rows in between."""
    rows = create_table(db, [*blobs(rng, 3000, 40), *[None] * 1100], "TEMP")
    create_index(db, clusters=3)
    first_size, sizes = index_size(db), []
    for round in range(10):
        delete(db, rows, "id IN (SELECT id FROM train WHERE x IS NOT NULL ORDER BY id LIMIT 600)")
        add(db, rows, blobs(rng, 600, 40) + round)
        assert vacuum(db)
        sizes.append(index_size(db))
    assert sizes[-1] == sizes[4] <= 2.5 * first_size
    assert_exact(db, rows, blobs(rng, 3, 40))


def test_rows_that_come_and_go_count_too(db, rng):
    """There are never enough of them at once, but each lot leaves holes in other chains."""
    vectors = blobs(rng, 3000, 40)
    rows = create_table(db, vectors, "TEMP")
    create_index(db)
    first_size = index_size(db)
    for center in vectors[:40]:
        delete(db, rows, "id >= 3000")
        add(db, rows, (center + rng.normal(size=(290, 40)) / 100).astype("f4"))
        vacuum(db)
    assert index_size(db) <= 2.5 * first_size

    db.run("REINDEX INDEX train_x")
    with db.connection.transaction(force_rollback=True):
        add(db, dict(rows), vectors[[0] * 1000])
    assert vacuum(db) == "3290 rows in 16 clusters"


def test_an_emptied_index_takes_new_rows(db, rng):
    rows = create_table(db, [*blobs(rng, 400), None], "TEMP")
    create_index(db)
    delete(db, rows, "x IS NOT NULL")
    assert vacuum(db) == "0 rows in 0 clusters"
    assert_exact(db, rows, blobs(rng, 1))
    add(db, rows, blobs(rng, 50))
    assert_exact(db, rows, blobs(rng, 2))


def test_rows_that_others_may_see_are_kept(db, rng):
    """The pages have room for HOT updates, which add no entries."""
    rows = create_table(db, blobs(rng, 400), clause=MANUAL.replace(")", ", fillfactor = 40)"))
    create_index(db)
    with Database(db.name) as writer, Database(db.name) as other:
        db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        earlier = dict(rows)
        delete(other, rows, "tenant < 5")
        other.run("UPDATE train SET y = 1")
        with writer.connection.transaction():
            add(writer, rows, blobs(rng, 300))
            assert vacuum(other) == "700 rows in 16 clusters"
        assert_exact(db, earlier, blobs(rng, 2))
        db.run("COMMIT")
    assert_exact(db, rows, blobs(rng, 2))


@pytest.mark.parametrize("nreturned", [1, 700, 1003])
def test_a_cursor_outlives_its_pages(db, rng, nreturned):
    """The second reorganizing overwrites the generation that the cursor began in."""
    rows = create_table(db, [*blobs(rng, 1000), *[None] * 5], clause=MANUAL)
    create_index(db)
    [query] = blobs(rng, 1)
    expected = nearest(rows, query, k=None)
    db.run(f"BEGIN; DECLARE near CURSOR FOR SELECT id, x <-> '{query.tolist()}' FROM train"
           " ORDER BY 2")
    found = db.rows(f"FETCH {nreturned} FROM near")
    with Database(db.name) as other:
        for _ in range(3):
            add(other, rows, blobs(rng, 300))
            assert vacuum(other)
    found += db.rows("FETCH ALL FROM near")
    assert found[:1000] == expected
    assert sorted(found[1000:]) == [(id, None) for id in range(1000, 1005)]


def test_a_partial_index_on_an_expression(db, rng):
    create_table(db, [], "TEMP")
    db.run("CREATE INDEX train_x ON train USING cknn ((x + x)) WITH (clusters = 5) WHERE id < 400")
    vectors = blobs(rng, 600)
    insert(db, dict(enumerate(vectors)))
    assert vacuum(db) == "400 rows in 5 clusters"
    db.run("SELECT cknn_check_index('train_x')")
    db.set("enable_sort", "off")
    found = db.rows(
        "SELECT id, (x + x) <-> %s::cvector FROM train WHERE id < 400 ORDER BY 2",
        vectors[0].tolist(),
    )
    assert found == nearest(dict(enumerate(2 * vectors[:400])), vectors[0], k=None)


def test_parallel_vacuum(db, rng):
    rows = create_table(db, blobs(rng, 600), clause=MANUAL)
    create_index(db)
    db.run("CREATE INDEX other_x ON train USING cknn (x cvector_cosine_ops)")
    db.set("min_parallel_index_scan_size", 0)
    delete(db, rows, "tenant = 0")
    add(db, rows, blobs(rng, 300))
    db.outwait_transactions()
    assert vacuum(db, ", PARALLEL 2")
    assert any("parallel vacuum worker" in notice for notice in db.notices)
    assert_exact(db, rows, blobs(rng, 2))
    db.run("SELECT cknn_check_index('other_x')")


def test_a_row_whose_toast_went_with_a_later_version(db, rng):
    """The deleter is older than the snapshot that is open, and the updater is newer."""
    rows = create_table(db, blobs(rng, 20, 784), clause=MANUAL)
    create_index(db)
    db.run("CREATE INDEX ON train (y)")
    toast = db.value("SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 'train'")
    with Database(db.name) as deleter, Database(db.name) as bystander:
        deleter.run("BEGIN; SELECT pg_current_xact_id()")
        bystander.run("BEGIN; SELECT pg_current_xact_id()")
        db.run("UPDATE train SET y = -1 WHERE id < 10")
        delete(deleter, rows, "id < 10")
        deleter.run("COMMIT")
        db.run(f"VACUUM {toast}")
        add(db, rows, blobs(rng, 300, 784))
        assert vacuum(db)
    assert_exact(db, rows, blobs(rng, 2, 784))


def test_an_error_names_the_option_that_avoids_it(db, rng):
    rows = create_table(db, [], "TEMP")
    create_index(db)
    add(db, rows, blobs(rng, 1000))
    db.set("temp_file_limit", "16kB")
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded, match='option "reorganize"'):
        vacuum(db)
    db.run("ALTER INDEX train_x SET (reorganize = off)")
    assert vacuum(db) == ""
    db.run("ALTER INDEX train_x RESET (reorganize); RESET temp_file_limit")
    assert vacuum(db) == "1000 rows in 16 clusters"
    assert_exact(db, rows, blobs(rng, 2))


def test_parallel_vacuum_passes_over_an_unsafe_expression(db, rng):
    rows = create_table(db, [], clause=MANUAL)
    db.run("""
        CREATE FUNCTION guarded(x cvector) RETURNS cvector IMMUTABLE LANGUAGE plpgsql
        AS $$ BEGIN RETURN x; EXCEPTION WHEN others THEN RETURN NULL; END $$;
        CREATE INDEX train_x ON train USING cknn (guarded(x)) WITH (clusters = 5);
        CREATE INDEX ON train (y);
        CREATE INDEX ON train (tenant);
        SET min_parallel_index_scan_size = 0""")
    add(db, rows, blobs(rng, 300))
    assert vacuum(db, ", PARALLEL 2") == ""
    assert vacuum(db, ", PARALLEL 0") == "300 rows in 5 clusters"
