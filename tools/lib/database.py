"""A connection to a throwaway server, with the shorthand that tests and benchmarks share."""

import json
import os
import re
import struct
import time
import uuid
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg.types.json import Jsonb

from cluster import LOOPBACK, Server, main_server

KERNELS = ["portable", "blas", "avx2", "avx512", "dotprod"]

COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + struct.pack(">ii", 0, 0)
COPY_TRAILER = struct.pack(">h", -1)
# libpq moves what is left of its buffer after each send, so one big write is quadratic.
COPY_CHUNK_NBYTES = 128 * 1024

DIGEST = "[-0-9a-f]{36}"

Row = Any  # a named tuple
Self = TypeVar("Self", bound="Database")


class Database:
    """Rows come back as named tuples, and notices collect in self.notices.

    In a statement, each %s stands for one of the parameters.  Names are not quoted.
    """

    def __init__(
        self, name: str | None = None, server: Server | None = None, **connection_options: Any
    ) -> None:
        """By default, connect to PGDATABASE on the server of tools/with-server."""
        main = main_server()  # refuses any environment but that of tools/with-server
        self.server = server or main
        connection_options.setdefault("row_factory", _named_rows)
        self.connection: psycopg.Connection[Row] = psycopg.connect(
            host=str(self.server.folder), port=self.server.port, dbname=name, autocommit=True,
            **connection_options,
        )
        self.name = self.connection.info.dbname
        self.pid = self.connection.info.backend_pid
        self.notices: list[str | None] = []
        self.connection.add_notice_handler(
            lambda notice: self.notices.append(notice.message_primary)
        )

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.connection.close()

    # Statements

    def run(self, statement: str, *parameters: object) -> psycopg.Cursor[Row]:
        return self.connection.execute(statement, parameters or None)

    def rows(self, statement: str, *parameters: object) -> list[Row]:
        return self.run(statement, *parameters).fetchall()

    def row(self, statement: str, *parameters: object) -> Row:
        [row] = self.rows(statement, *parameters)
        return row

    def column(self, statement: str, *parameters: object) -> list[Any]:
        return [value for [value] in self.rows(statement, *parameters)]

    def value(self, statement: str, *parameters: object) -> Any:
        [value] = self.row(statement, *parameters)
        return value

    def vectors(self, statement: str, *parameters: object) -> NDArray[np.float32]:
        """Return a column of real[] as a NumPy matrix."""
        cursor = self.connection.execute(statement, parameters, binary=True)
        return np.array([vector for [vector] in cursor], np.float32)

    def call(self, function: str, /, *positional: object, **named: object) -> list[Row]:
        """Return the rows of function(positional, ..., name => value, ...)."""
        arguments = ["%s"] * len(positional) + [f"{name} => %s" for name in named]
        statement = f"SELECT * FROM {function}({', '.join(arguments)})"
        return self.rows(statement, *positional, *named.values())

    def seconds(self, statement: str, *parameters: object) -> float:
        """Time a statement, until the client has every row."""
        start = time.perf_counter()
        self.run(statement, *parameters)
        return time.perf_counter() - start

    # The session, and its process as Linux reports it

    def set(self, name: str, value: object) -> None:
        self.run("SELECT set_config(%s, %s, false)", name, str(value))

    def use_kernel(self, kernel: str) -> bool:
        """Return False if the CPU lacks it."""
        self.run("SELECT cknn_dims(0)")  # until cknn is loaded, any value is accepted
        try:
            self.set("cknn.kernel", kernel)
        except psycopg.errors.InvalidParameterValue as error:
            assert "CPU" in (error.diag.message_detail or "")
            return False
        return True

    def use_workers(self, count: int, with_leader: bool = False) -> None:
        """Give even a tiny search count workers.  A leader could finish it before they start."""
        self.set("max_parallel_workers_per_gather", count)
        self.set("parallel_setup_cost", 0)
        self.set("parallel_leader_participation", with_leader)

    def outwait_transactions(self) -> None:
        """Return once every transaction that has written so far, autovacuum's too, has ended."""
        own = self.value("SELECT pg_current_xact_id()::text")
        while self.value("SELECT pg_snapshot_xmin(pg_current_snapshot()) <= %s::xid8", own):
            self.run("SELECT pg_sleep(0.01)")

    def table_scans(self, table: str = "train") -> int:
        """Compare two counts within a transaction, after which the server may reset them."""
        return int(self.value("SELECT pg_stat_get_xact_numscans(%s::regclass)", table))

    def proc(self, name: str) -> str:
        """Return a file of the backend's folder in /proc."""
        return str(self.value("SELECT pg_read_file(%s)", f"/proc/self/{name}"))

    def status(self, field: str) -> str:
        return str(re.findall(rf"^{field}:\s*(\S+)", self.proc("status"), re.MULTILINE)[0])

    def memory_kb(self, field: str) -> int:
        """VmSize is the address space, touched or not, and VmPeak the most it has been."""
        return int(self.status(field))

    # Tables

    def copy_rows(
        self, table: str, rows: Iterable[Sequence[object]], format: str = "text"
    ) -> None:
        """The table's name may be followed by a list of columns."""
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT {format})") as copy:
            for row in rows:
                copy.write_row(row)

    def create_table(self, name: str, columns: str, rows: Iterable[Sequence[object]]) -> None:
        """The table allows 4 workers, and a low fillfactor gives them pages to share."""
        self.run(f"CREATE TABLE {name} ({columns}) WITH (parallel_workers = 4, fillfactor = 20)")
        self.copy_rows(name, rows)

    def create_points(
        self, name: str, vectors: NDArray[Any], targets: NDArray[Any] | None = None,
        target_type: str = "int",
    ) -> None:
        """Create name(id, x, y) from NumPy arrays.  A row's id is its index."""
        values = [None] * len(vectors) if targets is None else targets.tolist()
        self.create_table(
            name,
            f"id int PRIMARY KEY, x cvector, y {target_type}",
            zip(range(len(vectors)), vectors.tolist(), values),
        )

    def load_points(
        self, name: str, vectors: NDArray[Any], targets: NDArray[Any],
        features: str = "x cvector", target: str = "y",
    ) -> None:
        """Like create_points, for many rows: it is fast, and the table has the default options.

        The features' type may also be pgvector's.  Targets are int or real.
        """
        target_type = "real" if targets.dtype.kind == "f" else "int"
        step = max(1, COPY_CHUNK_NBYTES // (4 * vectors.shape[1]))
        # FREEZE spares the first scan from rewriting every page, but needs a new table.
        with self.connection.transaction(), self.connection.cursor() as cursor:
            self.run(
                f"CREATE TABLE {name} (id int PRIMARY KEY, {features}, {target} {target_type})"
            )
            with cursor.copy(f"COPY {name} FROM STDIN (FORMAT binary, FREEZE)") as copy:
                copy.write(COPY_HEADER)
                for start in range(0, len(vectors), step):
                    chunk = slice(start, start + step)
                    copy.write(_binary_rows(start, vectors[chunk], targets[chunk]))
                copy.write(COPY_TRAILER)

    def create_foreign_server(self, name: str, server: Server, **options: object) -> None:
        """Let every role reach the server through postgres_fdw, as its superuser."""
        settings = {
            "host": LOOPBACK, "port": server.port, "extensions": "cknn", "async_capable": "true",
            **options,
        }
        listed = ", ".join(f"{option} '{value}'" for option, value in settings.items())
        self.run(f"CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw OPTIONS ({listed})")
        self.run(
            f"CREATE USER MAPPING FOR PUBLIC SERVER {name}"
            f" OPTIONS (user '{os.environ['PGUSER']}', password '{server.password}')"
        )

    # cknn

    def create_model(
        self, name: str = "model", task: str = "classification", source: str = "train",
        features: str = "x", target: str = "y", **options: object,
    ) -> None:
        self.call("cknn_create_model", name, task, source, features, target, **options)

    def alter_model(self, name: str = "model", **settings: object) -> None:
        self.call("cknn_alter_model", name, Jsonb(settings))

    def fit(self, model: str = "model") -> tuple[str, bytes, dict[str, Any]]:
        """Return a model's view, pipeline and statistics, less what differs between equal fits."""
        view = self.value("SELECT pg_get_viewdef(%s::regclass)", model)
        table = self.value("SELECT fit::text FROM cknn_models WHERE model = %s::regclass", model)
        sections = {
            name: self.value(
                f"SELECT string_agg(bytes, '' ORDER BY chunk) FROM {table} WHERE digest = %s",
                digest,
            )
            for name, digest in re.findall(f'"(pipeline|statistics)": "({DIGEST})"', view)
        }
        pipeline = sections.get("pipeline", b"")
        statistics = json.loads(sections.get("statistics", "{}"))
        for key in "salt", "trained_at":
            statistics.pop(key, None)
        return re.sub(DIGEST, "#", view), pipeline[:8] + pipeline[24:], statistics

    def neighbors(
        self, model: str = "model", queries: str | None = "queries", **options: object
    ) -> list[tuple[str, int, str, float]]:
        """Return a batch's (query id, rank, id, distance), in order."""
        found = self.call("cknn_neighbors_batch", model, queries, **options)
        return [(row.query_id, row.rank, row.id, row.distance) for row in by_query(found)]

    def matrix(self, projection: str) -> NDArray[np.float32]:
        return self.vectors(f"SELECT weights::real[] FROM {projection} ORDER BY component")

    def stats(self) -> Row:
        return self.row("SELECT * FROM cknn_stats()")


def by_query(rows: Iterable[Row]) -> list[Row]:
    """Put a batch's rows in order of their integer query ids.  Scopes change that order."""
    return sorted(rows, key=lambda row: int(row.query_id))


@contextmanager
def scratch_database(encoding: str = "UTF8") -> Iterator[str]:
    """Provide the name of a new, empty database."""
    name = f"cknn_{uuid.uuid4().hex}"
    with Database() as admin:
        admin.run(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")
        try:
            yield name
        finally:
            admin.run(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def scratch_schema(database_name: str | None, schema: str) -> Iterator[Database]:
    """Provide a connection that creates things in a new schema."""
    with Database(database_name, options=f"-c search_path={schema},public") as owner:
        owner.run(f"CREATE SCHEMA {schema}")
        try:
            yield owner
        finally:
            owner.run(f"DROP SCHEMA {schema} CASCADE")


def _named_rows(cursor: psycopg.Cursor[Row]) -> Callable[[Sequence[Any]], Row]:
    """Unlike psycopg's namedtuple_row, this accepts columns that share a name."""
    return _row_maker(tuple(column.name for column in cursor.description or ()))


@cache
def _row_maker(names: tuple[str, ...]) -> Callable[[Sequence[Any]], Row]:
    return namedtuple("Row", names, rename=True)._make  # type: ignore


def _binary_rows(first_id: int, vectors: NDArray[Any], targets: NDArray[Any]) -> bytes:
    count, dims = vectors.shape
    vector = np.dtype([("dims", ">u2"), ("unused", ">u2"), ("values", ">f4", (dims,))])
    row = np.dtype([
        ("nfields", ">i2"),
        ("id_nbytes", ">i4"), ("id", ">i4"),
        ("vector_nbytes", ">i4"), ("vector", vector),
        ("target_nbytes", ">i4"), ("target", ">f4" if targets.dtype.kind == "f" else ">i4"),
    ])
    rows = np.zeros(count, row)
    rows["nfields"] = 3
    for field in ("id", "vector", "target"):
        rows[f"{field}_nbytes"] = row[field].itemsize
    rows["id"] = np.arange(first_id, first_id + count)
    rows["vector"]["dims"] = dims
    rows["vector"]["values"] = vectors
    rows["target"] = targets
    return rows.tobytes()
