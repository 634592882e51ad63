"""Times contenders in turn, so that a change in the machine's load hits them all."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from psycopg import sql

from database import Database, Row
from speed.data import Labels, Points

# A peer's idle threads spin for up to 0.2 s, which the next contender would pay for.
PAUSE_SECONDS = 0.25


@dataclass(frozen=True)
class Outcome:
    seconds: float
    labels: Labels | None = None
    note: str = ""


@dataclass(frozen=True, eq=False)
class Contender:
    """run() times itself, so that it can leave out what it prepares and decodes."""

    name: str
    run: Callable[[], Outcome]
    truth: Labels | None = None


@dataclass(frozen=True)
class Result:
    name: str
    seconds: list[float]
    accuracy: float | None
    note: str
    labels: Labels | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def measure(contenders: Sequence[Contender], rounds: int, pause: bool) -> dict[Contender, Result]:
    """Run a round that warms the caches, then the timed ones."""
    outcomes: dict[Contender, list[Outcome]] = {contender: [] for contender in contenders}
    for _ in range(1 + rounds):
        for contender in contenders:
            time.sleep(PAUSE_SECONDS if pause else 0)
            outcomes[contender].append(contender.run())
    return {contender: _summarize(contender, runs[1:]) for contender, runs in outcomes.items()}


def classify(db: Database, statement: str, *parameters: object) -> Outcome:
    """Time a statement that returns (id, label), until the client has every row."""
    seconds, rows = _timed_rows(db, statement, *parameters)
    return Outcome(seconds, np.array([int(label) for _, label in rows], np.uint8))


def regress(db: Database, statement: str, *parameters: object) -> Outcome:
    """Like classify, for (id, value).  A NULL becomes NaN."""
    seconds, rows = _timed_rows(db, statement, *parameters)
    return Outcome(seconds, np.array([value for _, value in rows], float))


def classify_each(db: Database, statement: sql.Composed, queries: Points) -> Outcome:
    """Prepare a statement that returns the label of the vector %s, and time its mean run."""
    texts = [str(vector) for vector in queries.vectors.tolist()]
    cursor = db.connection.cursor()
    start = time.perf_counter()
    rows = [cursor.execute(statement, [text], prepare=True).fetchall() for text in texts]
    seconds = (time.perf_counter() - start) / len(texts)
    return Outcome(seconds, np.array([int(label) for [(label,)] in rows], np.uint8))


def insert_each(db: Database, table: str, new: Points, count: int) -> Outcome:
    """Time the mean prepared INSERT of one row.

    Each call goes on to further vectors, since HNSW takes a shortcut for a duplicate.
    """
    first_id = db.value(f"SELECT max(id) + 1 FROM {table}")
    ids = range(first_id, first_id + count)
    rows = [(id, str(new.vectors[id % len(new)].tolist())) for id in ids]
    statement = f"INSERT INTO {table} (id, features, label) VALUES (%s, %s, 0)"
    cursor = db.connection.cursor()
    start = time.perf_counter()
    for row in rows:
        cursor.execute(statement, row, prepare=True)
    return Outcome((time.perf_counter() - start) / count)


def _timed_rows(db: Database, statement: str, *parameters: object) -> tuple[float, list[Row]]:
    """The rows are in the order of their ids.  Decoding them is not timed."""
    start = time.perf_counter()
    cursor = db.run(statement, *parameters)
    seconds = time.perf_counter() - start
    return seconds, sorted(cursor, key=lambda row: int(row[0]))


def _summarize(contender: Contender, runs: Sequence[Outcome]) -> Result:
    last = runs[-1]
    accuracy = None
    if contender.truth is not None:
        accuracy = float(np.mean(contender.truth == last.labels))
    seconds = [run.seconds for run in runs]
    return Result(contender.name, seconds, accuracy, last.note, last.labels)
