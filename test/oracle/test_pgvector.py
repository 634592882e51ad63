"""cknn beside pgvector, where that is installed."""

import pytest


@pytest.fixture(autouse=True)
def pgvector(db):
    if not db.rows("SELECT name FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("pgvector is not installed")
    db.run("CREATE EXTENSION vector")


@pytest.mark.parametrize("column_type", ["vector", "halfvec"])
@pytest.mark.parametrize("options", [{}, {"dims": 3}], ids=["plain", "projected"])
def test_same_answers_as_cvector(db, rng, column_type, options):
    db.create_points("train", rng.integers(-64, 64, (200, 6)) / 8, rng.integers(3, size=200))
    db.run(f"CREATE TABLE converted AS SELECT id, x::real[]::{column_type}(6), y FROM train")
    db.create_model(**options)
    db.create_model("other", source="converted", id="id", **options)
    expected = db.call("cknn_neighbors_batch", "model", "train")

    assert db.call("cknn_neighbors_batch", "model", "converted") == expected
    assert db.call("cknn_neighbors_batch", "other", "train") == expected
    db.call("cknn_materialize", "other")
    assert db.rows("""
        SELECT c.id::text AS query_id, n.* FROM converted c, cknn_neighbors('other', x) n
        ORDER BY c.id, rank""") == expected


def test_same_wire_format(db):
    assert db.value("SELECT vector_send('[1,-2.5,3e9]') = cknn_vector_send('[1,-2.5,3e9]')")


def test_pgvector_calls_stay_unambiguous(db):
    assert db.row("""
        SELECT vector_norm('[3,4]') AS norm, v <-> '[0,0]' AS distance, avg(v)::text AS mean
        FROM CAST('[3,4]' AS vector) v GROUP BY v""") == (5, 5, "[3,4]")
