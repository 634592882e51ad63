"""The time and memory that training takes."""

from dataclasses import replace

import memory
from accuracy import datasets, trial
from accuracy.datasets import Catalog, Dataset, Split
from paper import page
from paper.database import Database
from paper.page import Findings, Target

# A grid search is stopped once it has taken this many times as long as cknn_train.
PATIENCE = 3
GROWTH = 10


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
        db.run("LOAD 'cknn'")
        [(work_mem_kb,)] = db.run("SELECT setting FROM pg_settings WHERE name = 'cknn.work_mem'")
    limit_mb = int(work_mem_kb) / 1024 + memory.SLACK_MB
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


def _thinned(data: Dataset) -> Dataset:
    [(train, test)] = data.splits
    return replace(data, splits=[Split(train[::GROWTH], test[:0])])
