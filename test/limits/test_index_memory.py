"""An index scan stays within cknn.work_mem, and many matrices in turn stay in their cache."""

import pytest

from database import Database

NROWS = 200_000

# Beside its rows, a scan has some fixed structures, and a sort that spills has buffers.
FIXED_KB = 384


@pytest.fixture(scope="module", autouse=True)
def points(module_db: Database) -> None:
    module_db.run(f"""
        CREATE TABLE points AS
        SELECT i AS id, cknn_project(ARRAY[i % 101, i % 103, i % 17, i % 7], 'gaussian(4,8,0)') AS x
        FROM generate_series(1, {NROWS}) i;
        CREATE INDEX ON points USING cknn (x) WITH (clusters = 2);
        CREATE TABLE equal AS SELECT id, '[1,1,1,1,1,1,1,1]'::cvector AS x FROM points;
        CREATE INDEX ON equal USING cknn (x) WITH (clusters = 2)""")


@pytest.mark.parametrize("table", ["points", "equal"])
@pytest.mark.parametrize("work_mem_kb", [64, 1024])
def test_scan_is_bounded(db: Database, table: str, work_mem_kb: int) -> None:
    db.run(f"SET cknn.work_mem = {work_mem_kb}; SET enable_sort = off; BEGIN")
    db.run(f"DECLARE near CURSOR FOR SELECT FROM {table} ORDER BY x <-> '{[0] * 8}'")
    nrows = 0
    for step in [1, 100, 1000, 10_000, 100_000, NROWS]:
        nrows += db.run(f"MOVE {step} IN near").rowcount
        used_kb = db.value("""
            SELECT sum(total_bytes) / 1024 FROM pg_backend_memory_contexts
            WHERE name ~ '^(cknn index|TupleSort|Caller tuples)'""")
        assert 0 < used_kb <= work_mem_kb + FIXED_KB
    assert nrows == NROWS


def project_in_turn(db: Database, nmatrices: int, ndims: int, ncalls: int) -> None:
    assert ncalls == db.value(f"""
        SELECT count(cknn_project(array_fill(1, ARRAY[{ndims}])::cvector,
                     format('gaussian({ndims},{ndims},%s)', i % {nmatrices})::cknn_projection))
        FROM (SELECT generate_series(1, {ncalls}) AS i) calls""")


def cached_matrices(db: Database) -> tuple[int, int]:
    """Their number, and their size in kB"""
    count, nbytes = db.row("""
        SELECT count(*), sum(total_bytes) FROM pg_backend_memory_contexts
        WHERE name = 'cknn matrix'""")
    return count, int(nbytes) // 1024


@pytest.mark.parametrize("nmatrices", [33, 200])
def test_matrices_used_in_turn_are_all_kept(db: Database, nmatrices: int) -> None:
    project_in_turn(db, nmatrices, 50, 4000)
    assert cached_matrices(db)[0] == nmatrices


def test_single_use_matrices_do_not_pile_up(db: Database) -> None:
    project_in_turn(db, 10**6, 4, 5000)
    before = db.memory_kb("VmPeak")
    project_in_turn(db, 10**6, 4, 50_000)
    assert cached_matrices(db)[0] == 1024
    assert db.memory_kb("VmPeak") - before < 1024


def test_large_matrices_are_limited_by_work_mem(db: Database) -> None:
    """Each takes 4 MB."""
    db.run("SET cknn.work_mem = '100MB'; BEGIN")
    project_in_turn(db, 33, 1024, 40)
    assert 90 * 1024 < cached_matrices(db)[1] <= 100 * 1024
    db.run("COMMIT")
    assert cached_matrices(db)[1] <= 64 * 1024
