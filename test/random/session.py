"""A trial's connections, and the psql script that repeats what they ran."""

import os
import shlex
from collections.abc import Sequence
from typing import Any

import psycopg

from cluster import LOOPBACK, Shard

ROLES = ["alice", "bob"]

INSTALL = [
    "CREATE EXTENSION cknn",
    *(f"CREATE ROLE {role} IN ROLE pg_read_all_data" for role in ROLES),
]
SETTINGS = "SET jit = off; SET statement_timeout = '60s'; SET client_min_messages = error"

Row = tuple[Any, ...]


def literal(value: object) -> str:
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


class Session:
    """The main connection asks every query, so it holds whatever cknn caches."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self.shards = shards
        self.script = [f"{statement};" for statement in [*INSTALL, SETTINGS]]
        self._prepared: dict[str, str] = {}
        host = os.environ["PGHOST"]  # set by tools/with-server; libpq's default will not do
        self._main, self._other = _connect(f"host={host}"), _connect(f"host={host}")

    def close(self) -> None:
        self._main.close()
        self._other.close()

    def install(self) -> None:
        for statement in INSTALL:
            self.run(statement)
        self.run_on_shards("CREATE EXTENSION cknn")
        self.run("CREATE EXTENSION postgres_fdw")
        for number, shard in enumerate(self.shards):
            self.run(
                f"CREATE SERVER shard{number} FOREIGN DATA WRAPPER postgres_fdw OPTIONS"
                f" (host '{LOOPBACK}', port '{shard.port}', extensions 'cknn',"
                " async_capable 'true', batch_size '1000');"
                f"CREATE USER MAPPING FOR PUBLIC SERVER shard{number}"
                f" OPTIONS (user '{os.environ['PGUSER']}', password '{shard.password}')"
            )

    def note(self, text: str) -> None:
        self.script.append(f"-- {text}")

    def run(self, statement: str) -> list[Row]:
        self.script.append(f"{statement};")
        return _rows(self._main.execute(statement))

    def prepare(self, statement: str) -> str:
        """Return the statement's name, which is an old one if it was prepared before."""
        if statement not in self._prepared:
            self._prepared[statement] = f"prepared_{len(self._prepared)}"
            self.run(f"PREPARE {self._prepared[statement]} AS {statement}")
        return self._prepared[statement]

    def run_elsewhere(self, statement: str) -> list[Row]:
        """Run a statement on the second connection."""
        self.script.append(f"\\! psql -Xc {shlex.quote(statement.replace(chr(10), ' '))}")
        return _rows(self._other.execute(statement))

    def run_on_shards(self, statement: str) -> None:
        """The script only notes these, so a trial with shards is repeated by its seed."""
        self.note(f"On each shard: {statement}")
        for shard in self.shards:
            with _connect(shard.conninfo) as connection:
                connection.execute(statement)


def _connect(conninfo: str) -> psycopg.Connection[Row]:
    connection = psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)
    connection.execute(SETTINGS)
    return connection


def _rows(cursor: psycopg.Cursor[Row]) -> list[Row]:
    return cursor.fetchall() if cursor.description else []
