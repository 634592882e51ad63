"""Projections against a NumPy version of the generator, and against theory."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

import reference
from database import KERNELS

# Sizes on both sides of every vector width, and seeds at the ends of bigint
RECIPES = [
    (1, 1, 0), (3, 2, 42), (17, 7, -1), (5, 33, 2**63 - 1), (64, 64, -(2**63)),
    (31, 300, 7), (784, 128, 42), (70_000, 3, 1),
]


def stored_matrix(db, input_dims, output_dims, seed, name="p"):
    db.call("cknn_create_projection", name, input_dims, output_dims, seed)
    return db.matrix(name)


def projected(db, vectors, recipe):
    db.create_points("points", vectors)
    statement = "SELECT cknn_project(x, %s)::real[] FROM points ORDER BY id"
    return db.vectors(statement, "gaussian({},{},{})".format(*recipe))


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_matrix_matches_numpy_bit_for_bit(db, recipe):
    assert stored_matrix(db, *recipe).tobytes() == reference.gaussian_matrix(*recipe).tobytes()


@pytest.mark.parametrize("recipe", RECIPES[:-1], ids=str)
def test_project_matches_numpy_bit_for_bit(db, rng, kernel, recipe):
    shape = (12, recipe[0])
    vectors = rng.normal(size=shape) * 10.0 ** rng.integers(-6, 6, shape)
    vectors[rng.random(shape) < 0.3] = 0
    vectors = vectors.astype(np.float32)

    expected = reference.project(vectors, reference.gaussian_matrix(*recipe))
    assert projected(db, vectors, recipe).tobytes() == expected.tobytes()


def test_entries_are_normal_with_variance_one_over_d(db):
    entries = stored_matrix(db, 2000, 100, seed=1).astype(np.float64).ravel() * np.sqrt(100)

    assert stats.kstest(entries, "norm").pvalue > 0.001
    assert stats.normaltest(entries).pvalue > 0.001
    # A sum of a few uniform numbers would pass for normal, but for its short tails.
    assert np.abs(entries).max() > 4


def test_components_features_and_seeds_are_uncorrelated(db):
    first, second = (stored_matrix(db, 400, 400, seed, name=f"p{seed}") for seed in (1, 2))
    pairs = [(first[1:], first[:-1]), (first[:, 1:], first[:, :-1]), (first, first.T),
             (first, second), (first[:, 1:], second[:, :-1])]

    for a, b in pairs:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.0125  # 5 standard errors


def test_distances_are_nearly_preserved(db, rng):
    vectors = rng.normal(size=(40, 1000)).astype(np.float32)

    ratios = pdist(projected(db, vectors, (1000, 256, 0))) / pdist(vectors)

    assert ratios.mean() == pytest.approx(1, abs=0.03)
    assert ratios == pytest.approx(1, abs=0.22)  # 5 times 1 / sqrt(2 * 256)


def test_more_matrices_than_the_cache_holds(db):
    seeds = list(range(100)) * 2
    found = db.vectors("""
        SELECT cknn_project(1, format('gaussian(1,4,%%s)', seed)::cknn_projection)::real[]
        FROM unnest(%s) seed""", seeds)

    assert found.tolist() == [reference.gaussian_matrix(1, 4, s)[:, 0].tolist() for s in seeds]


@pytest.mark.parametrize("recipe", [
    (1, 1, 0, 1), (17, 7, -1, 0.5), (64, 33, 2**63 - 1, 1), (784, 128, 42, 1 / 3),
    (20_000, 3, 1, 0.01), (5, 4, 0, 1e-9),
], ids=str)
def test_sparse_matches_numpy_bit_for_bit(db, rng, recipe):
    expected = reference.sparse_matrix(*recipe)
    vectors = rng.normal(size=(3, recipe[0])).astype(np.float32)
    db.create_points("points", vectors)

    db.call("cknn_create_projection", "p", *recipe[:3], "sparse", recipe[3])

    assert db.matrix("p").tobytes() == expected.tobytes()
    for kernel in filter(db.use_kernel, KERNELS):
        found = db.vectors("SELECT cknn_project(x, 'p')::real[] FROM points ORDER BY id")
        assert found.tobytes() == reference.project(vectors, expected).tobytes(), kernel


def test_imported_matrix_keeps_its_bits_through_its_table_and_its_text(db, rng):
    matrix = rng.normal(size=(5, 19)) * 10.0 ** rng.integers(-44, 30, (5, 19))
    vectors = rng.normal(size=(4, 19)).astype(np.float32)
    db.create_points("points", vectors)

    [[text]] = db.call("cknn_import_projection", "p", matrix.tolist())

    assert db.matrix("p").tobytes() == matrix.astype(np.float32).tobytes()
    for spelling in ("p", text):
        found = db.vectors("SELECT cknn_project(x, %s)::real[] FROM points ORDER BY id", spelling)
        assert found.tobytes() == reference.project(vectors, matrix).tobytes()


@pytest.mark.parametrize("recipe", [
    "gaussian(784,128,-42)", "sparse(784,128,-42,0.3333333333333333)", "sparse(2,1,0,1e-09)",
    "matrix(3,2,[1,-0,0.1],[3.4028235e+38,1e-45,-6])",
])
def test_binary_round_trip(db, recipe):
    db.run("CREATE TABLE received (projection cknn_projection)")

    payload = db.value("SELECT cknn_projection_send(%s)", recipe)
    db.copy_rows("received", [[payload]], format="binary")

    assert db.value("SELECT projection::text FROM received") == recipe
