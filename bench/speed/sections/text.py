"""Batches of word vectors and of text embeddings, by cosine distance."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from accuracy import datasets
from speed import tables, with_baseline, with_cknn, with_peers
from speed.bench import Bench
from speed.data import K, Points
from speed.report import Report, side_by_side

WORD_QUERIES = 2_000
WORD_K = 10
WORD_LABELS = 10
SEED = 42


def word_vectors(bench: Bench) -> tuple[Points, Points]:
    """Return the rows, and the queries that are held out of them."""
    prefix = with_peers.conda_env("word-vectors", "spacy-model-en_core_web_lg")
    vectors = np.load(next(Path(prefix).glob("lib/*/site-packages/en_core_web_lg/*/vocab/vectors")))
    random = np.random.default_rng(SEED)
    points = Points(vectors, random.integers(WORD_LABELS, size=len(vectors)))
    rows = np.arange(bench.size(len(points)))
    held_out = random.choice(rows, bench.size(WORD_QUERIES), replace=False)
    return points.take(np.setdiff1d(rows, held_out)), points.take(held_out)


def words(bench: Bench) -> Report:
    train, test = word_vectors(bench)
    _load(bench, "words", train, test, WORD_K)
    cknn = with_baseline.batch(bench, "Word vectors", "words", "words_test", None)
    faiss = with_peers.faiss_flat(bench, train, test, k=WORD_K, cosine=True)
    results = bench.measure([*cknn.contenders, replace(faiss, truth=None)])
    return Report(
        cknn.work,
        f"spaCy's `en_core_web_lg`, {len(train):,} rows x {len(test):,} held-out queries,"
        f" d={train.dims}, cosine, k={WORD_K}. The labels are random, and only serve to compare"
        " answers. FAISS starts with unit vectors.",
        [results.values()],
        cknn.targets(results),
    )


def banking(bench: Bench) -> Report:
    groups, targets = [], []
    for model, dataset in bench.catalog().get(*datasets.TEXTS).items():
        points = Points(dataset.x, dataset.y)
        train, test = (points.take(rows[:bench.size(len(rows))]) for rows in dataset.splits[0])
        _load(bench, model, train, test, K)
        work = f"{dataset.name}, d={train.dims}"
        cknn = with_baseline.batch(bench, work, model, f"{model}_test", test.labels)
        faiss = with_peers.faiss_flat(bench, train, test, cosine=True)
        results = bench.measure([*cknn.contenders, faiss])
        groups.append(side_by_side(results, results, work))
        targets += cknn.targets(results)
    return Report(
        "Text embeddings",
        f"Banking77, {len(train):,} rows x {len(test):,} queries, cosine, k={K}.",
        groups,
        targets,
    )


def _load(bench: Bench, model: str, train: Points, test: Points, k: int) -> None:
    for db in bench.versions:
        tables.create(db, f"{model}_rows", train)
        tables.create(db, f"{model}_test", test)
        with_cknn.create_model(db, model, f"{model}_rows", metric="cosine", k=k)
