"""Accuracy on Fashion-MNIST: 60,000 training images, 10,000 queries, k = 5."""

import pytest

import fashion_mnist

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def images(module_db):
    fashion_mnist.load(module_db)


def count_correct(db):
    total, correct = db.row("""
        SELECT count(*) AS total, count(*) FILTER (WHERE p.label::int = test.label) AS correct
        FROM cknn_classify_batch('model', 'test') p JOIN test ON test.id = p.query_id::int""")
    assert total == 10_000
    return correct


def test_unprojected(db):
    db.create_model(features="pixels", target="label", k=5)

    # scikit-learn's KNeighborsClassifier gets the same number right.
    assert count_correct(db) == 8554


def test_projected_to_128_dimensions(db):
    db.call("cknn_create_projection", "p128", 784, 128, seed=42)
    db.create_model(features="pixels", target="label", k=5, projection="p128")

    assert count_correct(db) >= 8400


def test_64_principal_components(db):
    db.create_model(features="pixels", target="label", k=5, dims=64, method="pca")

    assert count_correct(db) >= 8550


def test_candidates_recover_what_projecting_loses(db):
    db.create_model(features="pixels", target="label", k=5, dims=128, seed=42, candidates=40)

    assert count_correct(db) >= 8510
