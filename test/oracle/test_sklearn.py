"""Predictions against scikit-learn's, on random data without equal distances."""

from collections import namedtuple

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import reference

Case = namedtuple("Case", "nrows ndims k projected_dims")
CASES = [
    Case(1, 3, 1, None), Case(40, 1, 4, None), Case(50, 2, 50, None), Case(700, 17, 6, None),
    Case(1500, 64, 1, None), Case(900, 8, 200, None), Case(600, 100, 5, 16), Case(300, 4, 2, 9),
]
NQUERIES = 70
SEED = 11


@pytest.fixture(params=CASES, ids=lambda case: "-".join(map(str, case)))
def case(request):
    return request.param


@pytest.fixture
def fit(db, rng, case):
    """Fit a model on both sides.  Return the estimator, and the queries as it takes them."""
    def search_space(vectors):
        if case.projected_dims:
            matrix = reference.gaussian_matrix(case.ndims, case.projected_dims, SEED)
            vectors = reference.project(vectors, matrix)
        return vectors.astype(np.float64)

    def fit(estimator, task, targets, target_type):
        vectors = rng.normal(size=(case.nrows, case.ndims)).astype(np.float32)
        queries = rng.normal(size=(NQUERIES, case.ndims)).astype(np.float32)
        db.create_points("train", vectors, targets, target_type)
        db.create_points("queries", queries)
        options = {"dims": case.projected_dims, "seed": SEED} if case.projected_dims else {}
        db.create_model(task=task, k=case.k, **options)
        fitted = estimator(case.k, algorithm="kd_tree").fit(search_space(vectors), targets)
        return fitted, search_space(queries)

    return fit


def test_classification(db, rng, case, fit):
    labels = rng.integers(7, 12, case.nrows)  # as text, 10 and 11 would sort first
    classifier, queries = fit(KNeighborsClassifier, "classification", labels, "int")

    best = db.call("cknn_classify_batch", "model", "queries")
    assert [int(row.label) for row in best] == classifier.predict(queries).tolist()

    probabilities = np.zeros((NQUERIES, len(classifier.classes_)))
    for row in db.call("cknn_classify_batch", "model", "queries", top=5):
        column = classifier.classes_.tolist().index(int(row.label))
        probabilities[int(row.query_id), column] = row.probability
    np.testing.assert_allclose(probabilities, classifier.predict_proba(queries), rtol=1e-12)


def test_regression(db, rng, case, fit):
    targets = rng.normal(1000, 10, case.nrows)
    regressor, queries = fit(KNeighborsRegressor, "regression", targets, "float8")
    distances, indexes = regressor.kneighbors(queries)

    found = db.call("cknn_regress_batch", "model", "queries")

    assert [row.value for row in found] == pytest.approx(regressor.predict(queries), rel=1e-12)
    assert [row.neighbor_stddev for row in found] == pytest.approx(targets[indexes].std(axis=1))
    assert [row.nearest_distance for row in found] == pytest.approx(distances[:, 0], rel=1e-12)
    assert {row.n_neighbors for row in found} == {case.k}


def test_neighbors(db, rng, case, fit):
    labels = rng.integers(5, size=case.nrows)
    classifier, queries = fit(KNeighborsClassifier, "classification", labels, "int")
    distances, indexes = (array.ravel() for array in classifier.kneighbors(queries))

    found = db.call("cknn_neighbors_batch", "model", "queries")

    assert [int(row.id) for row in found] == indexes.tolist()
    assert [int(row.target) for row in found] == labels[indexes].tolist()
    np.testing.assert_allclose([row.distance for row in found], distances, rtol=1e-12)
    np.testing.assert_allclose([row.weight for row in found], 1 / case.k, rtol=1e-12)


@pytest.mark.parametrize("task, estimator, function", [
    ("classification", KNeighborsClassifier, "cknn_classify_batch"),
    ("regression", KNeighborsRegressor, "cknn_regress_batch"),
])
def test_leave_one_out(db, rng, task, estimator, function):
    vectors = rng.normal(size=(90, 5)).astype(np.float32).astype(np.float64)
    targets = rng.integers(3, size=90)
    db.create_points("train", vectors, targets)
    db.create_model(task=task, k=4)

    expected = cross_val_predict(estimator(4), vectors, targets, cv=LeaveOneOut())

    found = [float(prediction) for _, prediction, *_ in db.call(function, "model")]
    assert found == pytest.approx(expected, rel=1e-12)
