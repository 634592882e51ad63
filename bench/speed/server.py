"""Sets up the throwaway server of tools/with-server, the same for every contender."""

import os

import cluster
from speed.database import Database

CPUS = len(os.sched_getaffinity(0))

SETTINGS = {
    "shared_buffers": "4GB",  # holds all the tables and indexes of any section
    "maintenance_work_mem": "1GB",  # holds an HNSW graph while it is built
    "work_mem": "64MB",
    "max_parallel_workers_per_gather": str(CPUS),
    "max_parallel_maintenance_workers": str(CPUS),
    "max_locks_per_transaction": "256",  # enough to drop a thousand partitions at once
    "jit": "off",  # the time goes to distance functions, which it cannot improve
    # Neither vacuum nor a checkpoint may start during a timed run.
    "autovacuum": "off",
    "checkpoint_timeout": "1d",
    "max_wal_size": "8GB",
}


def prepare() -> None:
    """Restart the server with SETTINGS, and create the extensions."""
    settings = " ".join(f"-c {name}={value}" for name, value in SETTINGS.items())
    cluster.pg_ctl(cluster.server_folder(), "restart", "-o", settings)

    with Database() as db:
        for extension in ("cknn", "vector", "pg_prewarm"):
            db.run("CREATE EXTENSION {} SCHEMA public", [extension])


def describe() -> dict[str, str]:
    with Database() as db:
        version = "SELECT extversion FROM pg_extension WHERE extname = %s"
        return {
            "PostgreSQL": db.value("SHOW server_version"),
            "Settings": ", ".join(f"`{name}={value}`" for name, value in SETTINGS.items()),
            "cknn": db.value(version, values=["cknn"]),
            "pgvector": db.value(version, values=["vector"]),
        }
