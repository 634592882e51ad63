"""A connection that can tell how much memory its backend has taken, as Linux reports it."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

import psycopg


class Backend:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection

    def run(self, statement: str) -> None:
        self.connection.execute(statement)

    def row(self, statement: str) -> Any:
        return self.connection.execute(statement).fetchone()

    def value(self, statement: str) -> Any:
        return self.row(statement)[0]

    def memory_kb(self, field: str) -> int:
        """VmSize is the address space, touched or not, and VmPeak the most it has been."""
        status = self.value("SELECT pg_read_file('/proc/self/status')")
        return int(re.findall(rf"^{field}:\s*(\d+)", status, re.MULTILINE)[0])


@contextlib.contextmanager
def connect() -> Iterator[Backend]:
    """A new backend, which has cknn loaded and does all its work itself."""
    options = "-c search_path=scratch,public -c jit=off -c max_parallel_workers_per_gather=0"
    host = os.environ["PGHOST"]  # set by tools/with-server; libpq's default will not do
    with psycopg.connect(host=host, autocommit=True, options=options) as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS cknn SCHEMA public")
        connection.execute("SELECT cknn_dims(0)")
        yield Backend(connection)


@contextlib.contextmanager
def scratch_schema(setup: str) -> Iterator[None]:
    with connect() as owner:
        owner.run(f"CREATE SCHEMA scratch; {setup}")
        try:
            yield
        finally:
            owner.run("DROP SCHEMA scratch CASCADE")
