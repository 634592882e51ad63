"""A batch with ten times the rows, and with ten times the queries."""

import numpy as np

from speed import memory, tables, with_baseline, with_cknn, with_peers
from speed.bench import Bench
from speed.data import DIMS, K, Points, joined
from speed.report import Report, Target, faster, side_by_side, within

SIDE = 28
# Pixels down and right: the image itself, its eight neighbors, and one more.
SHIFTS = [(down, right) for down in (0, -1, 1) for right in (0, -1, 1)] + [(0, 2)]


def run(bench: Bench) -> Report:
    db, train, test = bench.db, bench.images("train"), bench.images("test")
    more_test = with_shifts(test)
    with_cknn.load_model(db, "model", train, materialized=True)
    for server in bench.versions:
        with_cknn.load_model(server, "big_model", with_shifts(train), materialized=True)
        tables.create(server, "test", test)
    tables.create(db, "big_test", more_test)

    base = with_cknn.batch("cknn at the base size", db, "model", "test", test.labels)
    rows = with_baseline.batch(bench, "Batch, 10x rows", "big_model", "test", test.labels)
    queries = with_cknn.batch("cknn, 10x queries", db, "model", "big_test", more_test.labels)
    faiss = with_peers.faiss_flat(
        bench, with_cknn.projected(db, "big_model_rows"), with_cknn.projected(db, "test")
    )
    results = bench.measure([base, queries, *rows.contenders, faiss])
    return Report(
        f"Scale, d={DIMS}",
        f"The base is Fashion-MNIST, {len(train):,} rows x {len(test):,} queries, k={K},"
        " materialized. Ten times as many are each image and nine shifted copies.",
        [
            [results[base], results[queries]],
            side_by_side(results, [*rows.contenders, faiss], "10x rows"),
        ],
        [
            faster(rows.work, results[rows.ours], results[faiss], 10),
            *rows.targets(results),
            within(rows.work, results[rows.ours], results[base], 11),
            within("Batch, 10x queries", results[queries], results[base], 11),
            _memory("Private memory, 10x rows", "big_model", "test"),
            _memory("Private memory, 10x queries", "model", "big_test"),
        ],
    )


def shifted(images: Points, down: int, right: int) -> Points:
    edge = max(abs(down), abs(right))
    padded = np.pad(images.vectors.reshape(-1, SIDE, SIDE), ((0, 0), (edge, edge), (edge, edge)))
    moved = padded[:, edge - down:, edge - right:][:, :SIDE, :SIDE]
    return Points(moved.reshape(-1, images.dims), images.labels)


def with_shifts(images: Points) -> Points:
    return joined([shifted(images, down, right) for down, right in SHIFTS])


def _memory(work: str, model: str, queries: str) -> Target:
    peaks = memory.watch(lambda db: with_cknn.classify_batch(db, model, queries))
    return memory.bounded(work, peaks)
