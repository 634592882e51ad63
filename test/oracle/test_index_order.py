"""Whatever the index returns is in order: under several keys, cknn.probes and little memory."""

import numpy as np
import pytest

import reference
from indexed import (
    OPERATORS, assert_whole_order, blobs, create_index, create_table, each_metric, insert, nearest,
    order_by, search, without_index,
)

DISTANCE = "x <-> '[2.3, 2.6, 2.4]'"


def by_index(db, statement):
    assert "Order By" in str(db.rows(f"EXPLAIN {statement}"))
    return db.rows(statement)


def by_scan(db, statement):
    with without_index(db):
        return db.rows(statement)


def create_grid(db, rng, partitioned=False):
    """Points of a small grid, so that distances tie within and between clusters"""
    rows = dict(enumerate([*rng.integers(6, size=(1200, 3)).astype("f4"), None, None]))
    create_table(db, [], clause="PARTITION BY HASH (id)" if partitioned else "")
    for i in range(3 * partitioned):
        db.run(f"CREATE TABLE p{i} PARTITION OF train FOR VALUES WITH (MODULUS 3, REMAINDER {i})")
    insert(db, rows)
    create_index(db)
    db.run("ANALYZE train")
    return rows


@each_metric
@pytest.mark.parametrize("work_mem", ["64kB", "1MB"])
def test_several_keys(db, rng, metric, work_mem):
    rows = create_grid(db, rng)
    db.run("CREATE INDEX ON train USING cknn (x cvector_cosine_ops) WITH (clusters = 16)")
    db.set("cknn.work_mem", work_mem)
    ctids = dict(db.rows("SELECT id, ctid::text FROM train"))
    a, b, c = np.array([[2, 2, 2], [0, 1, 5], [9, 1, 0]], "f4")

    vectors = np.array([x for x in rows.values() if x is not None])

    def distances(query):
        """By id, with infinity for NULL"""
        known = [] if query is None else list(getattr(reference, metric)(vectors, query))
        return known + [np.inf] * (len(rows) - len(known))

    for queries in [(a, b), (a, b, c), (None, b), (a, None, c), (None, None)]:
        keys = ", ".join(
            f"x {OPERATORS[metric]} (SELECT {'NULL' if q is None else repr(str(q.tolist()))}"
            "::cvector)" for q in queries
        )
        found = by_index(db, f"SELECT id, ctid::text FROM train ORDER BY {keys} FOR UPDATE")
        assert sorted(found) == sorted(ctids.items())
        by_id = list(zip(*map(distances, queries)))
        order = [by_id[id] for id, _ in found]
        assert order == sorted(order)


@pytest.mark.parametrize("partitioned", [False, True])
def test_probes_leave_other_plans_exact(db, rng, partitioned):
    create_grid(db, rng, partitioned)
    db.set("cknn.probes", 1)
    db.set("enable_hashagg", "off")
    for statement in [
        f"SELECT {DISTANCE} FROM train ORDER BY 1",
        f"SELECT {DISTANCE} FROM train ORDER BY 1 OFFSET 10",
        f"SELECT {DISTANCE} FROM train ORDER BY 1 LIMIT 300 FOR UPDATE",
        f"SELECT {DISTANCE}, count(*) FROM train GROUP BY 1 ORDER BY 1 LIMIT 100",
        f"SELECT DISTINCT {DISTANCE} FROM train ORDER BY 1 LIMIT 100",
        f"SELECT rank() OVER (ORDER BY {DISTANCE}) FROM train LIMIT 500",
        f"SELECT d, count(*) FROM (SELECT {DISTANCE} AS d FROM train ORDER BY 1) s"
        " GROUP BY 1 ORDER BY 1 LIMIT 100",
    ]:
        assert by_index(db, statement) == by_scan(db, statement), statement


@pytest.mark.parametrize("partitioned", [False, True])
def test_probes_fill_a_limit_in_order(db, rng, partitioned):
    """Each limit needs several rounds of clusters."""
    rows = create_grid(db, rng, partitioned)
    db.set("cknn.probes", 1)
    select = f"SELECT id, {DISTANCE} AS d FROM train"
    exact = by_scan(db, f"{select} ORDER BY d")

    for statement, count in [
        (f"{select} ORDER BY d LIMIT 300", 300),
        (f"{select} ORDER BY d LIMIT 300 OFFSET 100", 300),
        (f"{select} WHERE id + 0 < 50 ORDER BY d LIMIT 40", 40),
        (f"{select} ORDER BY d LIMIT 2000", len(rows)),
        (f"SELECT s.* FROM (VALUES (300)) v (n), LATERAL ({select} ORDER BY d LIMIT n) s", 300),
    ]:
        found = by_index(db, statement)
        assert len(set(found)) == len(found) == count and set(found) <= set(exact)
        distances = [np.inf if row.d is None else row.d for row in found]
        assert distances == sorted(distances)

    found = by_index(db, f"{select} ORDER BY d LIMIT 300")
    assert [row.d for row in found] != [row.d for row in exact[:300]]
    groups = by_index(db, f"SELECT d FROM ({select} ORDER BY d LIMIT 300) s GROUP BY d")
    assert [row.d for row in groups] == sorted({row.d for row in found})

    tied = [row.d for row in by_index(db, f"{select} ORDER BY d FETCH FIRST 300 ROWS WITH TIES")]
    assert tied == sorted(tied) and tied[299] == tied[-1]

    # Only from 16 on can the index serve this, through an incremental sort.
    found = [(row.d, row.id) for row in db.rows(f"{select} ORDER BY d, id LIMIT 300")]
    assert found == sorted(found) and len(found) == 300
    assert len(db.rows(f"{select} ORDER BY d, random() LIMIT 300")) == 300


