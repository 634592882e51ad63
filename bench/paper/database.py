"""A connection, with the shorthand that the experiments share."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

import fashion_mnist
from paper.inputs import Labelled


class Database:
    def __init__(self) -> None:
        self.connection = psycopg.connect(host=os.environ["PGHOST"], autocommit=True)
        self.run("CREATE EXTENSION IF NOT EXISTS cknn")
        self.run("SET jit = off")

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *exception: object) -> None:
        self.connection.close()

    def run(self, statement: str, *values: object) -> psycopg.Cursor[Any]:
        return self.connection.execute(statement, values or None)

    @contextmanager
    def model(self, task: str, train: Labelled, test: Labelled | None = None) -> Iterator[None]:
        """Provide the tables train and test (id, x, y), and a model of train called model."""
        tables = {"train": train} if test is None else {"train": train, "test": test}
        for name, rows in tables.items():
            self.create_table(name, rows)
        self.run("SELECT cknn_create_model('model', %s, 'train', 'x', 'y')", task)
        yield
        self.run(f"DROP TABLE {', '.join(tables)} CASCADE")

    def alter(self, **settings: object) -> None:
        self.run("SELECT cknn_alter_model('model', %s)", json.dumps(settings))

    def evaluate(self, metric: str, test: str | None = None) -> float:
        [(value,)] = self.run(
            "SELECT value FROM cknn_evaluate('model', %s) WHERE metric = %s", test, metric
        )
        return float(value)

    def create_table(self, name: str, rows: Labelled) -> None:
        with self.connection.transaction(), self.connection.cursor() as cursor:
            target_type = "real" if rows.targets.dtype.kind == "f" else "int"
            cursor.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, x cvector, y {target_type})")
            fashion_mnist.copy_vectors(cursor, name, rows.vectors, rows.targets)
        self.run(f"ANALYZE {name}")
