"""What a search does to its backend: threads and memory, as Linux reports them."""

import re
import subprocess
import sys

import pytest

from database import Database

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

WORK_MEM_KB = 4096


@pytest.fixture
def after_blas_search(db, rng):
    db.create_points("train", rng.normal(size=(2000, 64)), rng.integers(3, size=2000))
    db.create_model()
    db.set("cknn.kernel", "blas")
    db.use_workers(0)
    db.call("cknn_classify_batch", "model")
    stats = db.stats()
    assert stats.kernel == "blas" and stats.exact_distances < 2000**2 / 10


def test_backend_keeps_one_thread(db, after_blas_search):
    assert db.status("Threads") == "1"


def test_no_other_blas_can_stand_in(db, after_blas_search):
    """With no BLAS symbol left to the loader, a threaded one in the process goes unused."""
    maps = db.proc("maps")
    library = re.search(r"/.*/cknn\.so", maps)[0]

    symbols = subprocess.check_output(["nm", "--dynamic", library], text=True)

    assert "cknn_project" in symbols
    assert not re.findall(r"\b(?:cblas_|openblas_|sgemm|pthread_create)\w*", symbols)
    assert "/cknn-openblas.so" in maps


def create_rows(db, name, nrows, ndims, label_nbytes):
    db.run(f"""
        CREATE UNLOGGED TABLE {name} (id int PRIMARY KEY, x cvector, y text);
        INSERT INTO {name}
        SELECT i, cknn_project(ARRAY[sin(i), cos(i * 0.37), i / 1e4], 'gaussian(3,{ndims},0)'),
               rpad(i::text, {label_nbytes}, '.')
        FROM generate_series(1, {nrows}) i""")


def peak_growth_kb(db, statement):
    """Return a statement's value, and how far it grows a new backend's address space."""
    with Database(db.name) as fresh:
        fresh.use_workers(0)
        fresh.set("cknn.work_mem", WORK_MEM_KB)
        fresh.set("work_mem", "1MB")
        # OpenBLAS reserves, on first use, a large buffer that it hardly touches.
        fresh.run("SELECT count(*) FROM cknn_classify_batch('warm_up')")
        before = fresh.memory_kb("VmSize")
        value = fresh.value(statement)
        return value, fresh.memory_kb("VmPeak") - before


BATCH = "SELECT count(label) FROM cknn_classify_batch('model', 'queries')"
PER_ROW = "SELECT count(cknn_predict_label('model', x)) FROM queries"


# Each case would take 40 MB or more, were everything held at once.
@pytest.mark.parametrize("statement, nrows, nqueries, ndims, k, label_nbytes", [
    pytest.param(BATCH, 40_000, 100, 256, 5, 4, id="many rows"),
    pytest.param(BATCH, 100, 40_000, 256, 5, 4, id="many queries"),
    pytest.param(BATCH, 1000, 2000, 4, 1000, 4, id="large k"),
    pytest.param(BATCH, 1000, 300, 4, 5, 100_000, id="wide labels"),
    pytest.param(BATCH, 100, 100, 100_000, 5, 4, id="wide vectors"),
    pytest.param(PER_ROW, 40_000, 3, 256, 5, 4, id="per row, many rows"),
    pytest.param(PER_ROW, 100, 20_000, 256, 5, 4, id="per row, many queries"),
    pytest.param(PER_ROW, 1000, 3, 4, 5, 100_000, id="per row, wide labels"),
])
def test_memory_is_bounded(db, statement, nrows, nqueries, ndims, k, label_nbytes):
    create_rows(db, "small", 500, 256, 4)
    create_rows(db, "train", nrows, ndims, label_nbytes)
    create_rows(db, "queries", nqueries, ndims, 1)
    db.create_model("warm_up", source="small")
    db.create_model(k=k)

    count, growth_kb = peak_growth_kb(db, statement)

    assert count == nqueries
    assert growth_kb < 3 * WORK_MEM_KB


@pytest.mark.parametrize("options", [{}, {"dims": 2, "candidates": 1000}], ids=str)
def test_memory_is_bounded_when_queries_share_few_rows(db, options):
    create_rows(db, "small", 500, 256, 4)
    create_rows(db, "train", 1000, 4, 4)
    create_rows(db, "queries", 1500, 4, 1)
    db.run("ANALYZE train")
    db.create_model("warm_up", source="small")
    db.create_model(k=1000, **options)

    count, growth_kb = peak_growth_kb(db, BATCH)

    assert count == 1500 and growth_kb < 1.5 * WORK_MEM_KB


def test_memory_is_flat_over_many_calls(db):
    db.run("CREATE TABLE train AS SELECT i AS id, i AS x, i AS y FROM generate_series(1, 99) i")
    db.create_model()
    calls = "SELECT count(*) FROM (SELECT generate_series(1, %s) i) s, cknn_classify('model', i)"
    db.run(calls, 100)
    before = db.memory_kb("VmHWM")

    assert db.value(calls, 30_000) == 30_000
    assert db.memory_kb("VmHWM") - before < 4096
