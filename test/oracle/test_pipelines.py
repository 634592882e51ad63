"""Packed pipelines, in a fit or in a function, give the vectors that NumPy and literals do."""

import base64
import hashlib
import struct
import uuid

import numpy as np
import psycopg
import pytest

from fits import doubles, piece

HOLDERS = """SELECT oid::regprocedure::text AS name, prosrc FROM pg_proc
             WHERE starts_with(proname, 'cknn_numbers_')"""


def index(db):
    """Create the model's index, with one statement and no rewrite."""
    definition = db.value("SELECT index_definition FROM cknn_models WHERE name = 'model'")
    assert definition.startswith("CREATE INDEX")
    db.run(definition.replace("INDEX", "INDEX CONCURRENTLY", 1))
    db.set("enable_seqscan", "off")


def hold(db, packed):
    """Return the start of a call on a function that holds these bytes."""
    body = base64.b64encode(packed).decode()
    db.run(f"CREATE OR REPLACE FUNCTION holder() RETURNS text LANGUAGE sql AS $$SELECT '{body}'$$")
    return f"cknn_held_vector('holder()', '{uuid.UUID(bytes=hashlib.sha256(packed).digest()[:16])}'"


def test_layout_is_the_documented_one(db, rng):
    matrix, factor = rng.normal(size=(5, 30)).astype(np.float32), rng.uniform(1, 2, 30)
    vectors = rng.integers(-9, 9, size=(20, 30))
    db.create_points("train", vectors, np.arange(20))
    db.run("SELECT cknn_import_projection('given', %s::float8[])", matrix.tolist())
    db.create_model(
        task="regression", projection="given", scale="{%s}" % ",".join(map(str, factor.tolist()))
    )

    projection = struct.pack(">4iqd", 1, 3, 30, 5, 0, 0) + matrix.T.astype(">f4").tobytes()
    scale = doubles([0] * 30) + doubles(factor)
    layers = b"\2" + b"\0" + scale + b"\2" + piece(projection)
    assert db.fit()[1] == struct.pack(">2i", 2, 30) + layers + b"\0"

    db.call("cknn_materialize", "model", public=True)
    packed = struct.pack(">2i", 2, 30) + bytes(16) + layers + b"\0"
    assert base64.b64decode(db.row(HOLDERS).prosrc.split("'")[1]) == packed

    first_format = struct.pack(">2i", 1, 30) + b"\1" + scale + b"\0\1" + piece(projection) + b"\0"
    expected = (vectors * factor).astype(np.float32).astype(float) @ matrix.T
    for numbers in packed, first_format:
        found = db.vectors(f"SELECT {hold(db, numbers)}, ROW(x))::real[] FROM train ORDER BY id")
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_damaged_numbers_give_a_vector_or_an_error(db):
    category = b"\2" + struct.pack(">i", 25) + piece(b"{a,b}") + struct.pack(">2id?", 1, 0, 1, True)
    packed = (
        struct.pack(">2i", 1, 5) + b"\1" + doubles([0] * 5) + doubles([2] * 5) + b"\0\0"
        + category + b"\1" + doubles([7]) + b"\1"
    )
    query = "SELECT {}, ROW('b'::text, NULL::int))::real[]"
    assert db.value(query.format(hold(db, packed))) == [0, 2, 0, 0, 14]

    errors = 0
    for position in range(len(packed)):
        changed = packed[:position] + bytes([packed[position] ^ 0x83]) + packed[position + 1:]
        try:
            assert len(db.value(query.format(hold(db, changed)))) == 5
        except psycopg.DatabaseError:
            assert not db.connection.closed
            errors += 1
    assert errors > 50


