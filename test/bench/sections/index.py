"""cknn's index beside pgvector's HNSW at its defaults, on the same projected vectors."""

import time
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

from psycopg import sql

import with_cknn
import with_pgvector
from bench import Bench
from data import DIMS, K, Points
from database import Database
from report import Report, Target, duration, faster
from sections.scale import with_shifts
from timing import Contender, Outcome, Result

QUERIES = 1000
INSERTS = 500
RECALL = 0.99
MAX_EF_SEARCH = 1000
MAX_PROBES = 2048

CREATE_NARROW_INDEX = "CREATE INDEX narrow_index ON narrow_rows USING cknn (features)"


@dataclass(frozen=True)
class Searcher:
    """One way to answer the queries, on a connection of its own."""

    name: str
    db: Database
    queries: Points
    vote: sql.Composed  # returns the label of the vector %s
    neighbors: sql.Composed  # returns the ids of its K nearest rows
    setting: str  # trades speed for recall
    max_setting: int

    def recall(self, truth: list[set[int]]) -> float:
        found = 0
        for vector, expected in zip(self.queries.vectors.tolist(), truth):
            rows = self.db.connection.execute(self.neighbors, [str(vector)])
            found += len(expected & {int(id) for id, in rows})
        return found / (K * len(truth))

    def tune(self, truth: list[set[int]]) -> None:
        """Choose the smallest setting that reaches RECALL, or else the largest."""
        def suffices(value: int) -> bool:
            self.db.run("SELECT set_config(%s, %s, false)", values=[self.setting, str(value)])
            return self.recall(truth) >= RECALL

        high = 1
        while high < self.max_setting and not suffices(high):
            high = min(2 * high, self.max_setting)
        suffices(bisect_left(range(high), True, lo=high // 2 + 1, key=suffices))

    def contender(self, truth: list[set[int]]) -> Contender:
        note = f"recall {self.recall(truth):.4f}"
        note += f" at `{self.setting}` {self.db.value('SHOW {}', [self.setting])}"
        if self.setting.startswith("cknn."):
            route = self.db.value("SELECT route FROM cknn_stats()")
            if route != "index":
                note += f"; **took the {route} route**"
        return Contender(
            self.name,
            lambda: replace(self.db.classify_each(self.vote, self.queries), note=note),
            self.queries.labels,
        )


class Tables:
    """The models "full" and "narrow", and the table "hnsw", each with its index."""

    def __init__(self, bench: Bench, images: Points) -> None:
        db, test = bench.db, bench.images("test")
        self.bench = bench
        with_cknn.load_model(db, "full", images, materialized=True)
        db.create_table("test", test)
        self.train = with_cknn.projected(db, "full_rows")
        self.test = with_cknn.projected(db, "test")
        self.images = test.first(bench.size(QUERIES))
        self.queries = self.test.first(len(self.images))
        with_cknn.load_model(db, "narrow", self.train)
        with_pgvector.load(bench, "hnsw", self.train)

        # With no index yet, these come from a scan.
        self.truth: list[set[int]] = [set() for _ in range(len(self.queries))]
        for query, id in db.run(
            "SELECT query_id, id FROM cknn_neighbors_batch('full', 'test', query_filter => %s)",
            values=[f"id < {len(self.queries)}"],
        ):
            self.truth[int(query)].add(int(id))

        db.settle()
        self.hnsw_seconds = db.seconds(
            "CREATE INDEX hnsw_index ON hnsw USING hnsw (features vector_l2_ops)"
        )
        self.cknn_seconds = db.seconds(CREATE_NARROW_INDEX)
        db.run(db.value("SELECT index_definition FROM cknn_models WHERE materialized"))
        db.settle()

    def full(self, suffix: str = "") -> Searcher:
        return self._model("full", self.images, suffix)

    def narrow(self) -> Searcher:
        return self._model("narrow", self.queries, "")

    def hnsw(self) -> Searcher:
        return Searcher(
            "pgvector HNSW", self.bench.connect({"enable_sort": "off"}), self.queries,
            with_pgvector.vote("hnsw", "%s::vector"),
            sql.SQL("SELECT id FROM hnsw ORDER BY features <-> %s::vector LIMIT {}").format(K),
            "hnsw.ef_search", MAX_EF_SEARCH,
        )

    def _model(self, model: str, queries: Points, suffix: str) -> Searcher:
        return Searcher(
            f"cknn, {model} table{suffix}", self.bench.connect(), queries,
            sql.SQL("SELECT label FROM cknn_classify({}, %s::cvector)").format(model),
            sql.SQL("SELECT id FROM cknn_neighbors({}, %s::cvector)").format(model),
            "cknn.probes", MAX_PROBES,
        )

    def describe(self) -> str:
        return (
            f"{len(self.train):,} rows, k={K}. A round of queries is the mean of"
            f" {len(self.queries):,} different ones to a prepared statement. The narrow table is"
            " like pgvector's: an id, the projected vector and a label. The full table also holds"
            " the pixels, and its materialized model projects each query."
        )


def exact(bench: Bench) -> Report:
    db, tables = bench.db, Tables(bench, bench.images("train"))
    searchers = [tables.full(), tables.narrow(), tables.hnsw()]
    queries = bench.measure([searcher.contender(tables.truth) for searcher in searchers])
    full, _, hnsw = queries.values()

    [build] = bench.measure([Contender("cknn, build", lambda: _rebuild(db))]).values()
    hnsw_build = Result(
        "pgvector HNSW, build", [tables.hnsw_seconds], None,
        f"{_size_mb(db, 'hnsw_index'):.1f} MB; built once",
    )
    share = _size_mb(db, "narrow_index") / _size_mb(db, "hnsw_index")

    count = min(bench.size(INSERTS), len(tables.test) // (1 + bench.rounds))
    db.create_table("unindexed", tables.train)
    inserts = bench.measure([
        Contender(f"{name}, insert", _inserter(db, table, tables, count))
        for name, table in
        [("cknn", "narrow_rows"), ("pgvector HNSW", "hnsw"), ("No vector index", "unindexed")]
    ])
    insert, hnsw_insert, _ = inserts.values()
    return Report(
        f"Index, d={DIMS}",
        f"Fashion-MNIST, {tables.describe()} Builds and inserts are on the narrow table. A round"
        f" of inserts is the mean of {count} new rows, each in a transaction of its own.",
        [queries.values(), [build, hnsw_build], inserts.values()],
        [
            faster("Indexed query, exact, projection included", full, hnsw, 1),
            faster("Index build", build, hnsw_build, 20),
            Target("Index size", "At most 0.25x pgvector HNSW's", f"{share:.2f}x", share <= 0.25),
            faster("Indexed single-row insert", insert, hnsw_insert, 3),
        ],
    )


def probed(bench: Bench) -> Report:
    db, tables = bench.db, Tables(bench, with_shifts(bench.images("train")))
    searchers = [tables.full(), tables.narrow(), tables.hnsw()]
    for searcher in searchers:
        searcher.tune(tables.truth)
    searchers.append(tables.full(", exact"))
    results = bench.measure([searcher.contender(tables.truth) for searcher in searchers])
    full, _, hnsw, _ = results.values()
    return Report(
        f"Index at scale, d={DIMS}",
        f"Each Fashion-MNIST image and nine shifted copies: {tables.describe()} Each setting is the"
        f" smallest that gives those queries a recall of {RECALL}. On the narrow table, cknn's"
        f" index took {duration(tables.cknn_seconds)} to build and fills"
        f" {_size_mb(db, 'narrow_index'):.0f} MB; HNSW took {duration(tables.hnsw_seconds)} and"
        f" fills {_size_mb(db, 'hnsw_index'):.0f} MB.",
        [results.values()],
        [faster(f"Indexed query, 10x rows, recall {RECALL}, projection included", full, hnsw, 1)],
    )


def _size_mb(db: Database, index: str) -> float:
    return int(db.value("SELECT pg_relation_size(%s)", values=[index])) / 2**20


def _rebuild(db: Database) -> Outcome:
    db.run("DROP INDEX narrow_index")
    seconds = db.seconds(CREATE_NARROW_INDEX)
    return Outcome(seconds, note=f"{_size_mb(db, 'narrow_index'):.1f} MB")


def _inserter(db: Database, table: str, tables: Tables, count: int) -> Callable[[], Outcome]:
    """Each round has vectors of its own, since HNSW takes a shortcut for a duplicate."""
    statement = sql.SQL("INSERT INTO {} VALUES (%s, %s, 0)").format(sql.Identifier(table))
    unused = enumerate(tables.test.vectors, start=len(tables.train))

    def run() -> Outcome:
        rows = [(id, str(vector.tolist())) for id, vector in islice(unused, count)]
        cursor = db.connection.cursor()
        start = time.perf_counter()
        for row in rows:
            cursor.execute(statement, row, prepare=True)
        return Outcome((time.perf_counter() - start) / count)

    return run
