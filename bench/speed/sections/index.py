"""cknn's index beside pgvector's HNSW at its defaults, on the same vectors."""

from functools import partial

from database import Database
from speed import searchers, tables, timing, with_cknn, with_pgvector
from speed.bench import Bench
from speed.data import DIMS, K, Points
from speed.report import Report, Target, duration, faster, side_by_side, within
from speed.searchers import Searcher
from speed.sections import text
from speed.sections.scale import with_shifts
from speed.timing import Contender, Outcome, Result

QUERIES = 1000
INSERTS = 500
RECALL = 0.99
WORD_RECALLS = [0.9, 0.97]
WORD_QUERIES = 500

CHECK_NARROW_INDEX = "SELECT cknn_check_index('narrow_index')"


class Indexed:
    """The models "full" and "narrow", and the table "hnsw", each with its index."""

    def __init__(self, bench: Bench, images: Points) -> None:
        db, test = bench.db, bench.images("test")
        self.bench = bench
        with_cknn.load_model(db, "full", images, materialized=True)
        tables.create(db, "test", test)
        self.train = with_cknn.projected(db, "full_rows")
        self.test = with_cknn.projected(db, "test")
        self.images = test.first(bench.size(QUERIES))
        self.queries = self.test.first(len(self.images))
        with_cknn.load_model(db, "narrow", self.train)
        with_pgvector.load(bench, "hnsw", self.train)

        self.truth = searchers.scan(db, "full", "test", len(self.queries))

        tables.settle(db)
        self.hnsw_seconds = _create_hnsw(db)
        self.cknn_seconds = with_cknn.build_index(db, "narrow").seconds
        db.run(db.value("SELECT index_definition FROM cknn_models WHERE materialized"))
        tables.settle(db)

    def full(self, suffix: str = "") -> Searcher:
        return searchers.model(self.bench, f"cknn, full table{suffix}", "full", self.images)

    def narrow(self) -> Searcher:
        return searchers.model(self.bench, "cknn, narrow table", "narrow", self.queries)

    def hnsw(self) -> Searcher:
        return searchers.hnsw(self.bench, self.queries)

    def describe(self) -> str:
        return (
            f"{len(self.train):,} rows, k={K}. A round of queries is the mean of"
            f" {len(self.queries):,} different ones to a prepared statement. The narrow table is"
            " like pgvector's: an id, the projected vector and a label. The full table also holds"
            " the pixels, and its materialized model projects each query."
        )


