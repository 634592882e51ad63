"""Every metric, weighting and scale against scikit-learn's."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsClassifier
from sklearn.preprocessing import StandardScaler

K = 5
NCLASSES = 4
METRICS = {
    **{name: {"metric": name}
       for name in ("euclidean", "cosine", "correlation", "manhattan", "chebyshev")},
    "minkowski(3)": {"p": 3},
    "minkowski(1.5)": {"p": 1.5},
}
WEIGHTS = {
    "uniform": "uniform",
    "distance": "distance",
    "{9,4,2.5,0,1}": lambda distances: np.broadcast_to([9, 4, 2.5, 0, 1], distances.shape),
}
MULTIPLIERS = [1, 0.5, 0, -3, 0.01, 7]

# cknn rounds a scaled or centered vector to float4, and scikit-learn does not.
ROUNDED = 1e-4

_rng = np.random.default_rng(4)
QUERIES, VECTORS = np.split(
    _rng.normal([0, 1, -2, 3, 9, 0], [1, 2, 3, 1, 20, 0.1], (340, 6))
    .astype(np.float32).astype(np.float64), [40]
)
LABELS = _rng.choice(NCLASSES, len(VECTORS), p=[0.5, 0.3, 0.15, 0.05])


@pytest.fixture(scope="module", autouse=True)
def points(module_db):
    module_db.create_points("train", VECTORS, LABELS)
    module_db.create_points("queries", QUERIES)


def assert_classifies(db, expected, rtol, **options):
    db.create_model(**options)
    found = np.zeros_like(expected)
    for row in db.call("cknn_classify_batch", "model", "queries", top=NCLASSES):
        if row.label is not None:
            found[int(row.query_id), int(row.label)] = row.probability
    np.testing.assert_allclose(found, expected, rtol=rtol)

    best = [row.label for row in db.call("cknn_classify_batch", "model", "queries")]
    assert best == [str(row.argmax()) if row.any() else None for row in expected]


def assert_same_as_sklearn(db, metric, weights, rtol, transform=np.asarray, **options):
    settings = {"algorithm": "brute", "weights": WEIGHTS[weights], **METRICS[metric]}
    options.update(k=K, metric=metric, weights=weights)
    vectors, queries = transform(VECTORS), transform(QUERIES)
    classifier = KNeighborsClassifier(K, **settings).fit(vectors, LABELS)
    regressor = KNeighborsRegressor(K, **settings).fit(vectors, LABELS)
    distances, indexes = classifier.kneighbors(queries)

    assert_classifies(db, classifier.predict_proba(queries), rtol, **options)
    found = db.neighbors()
    assert [int(id) for _, _, id, _ in found] == indexes.ravel().tolist()
    np.testing.assert_allclose([row[-1] for row in found], distances.ravel(), rtol=rtol)

    db.create_model("regressor", "regression", **options)
    values = [row.value for row in db.call("cknn_regress_batch", "regressor", "queries")]
    np.testing.assert_allclose(values, regressor.predict(queries), rtol=rtol)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("metric", METRICS)
def test_metric_and_weights(db, metric, weights):
    assert_same_as_sklearn(db, metric, weights, ROUNDED if metric == "correlation" else 1e-10)


@pytest.mark.parametrize("metric", METRICS)
def test_standard_scale(db, metric):
    scaler = StandardScaler().fit(VECTORS)
    assert_same_as_sklearn(db, metric, "distance", ROUNDED, scaler.transform, scale="standard")


@pytest.mark.parametrize("metric", METRICS)
def test_multipliers(db, metric):
    assert_same_as_sklearn(
        db, metric, "distance", ROUNDED, lambda x: x * MULTIPLIERS, scale=str(MULTIPLIERS)
    )


@pytest.mark.parametrize("weights", WEIGHTS)
def test_balanced_classes(db, weights):
    classifier = KNeighborsClassifier(K, weights=WEIGHTS[weights]).fit(VECTORS, LABELS)
    votes = classifier.predict_proba(QUERIES) / np.bincount(LABELS)

    assert_classifies(db, votes / votes.sum(axis=1, keepdims=True), 1e-10,
                      weights=weights, class_weights="balanced")


@pytest.mark.filterwarnings("ignore:Outlier label")
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric, radius", [("euclidean", 3.0), ("cosine", 0.004)])
def test_max_distance_is_a_radius(db, metric, radius, weights):
    classifier = RadiusNeighborsClassifier(radius, weights=weights, metric=metric, outlier_label=-1)
    counts = list(map(len, classifier.fit(VECTORS, LABELS).radius_neighbors(QUERIES)[1]))
    assert min(counts) == 0 and max(counts) > 2

    assert_classifies(db, classifier.predict_proba(QUERIES), 1e-10,
                      k=len(VECTORS), metric=metric, weights=weights, max_distance=radius)
    assert [row.n_neighbors for row in db.call("cknn_classify_batch", "model", "queries")] == counts


def test_top_lists_the_most_probable_classes_that_got_votes(db):
    probabilities = KNeighborsClassifier(K).fit(VECTORS, LABELS).predict_proba(QUERIES)
    db.create_model()

    found = db.call("cknn_classify_batch", "model", "queries", top=2)

    assert [(int(row.query_id), int(row.label)) for row in found] == [
        (query, label) for query, row in enumerate(probabilities)
        for label in np.argsort(-row, kind="stable")[:2] if row[label] > 0
    ]


def test_weights_of_neighbors_and_their_deviation(db):
    distances, indexes = KNeighborsRegressor(K).fit(VECTORS, LABELS).kneighbors(QUERIES)
    weights = 1 / distances / (1 / distances).sum(axis=1, keepdims=True)
    deviations = [np.cov(LABELS[i], aweights=w, ddof=0) ** 0.5 for i, w in zip(indexes, weights)]
    db.create_model(task="regression", weights="distance")

    neighbors = db.call("cknn_neighbors_batch", "model", "queries")
    estimates = db.call("cknn_regress_batch", "model", "queries")

    assert [row.weight for row in neighbors] == pytest.approx(weights.ravel())
    assert [row.neighbor_stddev for row in estimates] == pytest.approx(deviations)
