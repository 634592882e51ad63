"""The same queries on twin tables, of which one has a cknn index.  It must never cost much."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from psycopg import sql

from database import Database
from speed import tables
from speed.bench import Bench
from speed.data import K, Points
from speed.report import Report, Target
from speed.timing import Contender, Outcome

ROWS = 200_000
DIMS = 32
QUERIES = 1000
CLUSTERS = 20
TENANTS = 1000
SMALL_TENANT_ROWS = 30
PARTITIONS = 500
SEED = 42

MAX_RATIO = 2
CALLS = 4  # different queries for a case of single calls
MIN_ROUND_SECONDS = 0.1
NO_LABEL = 255
READER = "reader"  # a role that row security applies to

TWINS = {"plain": "no index", "indexed": "index"}
COLUMNS = f"id int, tenant int, features cvector({DIMS}), label int"
CREATE_INDEX = "CREATE INDEX ON indexed USING cknn (features)"


@dataclass(frozen=True)
class Case:
    """The statement returns labels in a fixed order, and is run once for each of the values."""

    name: str
    statement: str  # {} is the model
    values: Sequence[Sequence[object]] = ((),)
    options: Mapping[str, object] = field(default_factory=dict)  # of cknn_create_model
    role: str = "none"


SCOPED = {"scope_by": "tenant"}


def unscoped(bench: Bench) -> Report:
    queries = _draw(bench, spread=3)
    _load_twins(bench.db, "id % 100")
    _restrict_reader(bench, "tenant = 7")
    row_by_row = "SELECT cknn_predict_label({}, features) FROM queries WHERE id < %s ORDER BY id"
    batch = "SELECT label FROM cknn_classify_batch({}, 'queries', query_filter => %s)"
    return _compare(bench, "one table", f"{CLUSTERS} clusters", [
        _calls("One query, which suits the index", queries),
        _calls("One query, k=1000", queries, options={"k": 1000}),
        _calls("A filter that passes 1%", queries, options={"filter": "tenant = 7"}),
        _calls("Row security that passes 1%", queries, role=READER),
        *(Case(f"A batch of {count}", f"{batch} ORDER BY query_id", [[f"id < {count}"]])
          for count in (16, 17)),
        Case(f"A statement of {bench.size(QUERIES):,} calls", row_by_row, [[bench.size(QUERIES)]]),
    ])


def far_scopes(bench: Bench) -> Report:
    queries = _draw(bench, spread=100)
    _load_twins(bench.db, f"id % {CLUSTERS}")
    near, far = range(CALLS), range(1, CALLS + 1)
    return _compare(bench, "far-apart scopes", f"{CLUSTERS} far-apart clusters, a scope each", [
        _calls("A query inside its scope", queries, near, options=SCOPED),
        _calls("A query far from its scope", queries, far, options=SCOPED),
    ])


def tenants(bench: Bench) -> Report:
    return _tenants(bench, btree=False)


def tenants_with_btree(bench: Bench) -> Report:
    return _tenants(bench, btree=True)


def partitions(bench: Bench) -> Report:
    db, queries, count = bench.db, _draw(bench, spread=3), bench.size(PARTITIONS)
    for twin in TWINS:
        tables.create_partitioned(db, twin, COLUMNS, "tenant", count)
        _fill(db, twin, f"id / {CLUSTERS} % {count}")
    db.run(CREATE_INDEX)
    return _compare(bench, "partitions", f"{CLUSTERS} clusters, over {count} partitions", [
        _calls(f"{count} partitions, no scope", queries),
        _calls(f"{count} partitions, one as the scope", queries, range(CALLS), options=SCOPED),
    ])


def outlier(bench: Bench) -> Report:
    db, queries = bench.db, _draw(bench, spread=0)
    for twin in TWINS:
        db.run(f"CREATE TABLE {twin} ({COLUMNS})")
    db.run(CREATE_INDEX)
    db.run("ALTER TABLE indexed SET (vacuum_index_cleanup = off)")  # so it is not reorganized
    with db.connection.transaction(force_rollback=True):
        db.run("INSERT INTO indexed VALUES (0, 0, %s, 0)", str([999] * DIMS))
    for twin in TWINS:
        _fill(db, twin, "0")
    return _compare(bench, "outlier", "one cluster, inserted after the index was created", [
        _calls("The empty index's first row was an outlier", queries),
    ])


def _tenants(bench: Bench, btree: bool) -> Report:
    queries = _draw(bench, spread=3)
    others = f"1 + id / {CLUSTERS} % {TENANTS - 1}"
    _load_twins(bench.db, f"CASE WHEN id < {SMALL_TENANT_ROWS} THEN 0 ELSE {others} END")
    if btree:
        for twin in TWINS:
            bench.db.run(f"CREATE INDEX ON {twin} (tenant)")
    suffix = "with a B-tree" if btree else "no B-tree"
    scopes = {f"A tenant of {SMALL_TENANT_ROWS} rows": 0, "An unknown tenant": -1}
    return _compare(bench, f"tenants, {suffix}", f"{CLUSTERS} clusters and {TENANTS:,} tenants", [
        _calls(f"{name}, {suffix}", queries, [scope] * CALLS, options=SCOPED)
        for name, scope in scopes.items()
    ])


def _draw(bench: Bench, spread: float) -> Points:
    """Create the tables "drawn" and "queries".  A row's cluster is its id modulo CLUSTERS."""
    random = np.random.default_rng(SEED)
    centers = spread * random.standard_normal((CLUSTERS, DIMS))

    def points(count: int) -> Points:
        vectors = centers[np.arange(count) % CLUSTERS] + random.standard_normal((count, DIMS))
        return Points(vectors, random.integers(10, size=count).astype(np.uint8))

    queries = points(QUERIES)
    tables.create(bench.db, "queries", queries)
    tables.create(bench.db, "drawn", points(bench.size(ROWS)))
    return queries