@pytest.mark.parametrize("partitioned", [False, True])
def test_table_of_a_hundred_columns(db, partitioned):
    """The column of a temporary table can have no function, so it spells the numbers out."""
    db.run("CREATE TYPE mood AS ENUM ('calm', 'wild'); CREATE DOMAIN word AS varchar(9)")
    kinds = {
        "word": "'é \"' || {} % 5", "char(3)": "({} % 3)::text", "int": "{} % 13",
        "mood": "(enum_range(NULL::mood))[{} % 2 + 1]", "date": "date '2020-01-01' + {} % 17",
        "real[]": "ARRAY[{0} % 7, nullif({0} % 3, 0)]", "float8": "sin({})",
    }
    types = [*kinds, *["float8", "word", "int"] * 32]
    names = [f"c{i}" for i in range(len(types))]
    values = [
        f"CASE WHEN (i + {n}) % 19 > 0 THEN {kinds[type].format(f'(i * i * {n + 1} / 7)')} END"
        for n, type in enumerate(types)
    ]
    columns = ", ".join(map(" ".join, zip(names, types)))
    db.run(f"CREATE TABLE train (id int PRIMARY KEY, y int, {columns})"
           + " PARTITION BY HASH (id)" * partitioned)
    for part in range(2 * partitioned):
        db.run(f"CREATE TABLE part{part} PARTITION OF train FOR VALUES WITH"
               f" (MODULUS 2, REMAINDER {part})")
    db.run(f"INSERT INTO train SELECT i, i % 4, {', '.join(values)} FROM generate_series(1, 150) i")
    db.run("CREATE TEMP TABLE copy AS TABLE train")
    db.create_model(features=", ".join(names))
    db.alter_model(missing="mean", scale="standard", categorical="c2")
    db.create_model("spelled", source="copy", features=", ".join(names), id="id")
    db.alter_model("spelled", missing="mean", scale="standard", categorical="c2")
    db.call("cknn_materialize", "spelled", public=True)
    assert db.rows(HOLDERS) == []
    vectors = "SELECT vector::text FROM {} ORDER BY id"
    expected = db.column(vectors.format("spelled"))
    assert len(expected) == 150 and db.column(vectors.format("model")) == expected

    query = "SELECT n.* FROM train t, cknn_neighbors('model', t) n WHERE t.id = 5"
    scanned = db.rows(query)
    if partitioned:
        db.run(db.value("SELECT index_definition FROM cknn_models WHERE name = 'model'"))
        db.set("enable_seqscan", "off")
    else:
        index(db)
    assert db.rows(query) == scanned and db.stats().route == "index"

    db.call("cknn_materialize", "model", public=True)
    assert db.column(vectors.format("model")) == expected
    assert db.value("SELECT materialized FROM cknn_models WHERE name = 'model'")
    assert len(db.rows(HOLDERS)) == 1


def test_workers_read_the_function(db, rng):
    db.create_points("train", rng.normal(size=(300, 40)), np.arange(300))
    db.create_model(task="regression", dims=4, method="pca")
    db.call("cknn_materialize", "model", "z", True)
    vector = db.value(
        "SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = 'train'::regclass"
    )
    query = f"SELECT id, {vector}::text FROM train"
    alone = sorted(db.rows(query))
    db.use_workers(2)
    db.set("parallel_tuple_cost", 0)
    assert "Workers Launched: 2" in "".join(db.column(f"EXPLAIN ANALYZE {query}"))
    assert sorted(db.rows(query)) == alone


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize("filter", [None, "id NOT IN (%s)" % ",".join(map(str, range(70)))],
                         ids=["whole", "filtered"])
def test_the_widest_definition_fits_in_the_catalog(db, rng, filter, is_fitted):
    """Columns are taken in no order, which compresses worst."""
    names = [f"c{i}" for i in rng.permutation(400)]
    db.run(f"CREATE TABLE train (id int PRIMARY KEY, y int, {' real, '.join(sorted(names))} real)")
    db.run(f"INSERT INTO train VALUES (999, 0{', 1' * 400})")
    for count in range(400, 0, -25):
        scale = "standard" if is_fitted else "{%s}" % ",".join("2" * count)
        db.create_model(features=", ".join(names[:count]), scale=scale, filter=filter)
        if (db.value("SELECT index_definition FROM cknn_models") or "").startswith("CREATE"):
            break
        db.call("cknn_drop_model", "model")
    assert 150 <= count < 400
    index(db)
