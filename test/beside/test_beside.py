"""cknn and other extensions leave each other's work alone.  run.sh sets the server up."""

import os
import re

import numpy as np
import psycopg
import pytest

from cluster import extra_server
from database import Database, scratch_database


@pytest.fixture
def db():
    with scratch_database() as name, Database(name) as connection:
        connection.run("CREATE EXTENSION cknn")
        yield connection


def test_recorded_statements_are_not_garbled(db):
    """A filter's constants lie in its own text, and in none of the statements that hold it."""
    db.run("CREATE EXTENSION pg_stat_statements; SELECT pg_stat_statements_reset()")
    db.create_points("train", np.arange(60.0).reshape(30, 2), np.arange(30) % 2)
    padded = f"{' ' * 5000}id BETWEEN 10 AND 20 AND id IN (SELECT 10 UNION SELECT 11)"
    for name, text in [("short", "id BETWEEN 10 AND 11"), ("padded", padded)]:
        db.create_model(name, filter=text, scale="standard")
        rows = db.call("cknn_neighbors_batch", name, query_filter=text)
        assert [(row.query_id, row.id) for row in rows] == [("10", "11"), ("11", "10")]

    recorded = db.column("SELECT query FROM pg_stat_statements WHERE query LIKE '%$0%'")
    assert recorded
    for query in recorded:
        assert re.fullmatch(r"SELECT .* (WHERE|AND) \$0( [A-Z].*)?", query, re.DOTALL)
        assert not re.search(r"\w\$\d|\$\d+[A-Za-z_]", query)


def test_untyped_literals_are_not_taken_from_cube(db):
    """cube's <=> is the Chebyshev distance."""
    assert db.value("SELECT '[3,0]' <=> '[0,4]'") == 1
    db.run("CREATE EXTENSION cube")
    with pytest.raises(psycopg.errors.AmbiguousFunction):
        db.run("SELECT '(1,1)' <=> '(5,5)'")
    assert db.row("SELECT '(1,1)'::cube <=> '(5,5)', '[3,0]'::cvector <=> '[0,4]'") == (4, 1)


def test_array_that_another_type_takes_stays_with_it(db):
    db.run("""CREATE EXTENSION cube;
              CREATE CAST (float8[] AS cube) WITH FUNCTION cube(float8[]) AS IMPLICIT""")
    assert db.value("SELECT ARRAY[1, 1]::float8[] <=> '(5,5)'") == 4


@pytest.mark.parametrize("libraries", ["{},cknn", "cknn,{}"])
def test_rows_that_only_another_extension_can_read(libraries):
    """Each query is an archived row, so that row must be its nearest."""
    settings = {"shared_preload_libraries": libraries.format(os.environ["CKNN_ARCHIVE"])}
    with extra_server("archived", settings) as server, Database(server=server) as db:
        db.run("CREATE EXTENSION cknn")
        vectors = np.random.default_rng(0).normal(size=(3000, 4))
        db.create_points("points", vectors, np.arange(3000) % 2)
        db.run("""CREATE TABLE chunk_archive AS SELECT * FROM points WHERE id < 100;
                  CREATE TABLE chunk AS SELECT * FROM points WHERE id >= 100;
                  CREATE INDEX ON chunk USING cknn (x)""")
        db.create_model(source="chunk", id="id", k=3)
        db.run("SET enable_indexscan = off")
        scanned = db.neighbors(queries="chunk_archive")
        assert [row[2] for row in scanned[::3]] == [str(i) for i in range(100)]

        db.run("RESET enable_indexscan; SET enable_seqscan = off")
        assert db.neighbors(queries="chunk_archive") == scanned
        assert db.stats().route == "index"
