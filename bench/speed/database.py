"""A connection, with the shorthand that the sections share."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import psycopg
from psycopg import sql

import fashion_mnist
from speed.data import Points
from speed.timing import Outcome

SCHEMA = "section"


class Database:
    """In a statement, each {} stands for one of the names and each %s for one of the values."""

    def __init__(self, settings: Mapping[str, object] = {}, conninfo: str = "") -> None:
        self.conninfo = conninfo
        self.connection = psycopg.connect(conninfo, autocommit=True)
        for name, value in [("search_path", f"{SCHEMA}, public"), *settings.items()]:
            self.run("SELECT set_config(%s, %s, false)", values=[name, str(value)])

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *exception: object) -> None:
        self.connection.close()

    def run(
        self, statement: str, names: Sequence[str] = (), values: Sequence[object] = ()
    ) -> psycopg.Cursor[Any]:
        """Bind the values on the client, since utility statements take no parameters."""
        query = sql.SQL(statement).format(*map(sql.Identifier, names))
        return psycopg.ClientCursor(self.connection).execute(query, values or None)

    def value(
        self, statement: str, names: Sequence[str] = (), values: Sequence[object] = ()
    ) -> Any:
        [(value,)] = self.run(statement, names, values)
        return value

    def seconds(
        self, statement: str, names: Sequence[str] = (), values: Sequence[object] = ()
    ) -> float:
        start = time.perf_counter()
        self.run(statement, names, values)
        return time.perf_counter() - start

    def classify(
        self, statement: str, names: Sequence[str] = (), values: Sequence[object] = ()
    ) -> Outcome:
        """Time a statement that returns (id, label), until the client has every row."""
        start = time.perf_counter()
        cursor = self.run(statement, names, values)
        seconds = time.perf_counter() - start
        rows = sorted((int(id), int(label)) for id, label in cursor.fetchall())
        return Outcome(seconds, np.array([label for _, label in rows], np.uint8))

    def regress(self, statement: str, values: Sequence[object] = ()) -> Outcome:
        """Like classify, for (id, value).  A NULL becomes NaN."""
        start = time.perf_counter()
        cursor = self.run(statement, values=values)
        seconds = time.perf_counter() - start
        rows = sorted((int(id), value) for id, value in cursor.fetchall())
        return Outcome(seconds, np.array([value for _, value in rows], float))

    def classify_each(self, statement: sql.Composed, queries: Points) -> Outcome:
        """Prepare a statement that returns the label of the vector %s, and time its mean run."""
        texts = [str(vector) for vector in queries.vectors.tolist()]
        cursor = self.connection.cursor()
        start = time.perf_counter()
        rows = [cursor.execute(statement, [text], prepare=True).fetchall() for text in texts]
        seconds = (time.perf_counter() - start) / len(texts)
        return Outcome(seconds, np.array([int(label) for [(label,)] in rows], np.uint8))

    def create_table(
        self, name: str, points: Points, vector_type: str = "cvector", inline: bool = False
    ) -> None:
        """Create name(id, features, label).  A row's id is its index in points."""
        with self.connection.transaction():
            self.run(
                "CREATE TABLE {} (id int PRIMARY KEY, features {}(%s), label int)",
                [name, vector_type], [points.dims],
            )
            if inline:
                self.run("ALTER TABLE {} ALTER features SET STORAGE PLAIN", [name])
            with self.connection.cursor() as cursor:
                fashion_mnist.copy_vectors(cursor, name, points.vectors, points.labels)

    def create_partitioned(self, name: str, columns: str, key: str, count: int) -> None:
        """Create a table with a partition for each value of the key from 0 to count - 1."""
        self.run(f"CREATE TABLE {{}} ({columns}) PARTITION BY LIST ({{}})", [name, key])
        for value in range(count):
            self.run(
                "CREATE TABLE {} PARTITION OF {} FOR VALUES IN (%s)",
                [f"{name}_part{value}", name], [value],
            )

    def size_mb(self, relation: str) -> float:
        return int(self.value("SELECT pg_relation_size(%s)", values=[relation])) / 2**20

    def settle(self) -> None:
        """Leave every table analyzed, written out and in shared buffers."""
        self.run("VACUUM ANALYZE")
        self.run("CHECKPOINT")
        self.run(
            "SELECT pg_prewarm(oid) FROM pg_class WHERE relkind IN ('r', 'i', 't')"
            " AND relnamespace::regnamespace::text IN (%s, 'pg_toast')",
            values=[SCHEMA],
        )
