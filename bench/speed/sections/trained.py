"""Models from cknn_train, with their indexes and no stored column, beside their peers."""

import time

import numpy as np
from psycopg import sql
from psycopg.rows import tuple_row

from accuracy import trial
from speed import memory, tables, timing, with_cknn, with_peers, with_pgvector
from speed.bench import Bench
from speed.data import K, Points
from speed.report import Report, Target, faster, side_by_side
from speed.sections import interfaces
from speed.timing import Contender, Outcome

SINGLE_QUERIES = 500
MILLION = 1_000_000
TABLES = ("bank", "telco", "letter", "california", "diamond", "elevators")
BATCH = "SELECT query_id, label FROM cknn_predict_batch('model', 'test')"


def images(bench: Bench) -> Report:
    train, test = bench.images("train"), bench.images("test")
    db, few = bench.db, test.first(bench.size(SINGLE_QUERIES))
    tables.create(db, "model_rows", train)
    tables.create(db, "test", test)
    db.run("""SELECT cknn_train('model', 'classification', 'model_rows', 'features', 'label',
                                '{"index": true}')""")
    predict = sql.SQL("SELECT label FROM cknn_predict('model', %s::cvector)")

    batch = Contender("cknn", lambda: timing.classify(db, BATCH), test.labels)
    faiss = with_peers.faiss_flat(bench, train, test, "FAISS flat on the pixels")
    single = Contender("cknn", lambda: timing.classify_each(db, predict.format(), few), few.labels)
    hnsw = _hnsw(bench, "HNSW on the pixels", train, few, K)
    results = bench.measure([batch, faiss, single, hnsw])
    ours, peer = results[batch].accuracy or 0, results[faiss].accuracy or 0
    return Report(
        "A trained model of images",
        f"Fashion-MNIST, {len(train):,} rows. `cknn_train` chose"
        f" {with_cknn.choices(db, 'model')}. The peers have k={K}, and give no confidence.",
        [side_by_side(results, [batch, faiss], f"{len(test):,} predictions"),
         side_by_side(results, [single, hnsw], "One prediction")],
        [
            faster("A trained batch", results[batch], results[faiss], 15),
            Target("A trained batch", f"Accuracy above {peer:.4f}", f"{ours:.4f}", ours > peer),
            memory.bounded("A trained batch", memory.watch(lambda db: timing.classify(db, BATCH))),
            faster("One trained prediction", results[single], results[hnsw], 2),
        ],
    )


def million(bench: Bench) -> Report:
    db, count = bench.db, bench.size(MILLION)
    interfaces.create(db, "numbers", count)
    [k] = db.row("SELECT k FROM cknn_models WHERE name = 'model'")
    rows, queries = (
        Points(
            db.vectors(f"SELECT cknn_transform('model', t)::real[] FROM {table} t ORDER BY id"),
            np.array(db.column(f"SELECT y FROM {table} ORDER BY id"), np.uint8),
        )
        for table in ("train", "test")
    )
    ours = Contender("cknn", lambda: interfaces.prepared(db, "cknn_predict"))
    hnsw = _hnsw(bench, "HNSW on the search vectors", rows, queries.first(SINGLE_QUERIES), k)
    results = bench.measure([ours, hnsw], pause=False)
    return Report(
        "A trained model of a million rows",
        f"{count:,} rows of ordinary columns. `cknn_train` chose {with_cknn.choices(db, 'model')}."
        " HNSW finds as many neighbors, from the search vector, and gives no confidence.",
        [results.values()],
        [faster("One prediction on a million rows", results[ours], results[hnsw], 1)],
    )


def suite(bench: Bench) -> Report:
    groups, targets = [], []
    for data in bench.catalog().get(*(f"suite/{name}" for name in TABLES)).values():
        assert data.frame is not None
        [(train, test)] = data.splits
        with trial.Trial(data, data.splits[0]) as db:
            db.train(index=True)
            peer = with_peers.Peer(
                bench, "catboost", "catboost_model", x=data.x[train], y=data.y[train],
                queries=data.x[test], is_category=np.array(data.frame.dtypes == object),
            )
            ours = Contender("cknn", lambda: _fetched(db, BATCH.replace("label", "label, value")))
            theirs = Contender("psycopg and CatBoost", lambda: Outcome(
                _fetched(db, "TABLE test").seconds + peer.run().seconds
            ))
            results = timing.measure([ours, theirs], bench.rounds, pause=True)
        work = f"{data.name}, {len(test):,} rows"
        groups.append(side_by_side(results, results, work))
        targets.append(faster(work, results[ours], results[theirs], 1))
    return Report(
        "Trained models of tables", "A batch of each table's test rows, until Python has them.",
        groups, targets,
    )


def _fetched(db: trial.Trial, statement: str) -> Outcome:
    start = time.perf_counter()
    db.connection.cursor(row_factory=tuple_row).execute(statement).fetchall()
    return Outcome(time.perf_counter() - start)


def _hnsw(bench: Bench, name: str, rows: Points, queries: Points, k: int) -> Contender:
    with_pgvector.load(bench, "hnsw", rows)
    bench.db.run("CREATE INDEX ON hnsw USING hnsw (features vector_l2_ops)")
    db = bench.connect({"hnsw.ef_search": max(with_pgvector.EF_SEARCH, k), "enable_sort": "off"})
    vote = with_pgvector.vote("hnsw", "%s::vector", k=k)
    return Contender(name, lambda: timing.classify_each(db, vote, queries), queries.labels)
