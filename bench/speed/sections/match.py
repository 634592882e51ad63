"""Batches with a condition on time, beside the same batch with none."""

from itertools import product

from database import Database
from speed import tables, with_cknn
from speed.bench import Bench
from speed.data import DIMS, K, PROJECTION
from speed.report import Report, within
from speed.timing import Contender

# The hour of each row, of {count}
TIMES = {"ordered": "id", "random": "abs(hashint4(id) / 2) % {count}"}
MATCHES = {
    "one cut-off": "{time} < query.cut_{share}",
    "a window for each query": "{time} >= query.since_{share} AND {time} < query.until_{share}",
}
PERCENTS = (50, 1)


def run(bench: Bench) -> Report:
    db, train, test = bench.db, bench.images("train"), bench.images("test")
    tables.create(db, "train", train)
    tables.create(db, "test", test)
    _add_times(db, "train", {
        f"{name}_time": hour.format(count=len(train)) for name, hour in TIMES.items()
    })
    for percent in PERCENTS:
        width = len(train) * percent // 100
        since = f"abs(hashint4(-id) / 2) % {len(train) - width}"
        _add_times(db, "test", {
            f"cut_{percent}": str(width),
            f"since_{percent}": since,
            f"until_{percent}": f"{since} + {width}",
        })

    with_cknn.create_model(db, "plain", "train", PROJECTION)
    db.run("SELECT cknn_materialize('plain')")
    plain = with_cknn.batch("the plain batch", db, "plain", "test", test.labels)
    cases = {
        f"{shape}, {time} times": [_contender(db, shape, time, percent) for percent in PERCENTS]
        for shape, time in product(MATCHES, TIMES)
    }
    results = bench.measure([plain, *(each for pair in cases.values() for each in pair)])

    targets = []
    for name, (half, few) in cases.items():
        targets += [
            within(f"match, half pass: {name}", results[half], results[plain], 2),
            within(f"match, 1% pass: {name}", results[few], results[plain], 2),
            within(f"match, 1% pass: {name}", results[few], results[half], 1),
        ]
    return Report(
        f"Conditions on neighbors, d={DIMS}",
        f"Fashion-MNIST, {len(train):,} rows x {len(test):,} queries, k={K}, materialized with"
        f" `{PROJECTION}`. Each row has a timestamp that rises with its id, and a random one."
        " The queries either share a cut-off, or each have a window at a random place.",
        [results.values()],
        targets,
    )


def _add_times(db: Database, table: str, hours: dict[str, str]) -> None:
    additions = ", ".join(
        f"ADD {name} timestamp GENERATED ALWAYS AS"
        f" (timestamp '2020-01-01' + ({hour}) * interval '1 hour') STORED"
        for name, hour in hours.items()
    )
    db.run(f"ALTER TABLE {table} {additions}")


def _contender(db: Database, shape: str, time: str, percent: int) -> Contender:
    """Its model shares the plain one's stored column."""
    model = f"{shape.split()[1].replace('-', '_')}_{time}_{percent}"
    match = MATCHES[shape].format(time=f"{time}_time", share=percent)
    with_cknn.create_model(db, model, "train", PROJECTION)
    db.run("SELECT cknn_materialize(%s)", model)
    db.alter_model(model, match=match)
    return with_cknn.batch(f"{percent}% pass, {shape}, {time} times", db, model, "test", None)
