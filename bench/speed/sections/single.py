"""One query at a time, from a client."""

from speed import tables, with_cknn, with_pgvector
from speed.bench import Bench
from speed.data import DIMS, K
from speed.report import Report, faster
from speed.server import CPUS

QUERIES = 200


def run(bench: Bench) -> Report:
    db = bench.db
    images = bench.images("test").first(bench.size(QUERIES))
    with_cknn.load_model(db, "full_model", bench.images("train"), materialized=True)
    tables.create(db, "test", images)
    train, test = with_cknn.projected(db, "full_model_rows"), with_cknn.projected(db, "test")
    with_cknn.load_model(db, "narrow_model", train)
    with_pgvector.load(bench, "exact", train)

    narrow = with_cknn.single("cknn, narrow table", db, "narrow_model", test)
    full = with_cknn.single("cknn, full table", db, "full_model", images)
    peers = [
        with_pgvector.single(bench, "exact", test, workers)
        for workers in sorted({0, CPUS - 1, CPUS})
    ]
    results = bench.measure([narrow, full, *peers])
    best = min((results[peer] for peer in peers), key=lambda result: result.median)
    return Report(
        f"One query, d={DIMS}",
        f"Fashion-MNIST, {len(train):,} rows, k={K}. A round is the mean of {len(test)} different"
        " queries to a prepared statement. The narrow table is like pgvector's: an id, the"
        " projected vector and a label. The full table also holds the pixels, and its"
        " materialized model projects each query.",
        [results.values()],
        [
            faster(f"One query, d={DIMS}, narrow table", results[narrow], best, 2),
            faster(f"One query, d={DIMS}, full table", results[full], best, 2),
        ],
    )
