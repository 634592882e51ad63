"""The aggregate that Citus distributes searches and summarizes.  Citus is not needed."""

import math
import struct

import psycopg
import pytest

K = 4
NDIMS = 3
OFFERED = "cknn_collect(cknn_offer_row(%s::bytea, x, id, y))"


def request(queries, nscopes=0):
    """For Euclidean distance, with no signatures or conditions"""
    header = struct.pack("=Iiiiiiid", 0x636B7103, NDIMS, len(queries), nscopes, K, 1024, 0, 0)
    rest = struct.pack(">2bd2bi", 0, 0, math.inf, 0, 0, 0)
    return header + queries.astype("f4").tobytes() + rest


def hits(result, nqueries):
    """Merge partial results, whose rows have an int4 id and target, into (distance, id)."""
    found, offset = [[] for _ in range(nqueries)], 0

    def take(layout):
        nonlocal offset
        offset += struct.calcsize(layout)
        return struct.unpack_from(layout, result, offset - struct.calcsize(layout))

    while offset < len(result):
        take(">bbqqb")
        ids = []
        for query in found:
            for _ in range(*take(">i")):
                distance, number = take(">di")
                if number == len(ids):
                    ids.append(take(">iiii")[1])
                query.append((distance, ids[number]))
    return [sorted(query)[:K] for query in found]


@pytest.mark.parametrize("nworkers", [0, 2])
@pytest.mark.parametrize("nqueries", [1, 30])
def test_it_finds_the_nearest_rows(db, rng, nqueries, nworkers):
    vectors, queries = rng.integers(9, size=(5000, NDIMS)), rng.integers(9, size=(nqueries, NDIMS))
    db.create_points("train", vectors.astype("f4"))
    db.run("UPDATE train SET y = 0")
    db.use_workers(nworkers)
    distances = ((queries[:, None] - vectors) ** 2).sum(axis=2) ** 0.5
    expected = [sorted(zip(row, range(len(row))))[:K] for row in distances]
    assert hits(db.value(f"SELECT {OFFERED} FROM train", request(queries)), nqueries) == expected

    # As Citus does: each shard's state travels as text, and the states are combined.
    states = db.column(f"SELECT {OFFERED}::text FROM train GROUP BY mod(id, 3)", request(queries))
    assert hits(b"".join(bytes.fromhex(state[2:]) for state in states), nqueries) == expected


@pytest.mark.parametrize(
    "call",
    [
        "cknn_collect(true)",
        "cknn_collect(NOT cknn_offer_row(%(request)s, x, id, y))",
        "cknn_collect(DISTINCT cknn_offer_row(%(request)s, x, id, y))",
        "cknn_collect(cknn_offer_row(%(request)s, x, id, y) ORDER BY y)",
        "cknn_collect(cknn_offer_row(%(request)s, x, id, y)) OVER ()",
        "cknn_collect_step(NULL, cknn_offer_row(%(request)s, x, id, y))",
        "cknn_collect_step(%(request)s, cknn_offer_row(%(request)s, x, id, y))",
    ],
)
def test_any_other_call_is_refused(db, rng, call):
    vectors = rng.normal(size=(5, NDIMS)).astype("f4")
    db.create_points("train", vectors)
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        db.connection.execute(f"SELECT {call} FROM train", {"request": request(vectors)})


def test_a_domains_check_cannot_swap_the_row(db, rng):
    """Reading the request's scope runs the check, between the first offer and its use."""
    db.run("""
        CREATE DOMAIN meddling AS int CHECK (cknn_offer_row(NULL, NULL, VALUE, NULL::int));
        CREATE TABLE train AS SELECT 1 AS id, '[1,2,3]'::cvector AS x, 0 AS y,
                                     '{7}'::meddling[] AS scope""")
    scope = db.value("SELECT array_send(scope) FROM train")
    scoped = request(rng.normal(size=(1, NDIMS)), 1) + struct.pack(">ii", 1, len(scope)) + scope
    offered, plain = db.rows(
        "SELECT cknn_collect(cknn_offer_row(%s::bytea, x, scope, id, y)),"
        " cknn_search(%s::bytea, x, scope, id, y) FROM train", scoped, scoped,
    )[0]
    assert offered == plain and len(*hits(offered, 1)) == 1


@pytest.mark.parametrize("kind", range(3))
@pytest.mark.parametrize("flags", ["false, false, false", "true, true, true"])
def test_a_summary_takes_any_flags_and_types(db, kind, flags):
    call = f"SELECT cknn_collect(cknn_offer_value({kind}, '7', 1, {flags}, 0, {{}}, i))"
    for fields in ["i, i", "i::text, i::text", "NULL::int, NULL::int", "i > 1, ROW(i)"]:
        summary = db.value(call.format(fields) + " FROM generate_series(1, 3) i")
        magic, _, nbytes = struct.unpack_from("=IiI", summary)
        assert (magic, nbytes) == (0x636B7302, len(summary) - 12)


def test_moments_are_a_count_a_mean_a_sum_of_squares_and_extremes(db):
    summary = db.value("""
        SELECT cknn_collect(cknn_offer_value(0, NULL, 1, false, false, false, 0, x, 0, x))
        FROM unnest('{1, 2, NULL, 6}'::int[]) x""")
    assert struct.unpack_from("=q4d", summary, 12) == (3, 3, 14, 1, 6)


@pytest.mark.parametrize("arguments", [
    "3, NULL, 1, false, false, false, 0, i, i, i",
    "0, NULL, -1, false, false, false, 0, i, i, i",
    "0, NULL, 1, NULL, false, false, 0, i, i, i",
    "0, NULL, 1, false, false, false, 0, i, i",
])
def test_an_unknown_summary_is_refused(db, arguments):
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="kind of summary"):
        db.run(f"SELECT cknn_collect(cknn_offer_value({arguments})) FROM generate_series(1, 3) i")
