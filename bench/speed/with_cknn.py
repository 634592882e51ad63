"""cknn's models and contenders."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from psycopg import sql

from database import Database
from speed import tables, timing
from speed.data import K, PIXELS, PROJECTION, Labels, Points
from speed.timing import Contender, Outcome


def create_model(
    db: Database,
    name: str,
    table: str,
    projection: str | None = None,
    metric: str = "euclidean",
    k: int = K,
    scale: str | None = None,
) -> None:
    db.create_model(
        name, "classification", table, "features", "label",
        k=k, projection=projection, metric=metric, scale=scale,
    )


def load_model(db: Database, name: str, points: Points, materialized: bool = False) -> None:
    """Create a model, on a table of its own called <name>_rows."""
    tables.create(db, f"{name}_rows", points)
    create_model(db, name, f"{name}_rows", PROJECTION if materialized else None)
    if materialized:
        db.run("SELECT cknn_materialize(%s)", name)


def projected(db: Database, table: str) -> Points:
    """Return the very vectors that a materialized model of the table searches."""
    query = sql.SQL("SELECT cknn_project(features, {}), label FROM {} ORDER BY id")
    rows = db.connection.execute(
        query.format(PROJECTION, sql.Identifier(table)), binary=True
    ).fetchall()
    # The binary form is a 4-byte header, then the floats.
    vectors = [np.frombuffer(vector, ">f4", offset=4) for vector, _ in rows]
    labels = [label for _, label in rows]
    return Points(np.array(vectors, np.float32), np.array(labels, np.uint8))


def projector(db: Database) -> Callable[[Points], Points]:
    """Return what projects images here, for sets too large to send to the server as pixels."""
    tables.create(db, "axes", Points(np.eye(PIXELS), np.zeros(PIXELS, np.uint8)))
    matrix = projected(db, "axes").vectors
    db.run("DROP TABLE axes")
    return lambda images: Points(images.vectors.astype(np.float32) @ matrix, images.labels)


def choices(db: Database, model: str) -> str:
    """Describe what cknn_train chose."""
    dims, metric, k, weights, scale = db.row(
        "SELECT dims, metric, k, weights, scale FROM cknn_models WHERE model = %s::regclass", model
    )
    return f"d={dims}, {metric}, k={k}, `{weights}` and scale {scale or 'none'}"


def add_column(db: Database, model: str) -> None:
    """Store the model's vectors in a column, which 0.2.0 did without being asked to publish."""
    asks = db.value("SELECT to_regprocedure('cknn_materialize(regclass, boolean)') IS NOT NULL")
    db.run(f"SELECT cknn_materialize(%s{', public => true' * asks})", model)


def build_index(db: Database, model: str) -> Outcome:
    """Build <model>_index anew, on the table of load_model."""
    index = f"{model}_index"
    db.run(f"DROP INDEX IF EXISTS {index}")
    seconds = db.seconds(f"CREATE INDEX {index} ON {model}_rows USING cknn (features)")
    return Outcome(seconds, note=f"{tables.size_mb(db, index):.1f} MB")


def classify_batch(db: Database, model: str, queries: str) -> Outcome:
    statement = "SELECT query_id, label FROM cknn_classify_batch(%s, %s)"
    return _with_stats(db, timing.classify(db, statement, model, queries))


def leave_one_out(db: Database, model: str) -> Outcome:
    statement = "SELECT query_id, value FROM cknn_regress_batch(%s)"
    return _with_stats(db, timing.regress(db, statement, model))


def batch(name: str, db: Database, model: str, queries: str, truth: Labels | None) -> Contender:
    return Contender(name, lambda: classify_batch(db, model, queries), truth)


def lateral(name: str, db: Database, model: str, queries: str, truth: Labels) -> Contender:
    statement = f"SELECT q.id, p.label FROM {queries} q, LATERAL cknn_classify(%s, q.features) p"
    return Contender(name, lambda: _with_stats(db, timing.classify(db, statement, model)), truth)


def single(name: str, db: Database, model: str, queries: Points) -> Contender:
    statement = sql.SQL("SELECT label FROM cknn_classify({}, %s::cvector)").format(model)
    return Contender(
        name, lambda: _with_stats(db, timing.classify_each(db, statement, queries)), queries.labels
    )


def _with_stats(db: Database, outcome: Outcome) -> Outcome:
    [(route, kernel, workers)] = db.run("SELECT route, kernel, workers FROM cknn_stats()")
    return replace(outcome, note=f"{route}, {kernel} kernel, workers: {workers}")
