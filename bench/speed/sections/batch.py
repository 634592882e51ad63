"""Classifies Fashion-MNIST's test set, with and without a projection."""

from dataclasses import replace
from functools import partial

import numpy as np

from database import Database
from speed import memory, tables, with_baseline, with_cknn, with_peers, with_pgvector
from speed.bench import Bench
from speed.data import DIMS, K, PROJECTION, Points
from speed.report import Report, faster, side_by_side
from speed.timing import Contender, Outcome

SMALL_QUERIES = 20
SMALL_BATCHES = 10
PROJECTED_TERMS = (
    f"cknn's model is materialized with `{PROJECTION}`, and its time includes reading and"
    " projecting the queries and sending the labels to the client. The peers start with both"
    " sides projected."
)


def projected(bench: Bench) -> Report:
    train, test = _load(bench, bench.versions, materialized=True)
    return _beside_flat(bench, f"Batch, d={DIMS}", PROJECTED_TERMS, train, test, 4.5)


def unprojected(bench: Bench) -> Report:
    train, test = _load(bench, bench.versions, materialized=False)
    title = f"Batch, {train.dims} features"
    report = _beside_flat(bench, title, "cknn's tables have the default storage.", train, test, 5)
    peaks = memory.watch(lambda db: with_cknn.classify_batch(db, "model", "test"))
    return replace(report, targets=[*report.targets, memory.bounded(title, peaks)])


def small(bench: Bench) -> Report:
    train, test = bench.images("train"), bench.images("test")
    batches = [f"test_{number}" for number in range(SMALL_BATCHES)]
    test = test.first(SMALL_BATCHES * SMALL_QUERIES)
    for db in bench.versions:
        with_cknn.load_model(db, "projected", train, materialized=True)
        with_cknn.load_model(db, "pixels", train)
        for table, rows in zip(batches, np.split(np.arange(len(test)), SMALL_BATCHES)):
            tables.create(db, table, test.take(rows))

    def run(model: str, db: Database) -> Outcome:
        runs = [with_cknn.classify_batch(db, model, table) for table in batches]
        labels = np.concatenate([np.asarray(each.labels) for each in runs])
        return Outcome(sum(each.seconds for each in runs) / len(runs), labels, runs[-1].note)

    title = f"Batches of {SMALL_QUERIES}"
    cases = [
        with_baseline.Versions(bench, f"{title}, {kind}", partial(run, model), test.labels)
        for model, kind in [("projected", f"d={DIMS}"), ("pixels", f"{train.dims} features")]
    ]
    results = bench.measure([each for case in cases for each in case.contenders], pause=False)
    return Report(
        title,
        f"Fashion-MNIST, {len(train):,} rows, k={K}. Times are means of {SMALL_BATCHES} batches.",
        [side_by_side(results, case.contenders, case.work) for case in cases],
        [target for case in cases for target in case.targets(results)],
    )


def pgvector_projected(bench: Bench) -> Report:
    train, test = _load(bench, [bench.db], materialized=True)
    batch = with_cknn.batch("cknn batch", bench.db, "model", "test", test.labels)
    lateral = with_cknn.lateral("cknn LATERAL", bench.db, "model", "test", test.labels)
    hnsw, peers = _pgvector(bench, train, test)
    results = bench.measure([batch, lateral, *peers])
    return Report(
        f"Batch beside pgvector, d={DIMS}",
        f"{_shape(train, test)} {PROJECTED_TERMS}",
        [results.values()],
        [faster(f"{len(test):,} LATERAL calls, d={DIMS}", results[lateral], results[hnsw], 2)],
    )


def pgvector_unprojected(bench: Bench) -> Report:
    train, test = _load(bench, [bench.db], materialized=False)
    batch = with_cknn.batch("cknn batch", bench.db, "model", "test", test.labels)
    _, peers = _pgvector(bench, train, test)
    return Report(
        f"Batch beside pgvector, {train.dims} features",
        f"{_shape(train, test)} cknn's tables have the default storage; pgvector's are inline.",
        [bench.measure([batch, *peers]).values()],
        [],
    )


def _load(bench: Bench, servers: list[Database], materialized: bool) -> tuple[Points, Points]:
    """Create "model" and "test" on each server.  Return the rows and queries for the peers."""
    train, test = bench.images("train"), bench.images("test")
    for db in servers:
        with_cknn.load_model(db, "model", train, materialized)
        tables.create(db, "test", test)
    if materialized:
        return with_cknn.projected(bench.db, "model_rows"), with_cknn.projected(bench.db, "test")
    return train, test


def _beside_flat(
    bench: Bench, title: str, terms: str, train: Points, test: Points, factor: float
) -> Report:
    cknn = with_baseline.batch(bench, title, "model", "test", test.labels)
    faiss = with_peers.faiss_flat(bench, train, test)
    results = bench.measure([*cknn.contenders, faiss, with_peers.sklearn_brute(bench, train, test)])
    return Report(
        title,
        f"{_shape(train, test)} {terms}",
        [results.values()],
        [faster(title, results[cknn.ours], results[faiss], factor), *cknn.targets(results)],
    )


def _pgvector(bench: Bench, train: Points, test: Points) -> tuple[Contender, list[Contender]]:
    """Return the one that a target refers to, HNSW in a LATERAL join, then all."""
    exact = with_pgvector.exact(bench, train, test)
    hnsw = with_pgvector.hnsw(bench, train, test)
    return hnsw[0], [*exact, *hnsw, *with_pgvector.ivfflat(bench, train, test)]


def _shape(train: Points, test: Points) -> str:
    return f"Fashion-MNIST, {len(train):,} rows x {len(test):,} queries, k={K}."
