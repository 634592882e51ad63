"""Classifies Fashion-MNIST's test set, with and without a projection."""

import with_cknn
import with_peers
import with_pgvector
from bench import Bench
from data import DIMS, K, PROJECTION, Points
from report import Report, faster
from timing import Contender


def projected(bench: Bench) -> Report:
    db, images = bench.db, bench.images("test")
    with_cknn.load_model(db, "model", bench.images("train"), materialized=True)
    db.create_table("test", images)
    train, test = with_cknn.projected(db, "model_rows"), with_cknn.projected(db, "test")

    batch = with_cknn.batch("cknn batch", db, "model", "test", test.labels)
    lateral = with_cknn.lateral("cknn LATERAL", db, "model", "test", test.labels)
    faiss, hnsw, peers = _peers(bench, train, test)
    results = bench.measure([batch, lateral, *peers])
    return Report(
        f"Batch, d={DIMS}",
        f"{_shape(train, test)} cknn's model is materialized with `{PROJECTION}`, and its time"
        " includes reading and projecting the queries and sending the labels to the client."
        " The peers start with both sides projected.",
        [results.values()],
        [
            faster(f"Batch, d={DIMS}", results[batch], results[faiss], 3),
            faster(f"{len(test):,} LATERAL calls, d={DIMS}", results[lateral], results[hnsw], 2),
        ],
    )


def unprojected(bench: Bench) -> Report:
    train, test = bench.images("train"), bench.images("test")
    with_cknn.load_model(bench.db, "model", train)
    bench.db.create_table("test", test)

    batch = with_cknn.batch("cknn batch", bench.db, "model", "test", test.labels)
    faiss, _, peers = _peers(bench, train, test)
    results = bench.measure([batch, *peers])
    title = f"Batch, {train.dims} features"
    return Report(
        title,
        f"{_shape(train, test)} cknn's tables have the default storage; pgvector's are inline.",
        [results.values()],
        [faster(title, results[batch], results[faiss], 3)],
    )


def _peers(
    bench: Bench, train: Points, test: Points
) -> tuple[Contender, Contender, list[Contender]]:
    """Return the two that targets refer to, FAISS and HNSW in a LATERAL join, then all."""
    faiss = with_peers.faiss_flat(bench, train, test)
    sklearn = with_peers.sklearn_brute(bench, train, test)
    exact = with_pgvector.exact(bench, train, test)
    hnsw = with_pgvector.hnsw(bench, train, test)
    ivfflat = with_pgvector.ivfflat(bench, train, test)
    return faiss, hnsw[0], [faiss, sklearn, *exact, *hnsw, *ivfflat]


def _shape(train: Points, test: Points) -> str:
    return f"Fashion-MNIST, {len(train):,} rows x {len(test):,} queries, k={K}."
