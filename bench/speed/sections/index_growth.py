"""The index with more queries and more rows, on tables of projected vectors."""

from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from database import Database
from speed import memory, searchers, tables, with_baseline, with_cknn
from speed.bench import Bench, Skipped
from speed.data import DIMS, K, Points, joined
from speed.report import Report, Target, side_by_side, within
from speed.sections.scale import shifted, with_shifts
from speed.timing import Contender, Outcome

QUERIES = 200
COUNTS = [1, 3, 10, 16, 17, 30, 100, 300, 1000, 3000, 10000]
TARGET_COUNT = 100

# A step is smooth if the time grows no faster than the queries, with this much room for noise.
SMOOTH_STEP = 1.25

MANY_SHIFTS = list(product(range(-4, 6), repeat=2))
BUILD_MEMORY = "256MB"


def batches(bench: Bench) -> Report:
    if len(bench.versions) == 1:
        raise Skipped(f"the history lacks {with_baseline.NAME}")
    project = with_cknn.projector(bench.db)
    train, test = project(with_shifts(bench.images("train"))), project(bench.images("test"))
    counts = [count for count in COUNTS if count <= len(test)]
    queries = test.first(bench.size(QUERIES))
    for db in bench.versions:
        with_cknn.load_model(db, "model", train)
        for count in counts:
            for table, rows in _batches_of(count).items():
                tables.create(db, table, test.take(rows))
    truth = searchers.scan(bench.db, "model", f"test{counts[-1]}_0", len(queries))
    for db in bench.versions:
        db.run("CREATE INDEX ON model_rows USING cknn (features)")

    names = ["cknn", with_baseline.NAME]
    single, old_single = bench.measure([
        searchers.model(bench, f"{name}: one query", "model", queries, db.server).contender(truth)
        for name, db in zip(names, bench.versions)
    ]).values()
    pairs = {
        count: [
            Contender(name, partial(_classify, db, count))
            for name, db in zip(names, bench.versions)
        ]
        for count in counts
    }
    results = bench.measure([each for pair in pairs.values() for each in pair], pause=False)
    seconds = {count: results[pair[0]].median for count, pair in pairs.items()}
    step = max(seconds[b] / seconds[a] * a / b for a, b in pairwise(counts))
    ours, old = (results[each] for each in pairs[TARGET_COUNT])
    return Report(
        f"Indexed batches, d={DIMS}",
        f"Each Fashion-MNIST image and nine shifted copies, projected: {len(train):,} rows, k={K}."
        f" Both versions have an index. One query is the mean of {len(queries)}, and a small"
        f" batch the mean of as many as the first {TARGET_COUNT} queries make.",
        [
            [single, old_single],
            *(side_by_side(results, pair, f"batch of {count:,}") for count, pair in pairs.items()),
        ],
        [
            with_baseline.no_slower("Indexed query, exact, 10x rows", single, old_single),
            with_baseline.no_slower(f"Indexed batch of {TARGET_COUNT}, 10x rows", ours, old),
            Target(
                f"Indexed batches of 1 to {counts[-1]:,}",
                f"The time for each query rises at most {SMOOTH_STEP}x in a step",
                f"{step:.2f}x", step <= SMOOTH_STEP,
            ),
        ],
    )


def millions(bench: Bench) -> Report:
    db, project, images = bench.db, with_cknn.projector(bench.db), bench.images("train")
    queries = project(bench.images("test").first(bench.size(QUERIES)))
    tables.create(db, "test", queries)
    nrows = {
        "small": _load(db, "small", project(with_shifts(images))),
        "large": _load(db, "large", joined([project(shifted(images, *by)) for by in MANY_SHIFTS])),
    }
    truth = {model: searchers.scan(db, model, "test", len(queries)) for model in nrows}
    builder = bench.connect({"maintenance_work_mem": BUILD_MEMORY})
    small, large = bench.measure([
        Contender(f"Build, {count:,} rows", partial(with_cknn.build_index, builder, model))
        for model, count in nrows.items()
    ]).values()
    times = bench.measure([
        searchers.model(bench, f"Exact query, {count:,} rows", model, queries)
        .contender(truth[model])
        for model, count in nrows.items()
    ])
    peak_mb, allowed_mb = _peak_mb(), int(BUILD_MEMORY.removesuffix("MB"))
    return Report(
        f"Index on millions of rows, d={DIMS}",
        f"Each Fashion-MNIST image at 10 and at {len(MANY_SHIFTS)} shifts, projected, k={K}. Builds"
        f" have a `maintenance_work_mem` of {BUILD_MEMORY}.",
        [[small, large], times.values()],
        [
            within("Index build, 100x rows", large, small, 12),
            Target(
                "Index build, 100x rows", f"At most {BUILD_MEMORY} of private memory",
                f"{peak_mb:.0f} MB", peak_mb <= allowed_mb,
            ),
        ],
    )


def _batches_of(count: int) -> dict[str, NDArray[np.intp]]:
    """Each table's rows.  Queries differ in cost, so one small batch would say little."""
    return {
        f"test{count}_{number}": np.arange(count) + number * count
        for number in range(max(TARGET_COUNT // count, 1))
    }


def _classify(db: Database, count: int) -> Outcome:
    outcomes = [with_cknn.classify_batch(db, "model", table) for table in _batches_of(count)]
    return replace(outcomes[-1], seconds=fmean(each.seconds for each in outcomes))


def _load(db: Database, model: str, points: Points) -> int:
    with_cknn.load_model(db, model, points)
    return len(points)


def _peak_mb() -> float:
    build = partial(with_cknn.build_index, model="large")
    return memory.watch(build, {"maintenance_work_mem": BUILD_MEMORY}).backend_mb
