"""cknn_materialize, against the rewrite that any stored column costs."""

from speed import tables, with_cknn
from speed.bench import Bench
from speed.data import DIMS, PROJECTION
from speed.report import Report, within
from speed.timing import Contender, Outcome


def run(bench: Bench) -> Report:
    db, train = bench.db, bench.images("train")
    tables.create(db, "original", train)

    def on_fresh_copy(statement: str) -> Outcome:
        db.run("CREATE TABLE train (LIKE original INCLUDING ALL)")
        db.run("INSERT INTO train TABLE original")
        with_cknn.create_model(db, "model", "train", PROJECTION)
        tables.settle(db)
        seconds = db.seconds(statement)
        db.run("DROP TABLE train CASCADE")
        return Outcome(seconds)

    add_column = "ALTER TABLE train ADD next_id int GENERATED ALWAYS AS (id + 1) STORED"
    trivial = Contender("a trivial stored column", lambda: on_fresh_copy(add_column))
    ours = Contender("cknn_materialize", lambda: on_fresh_copy("SELECT cknn_materialize('model')"))
    results = bench.measure([trivial, ours])
    shape = f"{len(train):,} x {train.dims} to {DIMS}"
    return Report(
        "Materializing",
        f"Fashion-MNIST, {shape}. Each run adds its column to a fresh copy of the table.",
        [results.values()],
        [within(f"`cknn_materialize`, {shape}", results[ours], results[trivial], 1.5)],
    )
