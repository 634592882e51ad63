"""The model that each experiment makes of its rows."""

from collections.abc import Iterator
from contextlib import contextmanager

from database import Database
from paper.inputs import Labelled


def connect() -> Database:
    db = Database(options="-c jit=off")
    db.run("CREATE EXTENSION IF NOT EXISTS cknn")
    return db


def load(db: Database, table: str, rows: Labelled) -> None:
    db.load_points(table, rows.vectors, rows.targets)
    db.run(f"ANALYZE {table}")


@contextmanager
def model(db: Database, task: str, train: Labelled, test: Labelled | None = None) -> Iterator[None]:
    """Provide the tables train and test (id, x, y), and a model of train called model."""
    tables = {"train": train} if test is None else {"train": train, "test": test}
    for name, rows in tables.items():
        load(db, name, rows)
    db.create_model(task=task)
    yield
    db.run(f"DROP TABLE {', '.join(tables)} CASCADE")


def evaluate(db: Database, metric: str, test: str | None = None) -> float:
    statement = "SELECT value FROM cknn_evaluate('model', %s) WHERE metric = %s"
    return float(db.value(statement, test, metric))
