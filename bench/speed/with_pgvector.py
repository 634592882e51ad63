"""pgvector's contenders: ORDER BY distance LIMIT k, and a vote in SQL."""

import math
from collections.abc import Mapping

from psycopg import sql

from database import Database
from speed import tables, timing
from speed.bench import Bench
from speed.data import K, Points
from speed.report import duration
from speed.server import CPUS
from speed.timing import Contender, Outcome

# An exact scan for every query would take minutes.
EXACT_QUERIES = 200
EF_SEARCH = 40
PROBES = 8

FORCE_WORKERS = {
    "parallel_setup_cost": 0,
    "parallel_tuple_cost": 0,
    "min_parallel_table_scan_size": 0,
}


def load(bench: Bench, table: str, points: Points) -> None:
    tables.create(bench.db, table, points, "vector", inline=True)
    bench.db.run(f"ALTER TABLE {table} SET (parallel_workers = {CPUS})")


def exact(bench: Bench, train: Points, test: Points) -> list[Contender]:
    load(bench, "exact", train)
    sample = test.first(bench.size(EXACT_QUERIES))
    note = f"time scaled from the first {len(sample)} queries; accuracy on those"
    return _batches(bench, "pgvector exact", "exact", sample, {}, note, len(test) / len(sample))


def hnsw(bench: Bench, train: Points, test: Points) -> list[Contender]:
    load(bench, "hnsw", train)
    seconds = bench.db.seconds("CREATE INDEX ON hnsw USING hnsw (features vector_l2_ops)")
    settings = {"hnsw.ef_search": EF_SEARCH, "enable_sort": "off"}
    note = f"built in {duration(seconds)}; default options, ef_search {EF_SEARCH}"
    return _batches(bench, "pgvector HNSW", "hnsw", test, settings, note)


def ivfflat(bench: Bench, train: Points, test: Points) -> list[Contender]:
    load(bench, "ivfflat", train)
    lists = math.isqrt(len(train))
    seconds = bench.db.seconds(
        f"CREATE INDEX ON ivfflat USING ivfflat (features vector_l2_ops) WITH (lists = {lists})"
    )
    settings = {"ivfflat.probes": PROBES, "enable_sort": "off"}
    note = f"built in {duration(seconds)}; {lists} lists, {PROBES} probes"
    return _batches(bench, "pgvector IVFFlat", "ivfflat", test, settings, note)


def single(bench: Bench, table: str, queries: Points, workers: int) -> Contender:
    db = bench.connect({**FORCE_WORKERS, "max_parallel_workers_per_gather": workers})
    statement = vote(table, "%s::vector")
    name = f"pgvector exact (workers: {workers})"
    return Contender(name, lambda: timing.classify_each(db, statement, queries), queries.labels)


def vote(table: str, query: str, operator: str = "<->", k: int = K) -> sql.Composed:
    """mode() gives a tie to the smaller label, as cknn does."""
    return sql.SQL(
        "SELECT mode() WITHIN GROUP (ORDER BY label) AS label"
        " FROM (SELECT t.label FROM {} t ORDER BY t.features {} {} LIMIT {}) nearest"
    ).format(sql.Identifier(table), sql.SQL(operator), sql.SQL(query), k)


def _batches(
    bench: Bench,
    name: str,
    table: str,
    test: Points,
    settings: Mapping[str, object],
    note: str,
    scale: float = 1,
) -> list[Contender]:
    """Return the LATERAL join, then the same search spread over workers.

    PostgreSQL cannot share the queries of a LATERAL ... LIMIT among workers.  It can only
    start them anew for each query, which is slower than having none.  Hiding the subquery
    in a PARALLEL SAFE function lets pgvector use every CPU.
    """
    serial = bench.connect({"max_parallel_workers_per_gather": 0, **settings})
    parallel = bench.connect({**FORCE_WORKERS, **settings})
    # A library that is first loaded during a parallel query ignores its settings.
    parallel.run("SELECT '[1]'::vector")
    queries, function = f"{table}_queries", f"{table}_vote"
    load(bench, queries, test)
    body = vote(table, "$1").as_string(bench.db.connection)
    bench.db.run(
        f"CREATE FUNCTION {function}(vector) RETURNS int LANGUAGE sql STABLE PARALLEL SAFE"
        f" COST 10000 SET max_parallel_workers_per_gather = 0 AS $body${body}$body$"
    )
    subquery = vote(table, "q.features").as_string(bench.db.connection)
    join = f"SELECT q.id, p.label FROM {queries} q, LATERAL ({subquery}) p"
    call = f"SELECT id, {function}(features) FROM {queries}"

    def contender(form: str, db: Database, statement: str) -> Contender:
        def run() -> Outcome:
            outcome = timing.classify(db, statement)
            return Outcome(outcome.seconds * scale, outcome.labels, note)

        return Contender(f"{name}, {form}", run, test.labels)

    return [
        contender("LATERAL", serial, join),
        contender("parallel function", parallel, call),
    ]
