"""Ways to answer single queries through an index, and their recall."""

from bisect import bisect_left
from dataclasses import dataclass, replace

from psycopg import sql

from cluster import Server
from database import Database
from speed import timing, with_pgvector
from speed.bench import Bench
from speed.data import K, Points
from speed.timing import Contender

MAX_EF_SEARCH = 1000
MAX_PROBES = 2048


@dataclass(frozen=True)
class Searcher:
    """One way to answer the queries, on a connection of its own."""

    name: str
    db: Database
    queries: Points
    vote: sql.Composed  # returns the label of the vector %s
    neighbors: sql.Composed  # returns the ids of its nearest rows
    setting: str  # trades speed for recall
    max_setting: int

    def recall(self, truth: list[set[int]]) -> float:
        found = 0
        for vector, expected in zip(self.queries.vectors.tolist(), truth):
            rows = self.db.connection.execute(self.neighbors, [str(vector)])
            found += len(expected & {int(id) for id, in rows})
        return found / sum(map(len, truth))

    def tune(self, truth: list[set[int]], recall: float) -> None:
        """Choose the smallest setting that reaches the recall, or else the largest."""
        def suffices(value: int) -> bool:
            self.db.set(self.setting, value)
            return self.recall(truth) >= recall

        high = 1
        while high < self.max_setting and not suffices(high):
            high = min(2 * high, self.max_setting)
        suffices(bisect_left(range(high), True, lo=high // 2 + 1, key=suffices))

    def contender(self, truth: list[set[int]], has_labels: bool = True) -> Contender:
        note = f"recall {self.recall(truth):.4f}"
        note += f" at `{self.setting}` {self.db.value('SHOW ' + self.setting)}"
        if self.setting.startswith("cknn."):
            route = self.db.value("SELECT route FROM cknn_stats()")
            if route != "index":
                note += f"; **took the {route} route**"
        return Contender(
            self.name,
            lambda: replace(timing.classify_each(self.db, self.vote, self.queries), note=note),
            self.queries.labels if has_labels else None,
        )


def model(
    bench: Bench, name: str, model: str, queries: Points, server: Server | None = None
) -> Searcher:
    return Searcher(
        name, bench.connect(server=server), queries,
        sql.SQL("SELECT label FROM cknn_classify({}, %s::cvector)").format(model),
        sql.SQL("SELECT id FROM cknn_neighbors({}, %s::cvector)").format(model),
        "cknn.probes", MAX_PROBES,
    )


def hnsw(bench: Bench, queries: Points, operator: str = "<->", k: int = K) -> Searcher:
    """It searches the table "hnsw"."""
    neighbors = sql.SQL("SELECT id FROM hnsw ORDER BY features {} %s::vector LIMIT {}")
    return Searcher(
        "pgvector HNSW", bench.connect({"enable_sort": "off"}), queries,
        with_pgvector.vote("hnsw", "%s::vector", operator, k),
        neighbors.format(sql.SQL(operator), k), "hnsw.ef_search", MAX_EF_SEARCH,
    )


def scan(db: Database, model: str, queries: str, count: int) -> list[set[int]]:
    """Return the neighbors of the first queries.  The model must have no index yet."""
    truth: list[set[int]] = [set() for _ in range(count)]
    for query, id in db.run(
        "SELECT query_id, id FROM cknn_neighbors_batch(%s, %s, query_filter => %s)",
        model, queries, f"id < {count}",
    ):
        truth[int(query)].add(int(id))
    return truth
