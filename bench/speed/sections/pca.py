"""Learning a projection, against scikit-learn's PCA."""

from speed import tables, with_peers
from speed.bench import Bench
from speed.report import Report, within
from speed.timing import Contender, Outcome

DIMS = 64


def run(bench: Bench) -> Report:
    db, train = bench.db, bench.images("train")
    tables.create(db, "train", train)

    def learn() -> Outcome:
        statement = "SELECT FROM cknn_learn_projection('learned', 'train', 'features', %s)"
        seconds = db.seconds(statement, DIMS)
        db.run("DROP TABLE learned")
        return Outcome(seconds)

    peer = with_peers.sklearn_pca(bench, train, DIMS)
    ours = Contender("cknn_learn_projection", learn)
    results = bench.measure([peer, ours])
    shape = f"{len(train):,} x {train.dims} to {DIMS}"
    return Report(
        "Learning a projection",
        f"Fashion-MNIST, {shape}. cknn's time includes drawing its sample of rows from the table"
        " and storing the matrix. scikit-learn fits every row.",
        [results.values()],
        [within(f"PCA, {shape}", results[ours], results[peer], 2)],
    )
