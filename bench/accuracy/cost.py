"""The time and memory that training takes, and the time that confidence adds."""

from dataclasses import replace

import numpy as np

import page
from accuracy import datasets, trial
from accuracy.datasets import Catalog, Dataset, Split
from accuracy.metrics import R2
from database import Database
from page import Findings, Target
from speed import memory

# A grid search is stopped once it has taken this many times as long as cknn_train.
PATIENCE = 3
GROWTH = 10
BATCH_ROUNDS = 7
MAX_BATCH_RATIO = 1.2


def run_time(catalog: Catalog) -> Findings:
    rows, targets = [], []
    for data in catalog.get(*datasets.LARGE).values():
        [training] = trial.trained(data).trainings
        page.announce(f"Grid search on {data.name}")
        train, limit = data.splits[0].train, PATIENCE * training.seconds
        seconds = data.peer.grid_search_seconds(data.x[train], data.y[train], limit)
        ours = f"{training.seconds:.1f} s"
        theirs = f"more than {int(limit)} s" if seconds is None else f"{seconds:.1f} s"
        rows.append([data.name, ours, theirs])
        targets.append(Target(
            data.name, f"Trains within the grid search's time, {theirs}", ours,
            seconds is None or training.seconds <= seconds,
        ))
    header = ["Set", "`cknn_train`", "The peer's grid search"]
    return Findings({"time": page.table(header, rows)}, targets)


def run_growth(catalog: Catalog) -> Findings:
    with Database() as db:
        limit_mb = memory.work_mem_mb(db) + memory.SLACK_MB
    rows, targets = [], []
    for key, data in catalog.get("spacy", "fashion", "california").items():
        sizes = (_thinned(data), data) if key == "fashion" else (data, data.multiplied(GROWTH))
        small, large = (trial.trained(each).trainings[0] for each in sizes)
        for each, training in zip(sizes, (small, large)):
            rows.append([
                data.name, f"{len(each.splits[0].train):,}", f"{training.seconds:.1f} s",
                f"{training.peak_mb:.0f} MB",
            ])
        name, ratio = f"{data.name}, {GROWTH} times the rows", large.seconds / small.seconds
        targets += [
            Target(name, f"At most {GROWTH} times the time", f"{ratio:.1f}", ratio <= GROWTH),
            Target(
                name, f"Within `cknn.work_mem` + {memory.SLACK_MB} MB = {limit_mb:.0f} MB",
                f"{large.peak_mb:.0f} MB", large.peak_mb <= limit_mb,
            ),
        ]
    header = ["Set", "Training rows", "Time", "The backend's peak memory"]
    return Findings({"growth": page.table(header, rows)}, targets)


def run_batch(catalog: Catalog) -> Findings:
    rows, targets = [], []
    for data in catalog.get("spacy", "fashion", "california", "telco").values():
        page.announce(f"Batches of {data.name}")
        plain = "cknn_regress_batch" if data.metric == R2 else "cknn_classify_batch"
        with trial.Trial(data, data.splits[0]) as db:
            db.train()
            # They take turns, and the first round only warms the caches.
            _, *rounds = (
                [
                    db.seconds(f"SELECT count(*) FROM {function}('model', 'test')")
                    for function in (plain, "cknn_predict_batch")
                ]
                for _ in range(1 + BATCH_ROUNDS)
            )
        without, with_confidence = np.median(rounds, axis=0)
        rows.append([
            data.name, f"{len(data.truth):,}", f"{1000 * without:.0f} ms",
            f"{1000 * with_confidence:.0f} ms",
        ])
        ratio = with_confidence / without
        targets.append(Target(
            data.name, f"`cknn_predict_batch` within {MAX_BATCH_RATIO} times `{plain}`'s time",
            f"{ratio:.2f}", ratio <= MAX_BATCH_RATIO,
        ))
    header = ["Set", "Queries", "Classifying or regressing", "`cknn_predict_batch`"]
    return Findings({"batch": page.table(header, rows)}, targets)


def _thinned(data: Dataset) -> Dataset:
    [(train, test)] = data.splits
    return replace(data, splits=[Split(train[::GROWTH], test[:0])])
