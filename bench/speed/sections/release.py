"""Each main kind of work, beside the last release.  It needs no peer and no files."""

import time
from collections.abc import Callable
from functools import partial

from database import Database
from speed import tables, timing, with_baseline, with_cknn
from speed.bench import Bench, Skipped
from speed.data import DIMS, K, Labels, Points
from speed.report import Report, side_by_side
from speed.timing import Outcome

SCANNED_QUERIES = 50
INDEXED_QUERIES = 1000
INDEXED_BATCH = 20  # few enough that cknn does not choose to scan
INSERTS = 500
TRAINING_ROWS = 10_000

HOME = "'town ' || i %% 20, 'kind ' || i %% 3, sin(i), cos(3 * i), i %% 7, i %% 101"
PREDICTION = f"SELECT p.* FROM (SELECT %s::int AS i) n, cknn_predict('price', ROW({HOME})) p"
INSERT = f"INSERT INTO homes (town, kind, a, b, c, d) SELECT {HOME} FROM (SELECT %s::int AS i) n"


def run(bench: Bench) -> Report:
    if len(bench.versions) == 1:
        raise Skipped(f"the history lacks {with_baseline.NAME}")
    train, test = bench.images("train"), bench.images("test")
    learned_from = train.first(bench.size(TRAINING_ROWS))
    for db in bench.versions:
        with_cknn.load_model(db, "pixels", train)
        with_cknn.load_model(db, "projected", train, materialized=True)
        tables.create(db, "test", test)
        tables.create(db, "trained_rows", learned_from)
    rows, queries = (with_cknn.projected(bench.db, table) for table in ("pixels_rows", "test"))
    few = queries.first(INDEXED_BATCH)
    for db in bench.versions:
        with_cknn.load_model(db, "narrow", rows)
        tables.create(db, "few", few)
    groups, targets = [], []

    def compare(work: str, run: Callable[[Database], Outcome], truth: Labels | None = None) -> None:
        versions = with_baseline.Versions(bench, work, run, truth, kernels=["auto"])
        results = bench.measure(versions.contenders, pause=False)
        groups.append(side_by_side(results, results, work))
        targets.extend(versions.targets(results))

    def batch(work: str, model: str, table: str = "test", truth: Labels = test.labels) -> None:
        compare(work, lambda db: with_cknn.classify_batch(db, model, table), truth)

    def single(work: str, asked: Points, model: str = "narrow") -> None:
        compare(work, lambda db: with_cknn.single(work, db, model, asked).run(), asked.labels)

    # Each step leaves what the next ones need: the index, then the trained model.
    batch(f"Batch, {train.dims} features", "pixels")
    batch(f"Batch, d={DIMS}", "projected")
    compare(
        f"{len(test):,} LATERAL calls, d={DIMS}",
        lambda db: with_cknn.lateral("", db, "projected", "test", test.labels).run(), test.labels,
    )
    single("One query, no index", queries.first(bench.size(SCANNED_QUERIES)))
    compare("Index build", partial(with_cknn.build_index, model="narrow"))
    single("Indexed query", queries.first(bench.size(INDEXED_QUERIES)))
    batch(f"Indexed batch of {len(few)}", "narrow", "few", few.labels)
    insert = partial(timing.insert_each, count=bench.size(INSERTS))
    compare("Insert, with an index", partial(insert, table="narrow_rows", new=queries))
    compare("Insert, materialized", partial(insert, table="projected_rows", new=test))
    compare("`cknn_train`", _train)
    for db in bench.versions:
        db.run(db.value("SELECT index_definition FROM cknn_models WHERE name = 'trained'"))
    asked = test.first(bench.size(INDEXED_QUERIES))
    single("Indexed query, trained", asked, "trained")
    compare("Insert, with a trained model's index", partial(insert, table="trained_rows", new=test))
    for db in bench.versions:
        db.run("DELETE FROM trained_rows WHERE id >= %s", len(learned_from))
        with_cknn.add_column(db, "trained")
    batch("Batch, trained", "trained")
    compare(
        "Insert, with a trained model's column", partial(insert, table="trained_rows", new=test)
    )

    # Here the work of a call is little, so what surrounds it shows.
    for db in bench.versions:
        _train_on_columns(db, bench.size(TRAINING_ROWS))
    compare("Indexed prediction from 6 columns",
            partial(_repeat, PREDICTION, bench.size(INDEXED_QUERIES)))
    compare("Insert of 6 columns, with that index", partial(_repeat, INSERT, bench.size(INSERTS)))

    return Report(
        f"Beside {with_baseline.NAME}",
        f"Fashion-MNIST, {len(train):,} rows, k={K}. A batch has {len(test):,} queries. Single"
        f" queries and the index are on a table of projected vectors, d={DIMS}. `cknn_train` learns"
        f" from {len(learned_from):,} rows.",
        groups,
        targets,
    )


def _train_on_columns(db: Database, count: int) -> None:
    db.run("CREATE TABLE homes (id serial PRIMARY KEY, town text, kind text, a float8, b float8,"
           " c int, d int, price float8)")
    db.run(f"INSERT INTO homes (town, kind, a, b, c, d, price) SELECT {HOME}, i %% 20 + sin(i)"
           " FROM generate_series(1, %s) i", count)
    db.run("""SELECT cknn_train('price', 'regression', 'homes', 'town, kind, a, b, c, d', 'price',
              '{"scale": "learned", "dims": null, "k": 9, "weights": "distance"}')""")
    db.run(db.value("SELECT index_definition FROM cknn_models WHERE name = 'price'"))
    db.run("ANALYZE homes")


def _repeat(statement: str, count: int, db: Database) -> Outcome:
    """The mean time of a prepared statement"""
    start = time.perf_counter()
    for number in range(count):
        db.connection.execute(statement, [number], prepare=True)
    return Outcome((time.perf_counter() - start) / count)


def _train(db: Database) -> Outcome:
    db.run("DROP VIEW IF EXISTS trained")
    seconds = db.seconds(
        "SELECT cknn_train('trained', 'classification', 'trained_rows', 'features', 'label')"
    )
    return Outcome(seconds, note=with_cknn.choices(db, "trained"))
