"""Writing under a learned matrix, against a recipe of the same size."""

import time
from functools import partial

import numpy as np

from database import Database
from speed import memory, server, tables
from speed.bench import Bench
from speed.report import Report, Target, within
from speed.timing import Contender, Outcome

INPUT_DIMS, DIMS = 1536, 256
PARTITIONS = 48
PROJECTIONS = {"recipe": f"gaussian({INPUT_DIMS},{DIMS},0)", "matrix": "learned"}


def create(db: Database, table: str, projection: str, partitions: int) -> None:
    columns = f"id int, part int, x cvector({INPUT_DIMS}), y int"
    if partitions > 1:
        tables.create_partitioned(db, table, columns, "part", partitions)
    else:
        db.run(f"CREATE TABLE {table} ({columns})")
    db.run(
        "SELECT cknn_materialize(cknn_create_model(%s, 'regression', %s, 'x', 'y', id => 'id',"
        " projection => %s), public => true)", f"{table}_model", table, projection,
    )


def insert(table: str, rows: int, statements: int, db: Database) -> Outcome:
    """The mean time of a prepared INSERT, whose vector the client does not have to send."""
    statement = (
        f"INSERT INTO {table} (id, part, x, y) SELECT i, (%s + i) %% {PARTITIONS}, x, 0"
        f" FROM sample, generate_series(1, {rows}) i"
    )
    start = time.perf_counter()
    for number in range(statements):
        db.connection.execute(statement, [number], prepare=True)
    return Outcome((time.perf_counter() - start) / statements)


def first_insert(table: str) -> Outcome:
    with server.connect({"synchronous_commit": "off"}) as db:
        return insert(table, 1, 1, db)


def run(bench: Bench) -> Report:
    db = bench.connect({"synchronous_commit": "off"})
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(DIMS, INPUT_DIMS)).tolist()
    db.run("SELECT cknn_import_projection('learned', %s::float8[]) IS NULL", matrix)
    db.run("CREATE TABLE sample AS SELECT %s::text::cvector AS x", str(matrix[0]))
    for name, projection in PROJECTIONS.items():
        create(db, f"{name}_1", projection, 1)
        create(db, f"{name}_{PARTITIONS}", projection, PARTITIONS)

    groups, targets = [], []
    for work, partitions, rows, statements in [
        ("one row", 1, 1, bench.size(480)),
        (f"one row, {PARTITIONS} partitions", PARTITIONS, 1, bench.size(480)),
        (f"200 rows, {PARTITIONS} partitions", PARTITIONS, 200, bench.size(20)),
    ]:
        runs = [partial(insert, f"{name}_{partitions}", rows, statements) for name in PROJECTIONS]
        contenders = [
            Contender(f"{name} ({work})", partial(run, db)) for name, run in zip(PROJECTIONS, runs)
        ]
        recipe, learned = bench.measure(contenders, pause=False).values()
        recipe_mb, learned_mb = (memory.watch(run).backend_mb for run in runs)
        groups.append([recipe, learned])
        targets += [
            within(f"INSERT under a matrix, {work}", learned, recipe, 2),
            Target(
                f"INSERT under a matrix, {work}", "At most 2x a recipe's private memory",
                f"{learned_mb:.1f} MB, against {recipe_mb:.1f} MB", learned_mb <= 2 * recipe_mb,
            ),
        ]
    first = [
        Contender(f"{name} (a connection's first row)", partial(first_insert, f"{name}_1"))
        for name in PROJECTIONS
    ]
    return Report(
        "Inserting under a learned matrix",
        f"A materialized model, {INPUT_DIMS:,} to {DIMS}. Commits do not wait for the disk.",
        [*groups, bench.measure(first, pause=False).values()],
        targets,
    )
