"""An index that only VACUUM has looked after, beside one that was rebuilt."""

import numpy as np

from database import Database
from speed import tables, with_cknn
from speed.bench import Bench
from speed.data import DIMS, Points
from speed.report import Report, Target
from speed.timing import Contender, Outcome, Result

QUERIES = 200
CLASSES = 10


def run(bench: Bench) -> Report:
    project, images = with_cknn.projector(bench.db), bench.images("train")
    tests = bench.images("test").first(bench.size(QUERIES))
    tables.create(bench.db, "first", project(images))
    tables.create(bench.db, "drifted", project(_drifted(images)))
    load = "INSERT INTO {table} SELECT * FROM first"
    replace = "UPDATE {table} t SET features = d.features FROM drifted d WHERE d.id = t.id"
    index = "CREATE INDEX {index} ON {table} USING cknn (features)"
    by_class = [f"{load} WHERE label = {label}" for label in range(CLASSES)]
    drift_by_class = [f"{replace} AND t.label = {label}" for label in range(CLASSES)]

    def vacuumed(steps: list[str]) -> list[str]:
        return [each for step in steps for each in (step, "VACUUM {table}")]

    histories = {
        "Created empty, loaded by class": ([index, *by_class], tests),
        "The same, with VACUUM after each class": ([index, *vacuumed(by_class)], tests),
        "All rows replaced by drifted ones": ([load, index, replace], _drifted(tests)),
        "The same by class, with VACUUM after each": (
            [load, index, *vacuumed(drift_by_class)], _drifted(tests)
        ),
    }
    groups, targets = [], []
    for number, (history, (steps, queries)) in enumerate(histories.items()):
        results, measured = _compare(bench, f"table{number}", history, steps, project(queries))
        groups.append(results)
        targets += measured
    return Report(
        f"Index upkeep, d={DIMS}",
        f"Fashion-MNIST, projected, {len(images):,} rows. Drifted images are transposed negatives."
        f" Times and the index's page reads are means of {len(tests)} exact queries.",
        groups,
        targets,
    )


def _drifted(images: Points) -> Points:
    side = int(np.sqrt(images.dims))
    turned = images.vectors.reshape(-1, side, side).transpose(0, 2, 1)
    return Points(255 - turned.reshape(-1, images.dims), images.labels)


def _compare(
    bench: Bench, table: str, history: str, steps: list[str], queries: Points
) -> tuple[list[Result], list[Target]]:
    db, index = bench.db, f"{table}_index"
    db.run(f"CREATE TABLE {table} (LIKE first)")
    for step in steps:
        db.run(step.format(index=index, table=table))
    seconds = db.seconds(f"VACUUM {table}")
    db.run(f"ANALYZE {table}")
    with_cknn.create_model(db, f"{table}_model", table)
    search = with_cknn.single(history, db, f"{table}_model", queries)

    def measure(name: str) -> tuple[Result, float, float]:
        reads = _count_reads(db, index, search) / len(queries)
        size_mb = tables.size_mb(db, index)
        note = f"{reads:.0f} page reads, {size_mb:.1f} MB"
        contender = Contender(name, lambda: Outcome(search.run().seconds, note=note))
        return bench.measure([contender])[contender], reads, size_mb

    kept, reads, size_mb = measure(f"{history} (the last VACUUM took {seconds:.2f} s)")
    db.run(f"REINDEX INDEX {index}")
    rebuilt, least_reads, least_mb = measure("Rebuilt")
    return [rebuilt, kept], [
        Target(history, f"At most {limit}x the {what} of a rebuilt index", f"{ratio:.2f}x",
               ratio <= limit)
        for what, ratio, limit in
        [("page reads", reads / least_reads, 1.5), ("size", size_mb / least_mb, 2.5)]
    ]


def _count_reads(db: Database, index: str, search: Contender) -> int:
    count = "SELECT pg_stat_get_xact_blocks_fetched(%s::regclass)"
    with db.connection.transaction():
        before = db.value(count, index)
        search.run()
        return int(db.value(count, index) - before)
