"""A second server, set up like the first, that runs cknn 0.1.0."""

import os
import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import cluster
from speed import server
from speed.database import SCHEMA, Database

VERSION = "0.1.0"
STAGE = Path(__file__).resolve().parents[2] / "tools" / "stage-baseline"
NO_HISTORY_STATUS = 3


def start(resources: ExitStack) -> str | None:
    """Return the server's connection string, or None if the history lacks that version."""
    if not (paths := _install()):
        return None
    settings = {**server.SETTINGS, **paths, "listen_addresses": ""}
    conninfo = resources.enter_context(cluster.shard("baseline", settings)).conninfo
    with Database(conninfo=conninfo) as db:
        db.run("CREATE EXTENSION cknn SCHEMA public VERSION %s", values=[VERSION])
        db.run("CREATE EXTENSION pg_prewarm SCHEMA public")
        db.run("CREATE SCHEMA {}", [SCHEMA])
        loaded = Path(f"/proc/{db.connection.info.backend_pid}/maps").read_text()
        if f"{paths['dynamic_library_path']}/cknn.so" not in loaded:
            raise RuntimeError(f"the second server did not load the library of {VERSION}")
    return conninfo


@cache
def _install() -> dict[str, str] | None:
    """Return the settings that lead a server to the files, which tools/with-server removes."""
    folder = cluster.server_folder().resolve().with_name("baseline")
    staged = subprocess.run([STAGE, folder])
    if staged.returncode == NO_HISTORY_STATUS:
        return None
    staged.check_returncode()

    def path(option: str) -> str:
        system = subprocess.check_output([os.environ["PG_CONFIG"], option], text=True)
        return f"{folder}{system.strip()}"

    return {
        "extension_control_path": path("--sharedir"),
        "dynamic_library_path": path("--pkglibdir"),
    }
