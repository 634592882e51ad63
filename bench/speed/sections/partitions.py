"""The memory of a batch on many partitions, each of which the planner plans for."""

from functools import partial

import numpy as np

from speed import memory, tables, with_cknn
from speed.bench import Bench
from speed.data import K, Points
from speed.report import Report
from speed.timing import Result

ROWS = 100_000
QUERIES = 2_000
PARTITIONS = 200
SCOPES = 2_000
FEATURES = 64
SEED = 42
WORK_MEM = "64MB"  # below the default, which would hide a few hundred megabytes

REFINED = "dims => 16, candidates => 50"
MODELS = {
    "candidates": f"id => 'id', {REFINED}",
    "candidates, composite id": f"id => 'id, part', {REFINED}",
    "candidates, a scope for each partition": f"id => 'id', scope_by => 'part', {REFINED}",
    "candidates, a scope for each query": f"id => 'id', scope_by => 'tenant', {REFINED}",
    "a scope for each query": "id => 'id', scope_by => 'tenant'",
}


def run(bench: Bench) -> Report:
    db, random = bench.db, np.random.default_rng(SEED)
    rows, queries, partitions = bench.size(ROWS), bench.size(QUERIES), bench.size(PARTITIONS)
    columns = f"id int, part int, tenant int, features cvector({FEATURES}), label int"
    tables.create_partitioned(db, "train", columns, "part", partitions)
    db.run(f"CREATE TABLE test ({columns}, PRIMARY KEY (id))")
    for table, count in [("train", rows), ("test", queries)]:
        labels = random.integers(10, size=count).astype(np.uint8)
        tables.create(db, "drawn", Points(random.standard_normal((count, FEATURES)), labels))
        db.run(
            f"INSERT INTO {table} SELECT id, id % {partitions},"
            f" id * {bench.size(SCOPES)} / {count}, features, label FROM drawn"
        )
        db.run("DROP TABLE drawn")
    db.run("CREATE INDEX ON train (id)")
    tables.settle(db)

    results, targets = [], []
    for number, (name, options) in enumerate(MODELS.items()):
        model = f"model_{number}"
        db.run(
            "SELECT cknn_create_model(%s, 'classification', 'train', 'features', 'label',"
            f" k => %s, {options})",
            model, K,
        )
        batch = partial(with_cknn.classify_batch, model=model, queries="test")
        peaks = memory.watch(batch, {"cknn.work_mem": WORK_MEM})
        results.append(Result(name.capitalize(), [peaks.outcome.seconds], None, peaks.outcome.note))
        targets.append(memory.bounded(f"Private memory, {partitions} partitions, {name}", peaks))
    return Report(
        "A batch on many partitions",
        f"Seeded random data, {rows:,} rows in {partitions} partitions x {queries:,} queries,"
        f" d={FEATURES}, k={K}. Candidates are `{REFINED}`. Each batch runs once, on a new"
        f" connection with `cknn.work_mem` at {WORK_MEM}, while its memory is sampled.",
        [results],
        targets,
    )