def exact(bench: Bench) -> Report:
    db, indexed = bench.db, Indexed(bench, bench.images("train"))
    ways = [indexed.full(), indexed.narrow(), indexed.hnsw()]
    queries = bench.measure([way.contender(indexed.truth) for way in ways])
    full, _, hnsw = queries.values()

    build, check = bench.measure([
        Contender("cknn, build", lambda: with_cknn.build_index(db, "narrow")),
        Contender("`cknn_check_index`", lambda: Outcome(db.seconds(CHECK_NARROW_INDEX))),
    ]).values()
    hnsw_build = Result(
        "pgvector HNSW, build", [indexed.hnsw_seconds], None,
        f"{tables.size_mb(db, 'hnsw_index'):.1f} MB; built once",
    )
    share = tables.size_mb(db, "narrow_index") / tables.size_mb(db, "hnsw_index")

    count = min(bench.size(INSERTS), len(indexed.test) // (1 + bench.rounds))
    tables.create(db, "unindexed", indexed.train)
    inserts = bench.measure([
        Contender(f"{name}, insert", partial(timing.insert_each, db, table, indexed.test, count))
        for name, table in
        [("cknn", "narrow_rows"), ("pgvector HNSW", "hnsw"), ("No vector index", "unindexed")]
    ])
    insert, hnsw_insert, _ = inserts.values()
    return Report(
        f"Index, d={DIMS}",
        f"Fashion-MNIST, {indexed.describe()} Builds and inserts are on the narrow table. A round"
        f" of inserts is the mean of {count} new rows, each in a transaction of its own.",
        [queries.values(), [build, check, hnsw_build], inserts.values()],
        [
            faster("Indexed query, exact, projection included", full, hnsw, 1.5),
            faster("Index build", build, hnsw_build, 30),
            Target("Index size", "At most 0.25x pgvector HNSW's", f"{share:.2f}x", share <= 0.25),
            faster("Indexed single-row insert", insert, hnsw_insert, 5),
            within("Checking an index", check, build, 2),
        ],
    )


def probed(bench: Bench) -> Report:
    db, indexed = bench.db, Indexed(bench, with_shifts(bench.images("train")))
    ways = [indexed.full(), indexed.narrow(), indexed.hnsw()]
    for way in ways:
        way.tune(indexed.truth, RECALL)
    ways.append(indexed.full(", exact"))
    results = bench.measure([way.contender(indexed.truth) for way in ways])
    full, _, hnsw, _ = results.values()
    return Report(
        f"Index at scale, d={DIMS}",
        f"Each Fashion-MNIST image and nine shifted copies: {indexed.describe()} Each setting is"
        f" the smallest that gives those queries a recall of {RECALL}. On the narrow table, cknn's"
        f" index took {duration(indexed.cknn_seconds)} to build and fills"
        f" {tables.size_mb(db, 'narrow_index'):.0f} MB; HNSW took"
        f" {duration(indexed.hnsw_seconds)} and fills {tables.size_mb(db, 'hnsw_index'):.0f} MB.",
        [results.values()],
        [faster(f"Indexed query, 10x rows, recall {RECALL}, projection included", full, hnsw, 1)],
    )


def unprojected(bench: Bench) -> Report:
    train, test = bench.images("train"), bench.images("test").first(bench.size(QUERIES))
    truth, built = _load_both(bench, train, test, "euclidean", K)
    ways = [searchers.model(bench, "cknn", "model", test), searchers.hnsw(bench, test)]
    ours, hnsw = bench.measure([way.contender(truth) for way in ways]).values()
    return Report(
        f"Index, {train.dims} features",
        f"Fashion-MNIST, {len(train):,} rows, k={K}, the mean of {len(test):,} queries. {built}",
        [[ours, hnsw]],
        [faster(f"Indexed query, exact, {train.dims} features", ours, hnsw, 1)],
    )


def words(bench: Bench) -> Report:
    train, test = text.word_vectors(bench)
    test = test.first(bench.size(WORD_QUERIES))
    truth, built = _load_both(bench, train, test, "cosine", text.WORD_K)
    groups, targets = [], []
    for recall in WORD_RECALLS:
        ways = [
            searchers.model(bench, "cknn", "model", test),
            searchers.hnsw(bench, test, "<=>", text.WORD_K),
        ]
        for way in ways:
            way.tune(truth, recall)
        results = bench.measure([way.contender(truth, has_labels=False) for way in ways])
        ours, hnsw = results.values()
        groups.append(side_by_side(results, results, f"recall {recall}"))
        targets.append(faster(f"Indexed query, word vectors, recall {recall}", ours, hnsw, 3))
    way = searchers.model(bench, "cknn: exact", "model", test)
    groups.append(list(bench.measure([way.contender(truth, has_labels=False)]).values()))
    return Report(
        "Index, word vectors",
        f"{len(train):,} rows, d={train.dims}, cosine, k={text.WORD_K}, the mean of {len(test):,}"
        f" queries. Each setting is the smallest that reaches the recall, or else the largest."
        f" {built}",
        groups,
        targets,
    )


def _load_both(
    bench: Bench, train: Points, test: Points, metric: str, k: int
) -> tuple[list[set[int]], str]:
    """Index "model" and the table "hnsw".  Return the true neighbors, and what building took."""
    db = bench.db
    tables.create(db, "model_rows", train)
    tables.create(db, "test", test)
    with_cknn.create_model(db, "model", "model_rows", metric=metric, k=k)
    with_pgvector.load(bench, "hnsw", train)
    truth = searchers.scan(db, "model", "test", len(test))
    tables.settle(db)
    operators = "cosine" if metric == "cosine" else "l2"
    hnsw_seconds = _create_hnsw(db, operators)
    seconds = db.seconds(
        f"CREATE INDEX model_index ON model_rows USING cknn (features cvector_{operators}_ops)"
    )
    tables.settle(db)
    return truth, (
        f"cknn's index took {duration(seconds)} to build and fills"
        f" {tables.size_mb(db, 'model_index'):.0f} MB; HNSW took {duration(hnsw_seconds)}"
        f" and fills {tables.size_mb(db, 'hnsw_index'):.0f} MB."
    )


def _create_hnsw(db: Database, operators: str = "l2") -> float:
    return db.seconds(
        f"CREATE INDEX hnsw_index ON hnsw USING hnsw (features vector_{operators}_ops)"
    )
