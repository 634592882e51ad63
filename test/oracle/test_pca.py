"""Learned projections against NumPy's singular value decomposition."""

import numpy as np
import pytest

import reference
from database import KERNELS


def planted(rng, nrows, ndims, rank):
    """Rows that vary along a few directions, each less than the last, plus noise."""
    directions = np.linalg.qr(rng.normal(size=(ndims, rank)))[0].T
    signal = rng.normal(size=(nrows, rank)) * 100 * 0.7 ** np.arange(rank) @ directions
    return (signal + rng.normal(0, 0.01, (nrows, ndims))).astype(np.float32)


def components(rows, count):
    """Each has its largest entry positive."""
    directions = np.linalg.svd(rows, full_matrices=False)[2][:count]
    largest = directions[range(count), np.abs(directions).argmax(axis=1)]
    return directions * np.sign(largest)[:, None]


def centered(rows):
    return rows - rows.mean(axis=0, dtype=np.float64)


def learn(db, name, count, source="train", features="x", **options):
    db.call("cknn_learn_projection", name, source, features, count, **options)
    return db.matrix(name)


@pytest.mark.parametrize("nrows, ndims, count, shift, unit", [
    (300, 50, 6, 0, 1), (300, 50, 6, 1e4, 1), (300, 50, 6, 0, 1e30), (300, 50, 6, 0, 1e-30),
    (40, 3, 3, 0, 1), (9, 1, 1, 0, 1), (5, 60, 4, 0, 1),
])
def test_matches_the_svd(db, rng, nrows, ndims, count, shift, unit):
    rows = planted(rng, nrows, ndims, count) * np.float32(unit) + np.float32(shift)
    db.create_points("train", rows)

    np.testing.assert_allclose(learn(db, "p", count), components(centered(rows), count), atol=1e-4)


def test_few_rows_of_20000_features(db, rng):
    rows = planted(rng, 200, 20_000, 8)
    db.load_points("train", rows, np.zeros(len(rows), int), features="x cvector(20000)")

    np.testing.assert_allclose(learn(db, "p", 8), components(centered(rows), 8), atol=1e-5)


def test_view_of_several_columns_with_nulls(db, rng):
    rows = planted(rng, 100, 4, 3)
    db.create_table("train", "a real, b real, c cvector",
                    [(a, b, c) for a, b, *c in rows.tolist()] + [(1e6, None, [1, 2])])
    db.run("CREATE VIEW v AS TABLE train")

    np.testing.assert_allclose(
        learn(db, "p", 3, "v", "a, b, c"), components(centered(rows), 3), atol=1e-4)


@pytest.mark.parametrize("rows", [np.ones((6, 30)), np.outer(range(6), range(30))],
                         ids=["constant", "collinear"])
def test_components_are_orthonormal_even_if_the_rows_span_fewer(db, rows):
    db.create_points("train", rows)

    matrix = learn(db, "p", 6)

    np.testing.assert_allclose(matrix @ matrix.T, np.eye(6), atol=1e-5)


def test_only_the_seed_changes_the_sample(db, rng):
    """There are more rows than the sample takes, and the last ones vary the most."""
    rows = rng.normal(size=(12_000, 3)) * [3, 2, 1]
    rows[-1500:, 2] *= 30
    db.create_points("train", rows)
    first = learn(db, "first", 2, seed=1)
    np.testing.assert_allclose(first, components(centered(rows), 2), atol=0.05)
    assert learn(db, "other", 2, seed=2).tobytes() != first.tobytes()

    db.run("UPDATE train SET y = 1 WHERE id % 3 = 0")
    db.use_workers(2)
    db.set("cknn.work_mem", "64kB")
    for kernel in filter(db.use_kernel, KERNELS):
        assert learn(db, kernel, 2, seed=1).tobytes() == first.tobytes()


def test_model_learns_from_its_own_rows_after_scaling(db, rng):
    rows = planted(rng, 200, 8, 3) * 10.0 ** np.arange(8)
    db.create_points("train", rows, np.arange(200))
    db.create_model(dims=3, method="pca", scale="standard", filter="id < 120")
    standardized = centered(rows[:120]) / rows[:120].std(axis=0)
    projected = standardized @ components(standardized, 3).T

    found, expected = db.neighbors(queries="train"), reference.neighbors(projected, projected, 5)

    assert [row[:3] for row in found[:600]] == [row[:3] for row in expected]
    assert [row[3] for row in found[:600]] == pytest.approx([row[3] for row in expected], abs=1e-4)
