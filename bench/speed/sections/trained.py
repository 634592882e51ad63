"""A model from cknn_train, against a search of the pixels that it was trained on."""

from speed import memory, tables, with_baseline, with_cknn, with_peers
from speed.bench import Bench
from speed.data import K
from speed.report import Report, Target, faster

TITLE = "Trained model"


def run(bench: Bench) -> Report:
    train, test = bench.images("train"), bench.images("test")
    for db in bench.versions:
        tables.create(db, "model_rows", train)
        tables.create(db, "test", test)
        db.run("SELECT cknn_train('model', 'classification', 'model_rows', 'features', 'label')")
        with_cknn.add_column(db, "model")

    cknn = with_baseline.batch(bench, TITLE, "model", "test", test.labels)
    faiss = with_peers.faiss_flat(bench, train, test, "FAISS flat on the pixels")
    results = bench.measure([*cknn.contenders, faiss])
    ours, peer = results[cknn.ours].accuracy or 0, results[faiss].accuracy or 0
    peaks = memory.watch(lambda db: with_cknn.classify_batch(db, "model", "test"))
    return Report(
        TITLE,
        f"Fashion-MNIST, {len(train):,} rows x {len(test):,} queries. `cknn_train` chose"
        f" {with_cknn.choices(bench.db, 'model')}, and the model is materialized. Each version"
        f" trains its own. FAISS has k={K}.",
        [results.values()],
        [
            faster(TITLE, results[cknn.ours], results[faiss], 15),
            Target(TITLE, f"Accuracy above FAISS's {peer:.4f}", f"{ours:.4f}", ours > peer),
            memory.bounded(TITLE, peaks),
            *cknn.targets(results),
        ],
    )
