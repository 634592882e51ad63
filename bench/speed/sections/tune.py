"""cknn_tune with its defaults: what it costs, and how good its advice is."""

from database import Database
from speed import tables, with_cknn, with_peers
from speed.bench import Bench
from speed.report import Report, Target, within
from speed.timing import Contender, Outcome

MIN_ACCURACY = 0.845
MAX_DIMS = 128


def run(bench: Bench) -> Report:
    db, train, test = bench.db, bench.images("train"), bench.images("test")
    with_cknn.load_model(db, "model", train)
    tables.create(db, "test", test)

    def tune() -> Outcome:
        db.run("DROP TABLE IF EXISTS advice")
        seconds = db.seconds("CREATE TABLE advice AS SELECT * FROM cknn_tune('model')")
        return Outcome(seconds, note=f"{db.value('SELECT count(*) FROM advice')} candidates")

    peer = with_peers.sklearn_brute(bench, train, test)
    ours = Contender("cknn_tune", tune)
    results = bench.measure([peer, ours])
    return Report(
        "Tuning",
        f"Fashion-MNIST, {len(train):,} rows of {train.dims} features. cknn scores its whole"
        f" default grid. scikit-learn predicts {len(test):,} test images once, from the pixels.",
        [results.values()],
        [within("Default `cknn_tune`", results[ours], results[peer], 1), _follow_advice(db)],
    )


def _follow_advice(db: Database) -> Target:
    [(method, dims, k, weights, _)] = db.run(
        "SELECT method, dims, k, weights, cknn_alter_model('model', settings)"
        " FROM advice WHERE recommended"
    )
    accuracy = db.value(
        "SELECT value FROM cknn_evaluate('model', 'test') WHERE metric = 'accuracy'"
    )
    return Target(
        "`cknn_tune`'s recommendation",
        f"Test accuracy of at least {MIN_ACCURACY}, at {MAX_DIMS} dimensions or fewer",
        f"{accuracy:.4f} with {method}, d={dims}, k={k}, {weights} weights",
        accuracy >= MIN_ACCURACY and dims <= MAX_DIMS,
    )