def _fill(db: Database, twin: str, tenant: str) -> None:
    db.run(f"INSERT INTO {twin} SELECT id, {tenant}, features, label FROM drawn")


def _load_twins(db: Database, tenant: str) -> None:
    for twin in TWINS:
        db.run(f"CREATE TABLE {twin} ({COLUMNS})")
        _fill(db, twin, tenant)
    db.run(CREATE_INDEX)


def _restrict_reader(bench: Bench, policy: str) -> None:
    db = bench.db
    db.run(f"CREATE ROLE {READER} IN ROLE pg_read_all_data")
    bench.resources.callback(db.run, f"DROP ROLE {READER}")
    for twin in TWINS:
        db.run(f"ALTER TABLE {twin} ENABLE ROW LEVEL SECURITY")
        db.run(f"CREATE POLICY few ON {twin} USING ({policy})")


def _calls(
    name: str, queries: Points, scopes: Sequence[int] = (),
    options: Mapping[str, object] = {}, role: str = "none",
) -> Case:
    vectors = [str(vector) for vector in queries.first(CALLS).vectors.tolist()]
    if scopes:
        statement = "SELECT cknn_predict_label({}, %s::cvector, scope => %s::int)"
        return Case(name, statement, list(zip(vectors, scopes)), options, role)
    statement = "SELECT cknn_predict_label({}, %s::cvector)"
    return Case(name, statement, [[vector] for vector in vectors], options, role)


def _compare(bench: Bench, title: str, data: str, cases: Sequence[Case]) -> Report:
    pairs = [_contenders(bench, case, number) for number, case in enumerate(cases)]
    results = bench.measure([contender for pair in pairs for contender in pair], pause=False)
    groups = [[results[contender] for contender in pair] for pair in pairs]
    ratios = [indexed.median / plain.median for plain, indexed in groups]
    goal = f"At most {MAX_RATIO}x the time without the index"
    return Report(
        f"With and without the index: {title}",
        f"Seeded random data in {data}: {bench.size(ROWS):,} rows, d={DIMS}, k={K}. A round is"
        " the mean run of a prepared statement. Accuracy here is agreement with no index.",
        groups,
        [
            Target(case.name, goal, f"{ratio:.2f}x", ratio <= MAX_RATIO)
            for case, ratio in zip(cases, ratios)
        ],
    )


def _contenders(bench: Bench, case: Case, number: int) -> list[Contender]:
    """Without the index, then with it."""
    options = {"k": K, "id": "id", **case.options}
    contenders: list[Contender] = []
    for twin, suffix in TWINS.items():
        model = f"{twin}_{number}"
        bench.db.create_model(model, "classification", twin, "features", "label", **options)
        db = bench.connect({"role": case.role})
        run = partial(_run, db, sql.SQL(case.statement).format(model), case.values)
        truth = contenders[0].run().labels if contenders else None
        contenders.append(Contender(f"{case.name}: {suffix}", run, truth))
    return contenders


def _run(db: Database, statement: sql.Composed, values: Sequence[Sequence[object]]) -> Outcome:
    """Repeat a fast case until it has taken long enough to time."""
    cursor = db.connection.cursor()
    runs, seconds, start = 0, 0.0, time.perf_counter()
    while seconds < MIN_ROUND_SECONDS:
        answers = [cursor.execute(statement, each, prepare=True).fetchall() for each in values]
        runs += len(values)
        seconds = time.perf_counter() - start
    labels = [int(label or NO_LABEL) for rows in answers for label, in rows]
    [(route, scanned)] = db.run("SELECT route, rows_scanned FROM cknn_stats()")
    return Outcome(seconds / runs, np.array(labels, np.uint8), f"{route}, read {scanned:,}")
