"""Sets up the throwaway server of tools/with-server, the same for every contender."""

import os
from collections.abc import Mapping

from psycopg.rows import tuple_row

from cluster import Server, main_server
from database import Database

SCHEMA = "section"
CPUS = len(os.sched_getaffinity(0))

SETTINGS = {
    "shared_buffers": "4GB",  # holds all the tables and indexes of any section
    "maintenance_work_mem": "1GB",  # holds an HNSW graph while it is built
    "work_mem": "64MB",
    "max_parallel_workers_per_gather": str(CPUS),
    "max_parallel_maintenance_workers": str(CPUS),
    "max_worker_processes": str(max(CPUS, 16)),
    "max_parallel_workers": str(max(CPUS, 16)),
    "max_locks_per_transaction": "256",  # enough to drop a thousand partitions at once
    "jit": "off",  # the time goes to distance functions, which it cannot improve
    # Neither vacuum nor a checkpoint may start during a timed run.
    "autovacuum": "off",
    "checkpoint_timeout": "1d",
    "max_wal_size": "8GB",
}


def connect(settings: Mapping[str, object] = {}, server: Server | None = None) -> Database:
    """Rows are plain tuples, which add least to a single query's time."""
    db = Database(server=server, row_factory=tuple_row)
    db.set("search_path", f"{SCHEMA}, public")
    for name, value in settings.items():
        db.set(name, value)
    return db


def prepare() -> None:
    """Restart the server with SETTINGS, and create the extensions."""
    main = main_server()
    main.stop()
    main.start(SETTINGS)

    with Database() as db:
        for extension in ("cknn", "vector", "pg_prewarm"):
            db.run(f"CREATE EXTENSION {extension} SCHEMA public")


def describe() -> dict[str, str]:
    with Database() as db:
        version = "SELECT extversion FROM pg_extension WHERE extname = %s"
        return {
            "PostgreSQL": db.value("SHOW server_version"),
            "Settings": ", ".join(f"`{name}={value}`" for name, value in SETTINGS.items()),
            "cknn": db.value(version, "cknn"),
            "pgvector": db.value(version, "vector"),
        }
