"""The tables that sections search."""

from database import Database
from speed.data import Points
from speed.server import SCHEMA


def create(
    db: Database, name: str, points: Points, vector_type: str = "cvector", inline: bool = False
) -> None:
    """Create name(id, features, label).  A row's id is its index in points."""
    features = f"features {vector_type}({points.dims})" + " STORAGE PLAIN" * inline
    db.load_points(name, points.vectors, points.labels, features, "label")


def create_partitioned(db: Database, name: str, columns: str, key: str, count: int) -> None:
    """Create a table with a partition for each value of the key from 0 to count - 1."""
    db.run(f"CREATE TABLE {name} ({columns}) PARTITION BY LIST ({key})")
    for value in range(count):
        db.run(f"CREATE TABLE {name}_part{value} PARTITION OF {name} FOR VALUES IN ({value})")


def size_mb(db: Database, relation: str) -> float:
    return int(db.value("SELECT pg_relation_size(%s)", relation)) / 2**20


def settle(db: Database) -> None:
    """Leave every table analyzed, written out and in shared buffers."""
    db.run("VACUUM ANALYZE")
    db.run("CHECKPOINT")
    db.run(
        "SELECT pg_prewarm(oid) FROM pg_class WHERE relkind IN ('r', 'i', 't')"
        " AND relnamespace::regnamespace::text IN (%s, 'pg_toast')",
        SCHEMA,
    )
