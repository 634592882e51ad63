"""The psql script that repeats a trial, written as its two connections run it."""

import shlex
from collections.abc import Sequence

from cluster import Server
from database import Database, Row

ROLES = ["alice", "bob"]

INSTALL = [
    "CREATE EXTENSION cknn",
    *(f"CREATE ROLE {role} IN ROLE pg_read_all_data" for role in ROLES),
]
SETTINGS = "SET jit = off; SET statement_timeout = '60s'; SET client_min_messages = error"


def literal(value: object) -> str:
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


class Session:
    """The main connection asks every query, so it holds whatever cknn caches."""

    def __init__(self, shards: Sequence[Server]) -> None:
        self.shards = shards
        self.script = [f"{statement};" for statement in [*INSTALL, SETTINGS]]
        self._prepared: dict[str, str] = {}
        self._main, self._other = _connect(), _connect()

    def close(self) -> None:
        self._main.connection.close()
        self._other.connection.close()

    def install(self) -> None:
        for statement in INSTALL:
            self.run(statement)
        self.run_on_shards("CREATE EXTENSION cknn")
        self.run("CREATE EXTENSION postgres_fdw")
        for number, shard in enumerate(self.shards):
            self._main.create_foreign_server(f"shard{number}", shard, batch_size=1000)

    def note(self, text: str) -> None:
        self.script.append(f"-- {text}")

    def run(self, statement: str) -> list[Row]:
        self.script.append(f"{statement};")
        return _rows(self._main, statement)

    def prepare(self, statement: str) -> str:
        """Return the statement's name, which is an old one if it was prepared before."""
        if statement not in self._prepared:
            self._prepared[statement] = f"prepared_{len(self._prepared)}"
            self.run(f"PREPARE {self._prepared[statement]} AS {statement}")
        return self._prepared[statement]

    def run_elsewhere(self, statement: str) -> list[Row]:
        """Run a statement on the second connection."""
        self.script.append(f"\\! psql -Xc {shlex.quote(statement.replace(chr(10), ' '))}")
        return _rows(self._other, statement)

    def run_on_shards(self, statement: str) -> None:
        """The script only notes these, so a trial with shards is repeated by its seed."""
        self.note(f"On each shard: {statement}")
        for shard in self.shards:
            with _connect(shard) as db:
                db.run(statement)


def _connect(server: Server | None = None) -> Database:
    """The driver prepares nothing, since the script could not repeat that."""
    db = Database(server=server, prepare_threshold=None)
    db.run(SETTINGS)
    return db


def _rows(db: Database, statement: str) -> list[Row]:
    cursor = db.run(statement)
    return cursor.fetchall() if cursor.description else []
