"""A model from cknn_train, against a search of the pixels that it was trained on."""

from speed import memory, tables, with_baseline, with_cknn, with_peers
from speed.bench import Bench
from speed.data import K
from speed.report import Report, Target, faster

TITLE = "Trained model"


def run(bench: Bench) -> Report:
    db, train, test = bench.db, bench.images("train"), bench.images("test")
    tables.create(db, "model_rows", train)
    for server in bench.versions:
        tables.create(server, "test", test)
    db.run("SELECT cknn_train('model', 'classification', 'model_rows', 'features', 'label')")
    db.run("SELECT cknn_materialize('model')")
    [(projection, dims, k, metric, scale, weights)] = db.run(
        "SELECT projection::text, dims, k, metric, scale, weights FROM cknn_models"
        " WHERE name = 'model'"
    )

    # 0.1.0 has no softmax, so both versions get a twin whose votes are uniform.
    twins = None
    if scale in (None, "standard"):
        for server in bench.versions:
            tables.create(server, "twin_rows", train)
            with_cknn.create_model(server, "twin", "twin_rows", projection, metric, k, scale)
            server.run("SELECT cknn_materialize('twin')")
        twins = with_baseline.batch(bench, f"{TITLE}'s twin", "twin", "test", test.labels)

    batch = with_cknn.batch("cknn, trained", db, "model", "test", test.labels)
    faiss = with_peers.faiss_flat(bench, train, test, "FAISS flat on the pixels")
    results = bench.measure([batch, faiss, *(twins.contenders if twins else [])])
    ours, peer = results[batch].accuracy or 0, results[faiss].accuracy or 0
    peaks = memory.watch(lambda db: with_cknn.classify_batch(db, "model", "test"))
    return Report(
        TITLE,
        f"Fashion-MNIST, {len(train):,} rows x {len(test):,} queries. `cknn_train` chose d={dims},"
        f" {metric}, k={k}, `{weights}` and scale {scale or 'none'}, and the model is materialized."
        f" FAISS has k={K}. The contenders after it run a twin, which has the model's matrix,"
        " metric, kind of scale and k, but uniform weights.",
        [results.values()],
        [
            faster(TITLE, results[batch], results[faiss], 15),
            Target(TITLE, f"Accuracy above FAISS's {peer:.4f}", f"{ours:.4f}", ours > peer),
            memory.bounded(TITLE, peaks),
            *(
                twins.targets(results) if twins
                else [with_baseline.not_compared(TITLE, f"it has no scale `{scale}`")]
            ),
        ],
    )
