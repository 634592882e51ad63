"""Each build that run.sh has made, in a server that is restarted to take it."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
import pytest
from numpy.typing import NDArray

from cluster import main_server
from database import Database

Rows = NDArray[Any]
Ids = list[tuple[int]]

WORK = Path(os.environ["CKNN_OPENBLAS_WORK"])
SERVER = main_server()
BUILDS = sorted(path.name for path in (WORK / "builds").iterdir())
GCC_BUILDS = [build for build in BUILDS if build.startswith("gcc")]
MODULE = "cknn-openblas.so"

THREADS_WANTED = {f"{name}_NUM_THREADS": "4" for name in ("OPENBLAS", "GOTO", "OMP")}
THREADS_FATAL = {"LD_PRELOAD": str(WORK / "no_threads.so")}

# Large enough for OpenBLAS to take its buffer, and to use threads if it may
NROWS, NDIMS, RANK = 600, 200, 6
SEARCH = "SELECT id::int FROM cknn_neighbors_batch('model', 'queries') ORDER BY query_id::int, rank"


def connect() -> Database:
    return Database(options="-c cknn.kernel=blas")


def restart(libdir: Path, build: str, environment: dict[str, str], preload: str = "") -> None:
    SERVER.stop()
    for library in (WORK / "builds" / build).rglob("*.so"):
        shutil.copy(library, libdir)
    SERVER.start({"jit": "off", "shared_preload_libraries": preload}, environment)


@pytest.fixture(scope="module")
def libdir() -> Path:
    with connect() as db:
        return Path(db.value("SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'"))


@pytest.fixture(scope="module")
def rows() -> Rows:
    """They vary along a few directions, each less than the last."""
    rng = np.random.default_rng(1)
    directions = np.linalg.qr(rng.normal(size=(NDIMS, RANK)))[0].T
    signal = rng.normal(size=(NROWS, RANK)) * 100 * 0.7 ** np.arange(RANK)
    rows = (signal @ directions + rng.normal(0, 0.01, (NROWS, NDIMS))).astype(np.float32)
    with connect() as db:
        db.run(f"""
            CREATE EXTENSION cknn;
            CREATE TABLE points (id int PRIMARY KEY, x cvector({NDIMS}), y bool)
                WITH (parallel_workers = 2);
            CREATE VIEW queries AS SELECT id, x FROM points WHERE id < 200;
            CREATE FUNCTION neighbor_threads() RETURNS int AS '{WORK}/neighbor' LANGUAGE C;
            CREATE FUNCTION neighbor_getenv(text) RETURNS text AS '{WORK}/neighbor' LANGUAGE C""")
        db.copy_rows("points", zip(range(NROWS), rows.tolist(), (signal[:, -1] > 0).tolist()))
        db.run("SELECT cknn_create_model('model', 'classification', 'points', 'x', 'y', k=>3)")
    return np.array(rows, dtype=np.float64)


@pytest.fixture(scope="module")
def nearest(rows: Rows) -> Ids:
    return [(id,) for row in rows[:200] for id in ((rows - row) ** 2).sum(axis=1).argsort()[:3]]


def check_lapack(db: Database, rows: Rows) -> None:
    with db.connection.transaction(force_rollback=True):
        db.run("SELECT cknn_learn_projection('p', 'points', 'x', %s)", RANK)
        found = db.rows("SELECT cknn_project(x, 'p')::real[] FROM points ORDER BY id")
    expected = rows @ np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[2][:RANK].T
    scores = np.array(found)[:, 0]
    np.testing.assert_allclose(abs(scores - scores[0]), abs(expected - expected[0]), atol=0.05)

    # Whitening uses Cholesky.  It must bring out the weakest direction, which is the label's.
    with db.connection.transaction(force_rollback=True):
        db.run("""SELECT cknn_create_model('white', 'classification', 'points', 'x', 'y',
                                           method => 'supervised', dims => 2, k => 9)""")
        assert db.value("SELECT avg((cknn_predict_label('white', x)::bool = y)::int)"
                        " FROM points") > 0.9


def test_the_guard_kills_a_process_that_starts_a_thread() -> None:
    script = "import threading; threading.Thread().start()"
    result = subprocess.run([sys.executable, "-c", script], env=THREADS_FATAL, cwd=WORK)

    assert result.returncode == -signal.SIGSYS


@pytest.mark.parametrize("preload", ["", "cknn"], ids=["on use", "preloaded"])
@pytest.mark.parametrize("build", BUILDS)
def test_right_answers_on_one_thread(
    libdir: Path, rows: Rows, nearest: Ids, build: str, preload: str
) -> None:
    restart(libdir, build, THREADS_WANTED | THREADS_FATAL | {"OMP_PROC_BIND": "true"}, preload)
    threads, link = build.split("-")[2:]

    with connect() as db:
        cpus = db.status("Cpus_allowed_list")
        assert (MODULE in db.proc("maps")) == bool(preload)

        db.run("SET max_parallel_workers_per_gather = 0")
        assert db.rows(SEARCH) == nearest
        check_lapack(db, rows)

        db.run("RESET max_parallel_workers_per_gather; SET parallel_setup_cost = 0;"
               "SET parallel_leader_participation = off")
        assert db.rows(SEARCH) == nearest
        assert db.value("SELECT workers FROM cknn_stats()") > 0

        # LLVM's OpenMP runtime leaves this file once it has started.
        assert not list(Path("/dev/shm").glob(f"__KMP_*_{db.pid}_*"))

        # Debian's alternatives must not have swapped the library.
        folders = set(re.findall(r"openblas-(\w+)/(?:lib/)?libopenblas", db.proc("maps")))
        assert folders == ({threads} if link == "shared" else set())
        assert (db.status("Threads"), db.status("Cpus_allowed_list")) == ("1", cpus)


@pytest.mark.parametrize("build", GCC_BUILDS)
def test_any_limit_on_memory_gives_an_error_or_the_answer(
    libdir: Path, rows: Rows, nearest: Ids, build: str
) -> None:
    restart(libdir, build, THREADS_FATAL)
    errors = []

    with connect() as db:
        db.run("LOAD 'cknn'; SET max_parallel_workers_per_gather = 0")
        size = int(db.status("VmSize")) << 10
        # Near 40 MB, the libraries would just fit, and leave their constructors nothing.
        for room_mb in [8, 20, *range(32, 50), *range(50, 600, 6)]:
            # OpenBLAS's loop is deaf to cancels, so a limit on CPU time ends a hang.
            SERVER.run("prlimit", f"--pid={db.pid}", "--cpu=60",
                       f"--as={size + (room_mb << 20)}:")
            try:
                assert db.rows(SEARCH) == nearest
                break
            except psycopg.errors.OutOfMemory as error:
                errors.append(str(error))
        else:
            pytest.fail(f"no limit was enough: {errors[-1]}")
        SERVER.run("prlimit", f"--pid={db.pid}", "--as=unlimited:")
        check_lapack(db, rows)

    assert "OpenBLAS" in "".join(errors)


@pytest.mark.parametrize("build", GCC_BUILDS)
def test_another_user_of_openblas_is_left_alone(libdir: Path, nearest: Ids, build: str) -> None:
    restart(libdir, build, {"OPENBLAS_NUM_THREADS": "2"})
    look = """SELECT neighbor_threads(), neighbor_getenv('OPENBLAS_NUM_THREADS'),
                     neighbor_getenv('OMP_NUM_THREADS'), neighbor_getenv('PGDATA')"""

    with connect() as earlier, connect() as later:
        alone = earlier.rows(look), earlier.status("Threads")
        for db in earlier, later:
            db.run("SET max_parallel_workers_per_gather = 0")
            assert db.rows(SEARCH) == nearest
            assert (db.rows(look), db.status("Threads")) == alone


def test_a_missing_module_is_an_error_until_it_is_back(libdir: Path, nearest: Ids) -> None:
    restart(libdir, BUILDS[0], {})

    with connect() as db:
        (libdir / MODULE).rename(libdir / "away")
        with pytest.raises(psycopg.errors.SystemError, match=f"(?s)load OpenBLAS.*{MODULE}"):
            db.run(SEARCH)
        (libdir / "away").rename(libdir / MODULE)
        assert db.rows(SEARCH) == nearest
