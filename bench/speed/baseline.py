"""A second server, set up like the first, that runs the last release."""

import os
import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from cluster import Server, extra_server, main_server
from database import Database
from speed import server

VERSION = "0.2.0"  # tools/stage-baseline names its commit
STAGE = Path(__file__).resolve().parents[2] / "tools" / "stage-baseline"
NO_HISTORY_STATUS = 3


def start(resources: ExitStack) -> Server | None:
    """Return None if the history lacks that version."""
    if not (paths := _install()):
        return None
    settings = {**server.SETTINGS, **paths, "listen_addresses": ""}
    second = resources.enter_context(extra_server("baseline", settings))
    with Database(server=second) as db:
        db.run(f"CREATE EXTENSION cknn SCHEMA public VERSION '{VERSION}'")
        db.run("CREATE EXTENSION pg_prewarm SCHEMA public")
        db.run(f"CREATE SCHEMA {server.SCHEMA}")
        if f"{paths['dynamic_library_path']}/cknn.so" not in db.proc("maps"):
            raise RuntimeError(f"the second server did not load the library of {VERSION}")
    return second


@cache
def _install() -> dict[str, str] | None:
    """Return the settings that lead a server to the files, which tools/with-server removes."""
    folder = main_server().folder.resolve().with_name("baseline")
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
