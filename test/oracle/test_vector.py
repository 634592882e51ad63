"""cvector as drivers see it, and its arithmetic against NumPy and SciPy."""

import struct
from decimal import Decimal

import numpy as np
import psycopg
import pytest
from psycopg.types.json import Json, Jsonb
from scipy.spatial.distance import cosine

import reference


def wire_format(values, count=None):
    count = len(values) if count is None else count
    return struct.pack(">HH", count & 0xFFFF, count >> 16) + np.array(values, ">f4").tobytes()


def copy_in(db, payload, column_type="cvector"):
    db.run(f"CREATE TABLE received (x {column_type})")
    db.copy_rows("received", [[payload]], format="binary")


def test_text_round_trips_any_float(db, rng):
    values = rng.integers(2**32, size=20_000, dtype=np.uint32).view(np.float32)
    values = values[np.isfinite(values)]
    copy_in(db, wire_format(values))

    text = db.value("SELECT x::text FROM received")
    as_reals = db.value("SELECT x::real[]::text FROM received")

    assert text[1:-1] == as_reals[1:-1]
    assert db.value("SELECT %b::text::cvector = x FROM received", text)
    assert np.array(text[1:-1].split(","), np.float32).tobytes() == values.tobytes()


@pytest.mark.parametrize("ndims", [1, 3, 65_535, 65_536, 70_000, 1_000_000])
def test_binary_round_trip(db, rng, ndims):
    payload = wire_format(rng.normal(size=ndims))
    copy_in(db, payload, f"cvector({ndims})")

    cursor = db.connection.execute("SELECT x, cknn_dims(x) FROM received", binary=True)
    assert cursor.fetchone() == (payload, ndims)


@pytest.mark.parametrize("payload, message", [
    (wire_format([]), "at least 1 dimension"),
    (wire_format([1], count=1_000_001), "more than 1000000 dimensions"),
    (wire_format([1], count=2**32 - 1), "more than 1000000 dimensions"),
    (wire_format([1], count=2), "insufficient data"),
    (wire_format([1, 2, 3], count=2), "incorrect binary data format"),
    (wire_format([1, np.nan]), "element 2 is NaN"),
    (wire_format([1, -np.inf]), "element 2 is infinite"),
    (wire_format([1, 2, 3]), r"3 dimensions, but type cvector\(2\) expects 2"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_bad_binary_input(db, payload, message):
    with pytest.raises(psycopg.Error, match=message):
        copy_in(db, payload, "cvector(2)")


@pytest.mark.parametrize("show", [
    str, np.ndarray.tolist, lambda a: str(a.tolist()), lambda a: str(tuple(a.tolist())),
], ids=["numpy", "array", "list", "tuple"])
@pytest.mark.parametrize("ndims", [1, 100])
def test_reads_what_python_prints(db, show, ndims):
    values = np.arange(ndims) / 4 - 3

    assert db.value("SELECT cknn_vector(%s)::float8[]", show(values)) == values.tolist()


def test_rejects_what_numpy_shortened(db):
    with pytest.raises(psycopg.DataError, match="NumPy shortened"):
        db.value("SELECT cknn_vector(%s)", str(np.arange(2000.0)))


@pytest.fixture(scope="module")
def number_line(module_db):
    """Models that predict the nearest of 0 to 9, in one dimension and in two."""
    module_db.run("""CREATE TABLE line AS
                     SELECT i AS id, i AS x1, ARRAY[i, 2] AS x2, i AS y
                     FROM generate_series(0, 9) i""")
    for ndims in (1, 2):
        module_db.create_model(f"line{ndims}", "regression", "line", f"x{ndims}", k=1, id="id")
        module_db.create_model(f"label{ndims}", source="line", features=f"x{ndims}", k=1, id="id")


@pytest.mark.parametrize("placeholder", ["%t", "%b"], ids=["text", "binary"])
@pytest.mark.parametrize("parameter, ndims", [
    ("[7,2]", 2), ([7, 2], 2), ([7.0, 2.0], 2), ([Decimal(7), Decimal(2)], 2),
    (Json([7, 2]), 2), (Jsonb([7, 2.0]), 2), (7, 1), (7.0, 1), (Decimal(7), 1), ("7", 1),
], ids=repr)
def test_driver_parameters_need_no_cast(db, number_line, placeholder, parameter, ndims):
    expected = {
        "cknn_vector({q})::float8[]": [7, 2][:ndims],
        "cknn_dims({q})": ndims,
        "cknn_norm({q}) >= 7": True,
        "cknn_dims(cknn_normalize({q}))": ndims,
        "cknn_dims(cknn_project({q}, 'gaussian({n},5,0)'))": 5,
        "cknn_predict_label('label{n}', {q})": "7",
        "cknn_predict_value('line{n}', {q})": 7,
        "label FROM cknn_classify('label{n}', {q})": "7",
        "value FROM cknn_regress('line{n}', {q})": 7,
        "id FROM cknn_neighbors('line{n}', {q})": "7",
    }

    found = {
        call: db.value("SELECT " + call.format(q=placeholder, n=ndims), parameter)
        for call in expected
    }
    assert found == expected


@pytest.mark.parametrize("ndims", [1, 15, 16, 17, 41, 784])
def test_distances(db, rng, kernel, ndims):
    vectors = rng.normal(size=(10, ndims)).astype(np.float32)
    query = rng.normal(size=ndims).astype(np.float32)
    db.create_points("points", vectors)

    euclidean, manhattan, cosines, norms = map(list, zip(*db.rows("""
        SELECT x <-> q AS euclidean, x <+> q AS manhattan, x <=> q AS cosine, cknn_norm(x)
        FROM points, cknn_vector(%s) q ORDER BY id""", query.tolist())))

    assert euclidean == reference.euclidean(vectors, query).tolist()
    assert manhattan == reference.manhattan(vectors, query).tolist()
    assert norms == reference.euclidean(vectors, np.zeros(ndims)).tolist()
    expected = [cosine(vector, query.astype(float)) for vector in vectors.astype(float)]
    assert cosines == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("workers", [0, 4])
def test_avg(db, rng, workers):
    vectors = rng.integers(-100, 100, (5000, 20))
    db.create_points("points", vectors)
    db.use_workers(workers)

    plan = "\n".join(db.column("EXPLAIN SELECT avg(x) FROM points"))
    mean = db.value("SELECT avg(x)::float8[] FROM points")

    assert ("Partial Aggregate" in plan) == (workers > 0)
    assert mean == vectors.mean(axis=0).astype(np.float32).tolist()
