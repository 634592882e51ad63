"""Trains and tests cknn's models on a set's splits."""

import functools
import json
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import joblib
import numpy as np

import load_csv
import page
from accuracy.datasets import Dataset, Split
from accuracy.metrics import AUC, ROOT_BRIER, Array
from database import Database
from paper import models
from paper.inputs import Labelled
from speed import memory

T = TypeVar("T")

COLUMN_TYPES = {"i": "bigint", "f": "float8", "O": "text", "b": "boolean"}
MEMORY_INTERVAL_SECONDS = 0.01


@dataclass(frozen=True)
class Training:
    facts: dict[str, str]
    dims: int
    seconds: float
    peak_mb: float  # of the backend's private memory
    nwarnings: int
    metrics: dict[str, float] = field(default_factory=dict)  # of the test rows


@dataclass(frozen=True)
class Outcome:
    trainings: list[Training]  # one for each split
    predicted: Array  # for the test rows of all of them

    def mean_fact(self, fact: str) -> float:
        return float(np.mean([float(training.facts[fact]) for training in self.trainings]))


class Trial(Database):
    """A new backend, and a schema that holds a split as the tables train and test."""

    def __init__(self, data: Dataset, split: Split) -> None:
        super().__init__(options="-c jit=off")
        self.data = data
        self.split = split
        self.schema = f"trial_{uuid.uuid4().hex}"
        self.run(f"CREATE SCHEMA {self.schema}; SET search_path = {self.schema}, public")
        for name, rows in split._asdict().items():
            self.load(name, rows)

    def __exit__(self, *exception: object) -> None:
        if not self.connection.closed:
            self.run(f"DROP SCHEMA {self.schema} CASCADE")
        super().__exit__(*exception)

    def train(self, **options: object) -> Training:
        arguments = (
            self.data.task, "x" if self.data.frame is None else "*",
            json.dumps(self.data.options | options),
        )
        statement = "SELECT fact, value FROM cknn_train('model', %s, 'train', %s, 'y', %s)"
        peak_mb = memory.private_mb(self.pid)
        start = time.perf_counter()
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.run, statement, *arguments)
            while wait([running], MEMORY_INTERVAL_SECONDS).not_done:
                peak_mb = max(peak_mb, memory.private_mb(self.pid))
        seconds = time.perf_counter() - start
        report = running.result().fetchall()
        dims = self.value(
            "SELECT coalesce(dims, input_dims) FROM cknn_models WHERE model = 'model'::regclass"
        )
        nwarnings = sum(fact == "warning" for fact, _ in report)
        return Training(dict(report), dims, seconds, peak_mb, nwarnings)

    def predict(self) -> Array:
        """Return what the set's metric scores, for each test row."""
        if self.data.metric == ROOT_BRIER:
            return self._probabilities()
        if self.data.metric.is_regression:
            value, call = "min(value)", "cknn_regress_batch('model', 'test')"
        elif self.data.metric == AUC:
            value = "coalesce(sum(probability) FILTER (WHERE label = '1'), 0)"
            call = "cknn_classify_batch('model', 'test', top => 2)"
        else:
            value, call = "coalesce(min(label::int), -1)", "cknn_classify_batch('model', 'test')"
        rows = self.run(f"SELECT {value} FROM {call} GROUP BY query_id ORDER BY query_id::int")
        return np.array([predicted for (predicted,) in rows])

    def predicted(self, columns: str, confidence: float = 0.9) -> Array:
        """Return an array for each expression on a test row and its answer.  NULL is 0."""
        rows = self.run(
            f"SELECT {columns} FROM cknn_predict_batch('model', 'test', %s) p"
            " JOIN test ON id = p.query_id::int ORDER BY id", confidence,
        )
        return np.array([[value or 0 for value in row] for row in rows], float).T

    def load(self, name: str, rows: Array) -> None:
        if self.data.frame is None:
            models.load(self, name, Labelled(self.data.x[rows], self.data.y[rows]))
            return
        frame = self.data.frame.iloc[rows].assign(y=self.data.y[rows], id=range(len(rows)))
        columns = ", ".join(f'"{c}" {COLUMN_TYPES[frame[c].dtype.kind]}' for c in frame)
        self.run(f"CREATE TABLE {name} ({columns}, PRIMARY KEY (id))")
        load_csv.copy_table(self.connection, name, frame)
        self.run(f"VACUUM ANALYZE {name}")

    def _probabilities(self) -> Array:
        probabilities = np.zeros((len(self.split.test), self.data.y.max() + 1))
        for row, label, probability in self.run(
            "SELECT query_id::int, label::int, probability"
            " FROM cknn_classify_batch('model', 'test', top => %s)", probabilities.shape[1],
        ):
            probabilities[row, label] = probability
        return probabilities


def in_parallel(function: Callable[..., T], calls: Iterable[Sequence[Any]]) -> list[T]:
    """Give each core a process.  This is for work that is not timed."""
    return list(joblib.Parallel(-1)(joblib.delayed(function)(*call) for call in calls))


@functools.cache
def trained(data: Dataset, **options: object) -> Outcome:
    """Train, once for all sections.  A set of one split has the machine to itself."""
    page.announce(f"Training on {data.name}")
    if len(data.splits) == 1:
        return _joined([_train_and_test(data, data.splits[0], options)])
    return _joined(in_parallel(_train_and_test, [(data, split, options) for split in data.splits]))


def trained_together(sets: Sequence[Dataset]) -> list[Outcome]:
    calls = [(data, split, dict[str, object]()) for data in sets for split in data.splits]
    results = iter(in_parallel(_train_and_test, calls))
    return [_joined([next(results) for _ in data.splits]) for data in sets]


def plain(data: Dataset) -> Array:
    def predict(split: Split) -> Array:
        with Trial(data, split) as trial:
            trial.create_model(task=data.task, features="x")
            return trial.predict()

    return np.concatenate([predict(split) for split in data.splits])


def _train_and_test(
    data: Dataset, split: Split, options: dict[str, object]
) -> tuple[Training, Array]:
    with Trial(data, split) as trial:
        training = trial.train(**options)
        metrics = trial.rows(
            "SELECT concat_ws(' ', metric, label), value FROM cknn_evaluate('model', 'test')"
        )
        return replace(training, metrics=dict(metrics)), trial.predict()


def _joined(results: Sequence[tuple[Training, Array]]) -> Outcome:
    trainings, predicted = zip(*results)
    return Outcome(list(trainings), np.concatenate(predicted))
