"""A batch by cosine distance, beside the same batch by Euclidean."""

from speed import tables, with_cknn
from speed.bench import Bench
from speed.data import DIMS, K, PROJECTION
from speed.report import Report

METRICS = ("euclidean", "cosine")


def run(bench: Bench) -> Report:
    db, train, test = bench.db, bench.images("train"), bench.images("test")
    tables.create(db, "train", train)
    tables.create(db, "test", test)
    for metric in METRICS:
        with_cknn.create_model(db, metric, "train", PROJECTION, metric)
        db.run("SELECT cknn_materialize(%s)", metric)

    results = bench.measure(
        [with_cknn.batch(f"cknn {metric}", db, metric, "test", test.labels) for metric in METRICS]
    )
    return Report(
        f"Cosine, d={DIMS}",
        f"Fashion-MNIST, {len(train):,} rows x {len(test):,} queries, k={K}. Both models are"
        f" materialized with `{PROJECTION}`.",
        [results.values()],
        [],
    )