def test_probes_leave_a_cursor_updatable(db, rng):
    create_grid(db, rng)
    db.set("cknn.probes", 1)
    db.set("enable_seqscan", "off")
    db.run(f"BEGIN; DECLARE near CURSOR FOR SELECT id FROM train ORDER BY {DISTANCE} LIMIT 5")
    fetched = db.value("FETCH near")
    assert db.value("DELETE FROM train WHERE CURRENT OF near RETURNING id") == fetched
    db.run("COMMIT")


def test_probes_reach_prepared_statements(db, rng):
    create_grid(db, rng)
    db.run(f"PREPARE near AS SELECT {DISTANCE} FROM train ORDER BY 1 LIMIT 300")
    exact = db.column("EXECUTE near")
    for _ in range(2):
        db.run("SET cknn.probes = 1")
        found = db.column("EXECUTE near")
        assert found == sorted(found) and len(found) == 300
        assert found != exact
        db.run("RESET cknn.probes")
        assert db.column("EXECUTE near") == exact


@each_metric
def test_little_memory(db, rng, metric):
    """A few rows come from the entries that were kept, and the rest from the table."""
    rows = create_table(db, [*rng.normal(size=(6000, 8)).astype("f4"), *[None] * 2500])
    create_index(db, metric, clusters=2)
    db.set("cknn.work_mem", "64kB")
    query = rng.normal(size=8).astype("f4")
    with db.connection.transaction():
        before = db.table_scans()
        assert order_by(db, query, metric, limit=50) == nearest(rows, query, metric, 50)
        assert db.table_scans() == before
        assert_whole_order(db, rows, query, metric)
        assert db.table_scans() == before + 2

    db.set("cknn.probes", 1)
    assert sorted(id for id, _ in order_by(db, query, metric, limit=9000)) == list(rows)


@pytest.mark.parametrize("key, where", [("x", "true"), ("(x + x)", "true"), ("x", "tenant < 5")])
def test_center_far_from_the_rows(db, rng, key, where):
    """The entries cannot tell rows apart, so the scan soon stops fetching them one by one."""
    create_table(db, [])
    db.run(f"CREATE INDEX train_x ON train USING cknn ({key}) WHERE {where}")
    db.set("enable_sort", "off")
    with db.connection.transaction(force_rollback=True):
        insert(db, {0: np.full(12, 99999.0)})
    insert(db, dict(enumerate([*blobs(rng, 4000), None])))
    db.run("UPDATE train SET y = 1 WHERE id % 7 = 0; DELETE FROM train WHERE id % 11 = 0")

    statement = f"SELECT id, ctid FROM train WHERE {where} ORDER BY {key} <-> '{[1] * 12}'"
    fetched = "SELECT pg_stat_get_xact_tuples_fetched('train_x'::regclass)"
    blocks = "SELECT pg_stat_get_xact_blocks_fetched('train'::regclass)"
    expected = by_scan(db, statement)
    with db.connection.transaction():
        before = db.value(blocks), db.value(fetched)
        assert by_index(db, f"{statement} LIMIT 5") == expected[:5]
        assert db.value(blocks) - before[0] < len(expected) / 4
        assert db.value(fetched) - before[1] == 5
    assert by_index(db, statement) == expected


def test_rows_far_from_the_origin_need_no_table_scan(db, rng):
    create_table(db, [])
    create_index(db)
    rows = dict(enumerate(blobs(rng, 3000) + 9999))
    insert(db, rows)
    with db.connection.transaction():
        before = db.table_scans()
        assert order_by(db, rows[5], limit=5) == nearest(rows, rows[5], k=5)
        assert db.table_scans() == before


def test_budget_spares_other_scans(db, rng):
    """The policy's scan has an equal query, and costs far more than the search may spend."""
    rows = create_table(db, blobs(rng, 3000))
    create_index(db)
    db.run(f"""
        CREATE TABLE other AS TABLE train;
        CREATE INDEX ON other USING cknn (x);
        CREATE FUNCTION reads_all() RETURNS boolean STABLE SET enable_sort = off LANGUAGE sql
        RETURN (SELECT count(*) FROM (SELECT FROM other ORDER BY x <-> '{[0] * 12}') s) = 3000;
        ALTER TABLE train ENABLE ROW LEVEL SECURITY;
        CREATE POLICY every_row ON train USING ((SELECT reads_all()));
        ANALYZE train;
        RESET enable_sort;
        SET ROLE pg_read_all_data""")
    assert search(db, np.zeros(12)) == nearest(rows, np.zeros(12))
