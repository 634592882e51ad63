"""cknn_tune, against scikit-learn and against the models that its settings give."""

import itertools

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import reference

NROWS, FEATURES = 80, 32
ONE_LINER = "SELECT cknn_alter_model('model', settings) FROM cknn_tune('model') WHERE recommended"
DEFINITION = "SELECT pg_get_viewdef('model'), m::text FROM cknn_models m WHERE name = 'model'"


def create_train(db, rng):
    """Two features hold the signal, and enough of the variance that PCA finds them."""
    vectors = rng.normal(size=(NROWS, FEATURES)).astype(np.float32)
    vectors[:, :2] *= 4
    targets = (vectors[:, 0] > 0).astype(int) + (vectors[:, 1] > 0)
    db.create_points("train", vectors, targets)
    return vectors, targets


def tune(db, **arguments):
    return db.call("cknn_tune", "model", **arguments)


def evaluate(db, classification="accuracy"):
    return db.value(
        "SELECT value FROM cknn_evaluate('model') WHERE metric IN (%s, 'r2')", classification
    )


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_scores_and_their_errors(db, rng, task):
    vectors, y = create_train(db, rng)
    db.create_model(task=task)
    spaces = {
        "none": vectors,
        "current": vectors,
        "gaussian": reference.project(vectors, reference.gaussian_matrix(FEATURES, 8, 7)),
    }

    found = tune(db, ks=[6, 1, 6], dims=[8], seed=7)

    assert [(row.method, row.dims, row.bytes_per_row, row.k, row.weights) for row in found] == [
        (method, dims, 4 * dims, k, weights)
        for method, dims in (("none", FEATURES), ("gaussian", 8), ("pca", 8))
        for k, weights in itertools.product((1, 6), ("uniform", "distance"))
    ] + [
        ("current", FEATURES, 4 * FEATURES, k, weights)
        for k, weights in itertools.product((1, 5, 6), ("uniform", "distance"))
    ]
    for row in (row for row in found if row.method in spaces):
        # Given no queries, it finds each row's neighbors among the others.
        estimator = KNeighborsClassifier if task == "classification" else KNeighborsRegressor
        peer = estimator(row.k).fit(spaces[row.method].astype(np.float64), y)
        distances, neighbors = peer.kneighbors()
        weights = 1 / distances if row.weights == "distance" else np.ones_like(distances)
        if task == "classification":
            is_right = (np.eye(3)[y[neighbors]] * weights[..., None]).sum(1).argmax(1) == y
            expected = is_right.mean(), is_right.std() / np.sqrt(NROWS)
        else:
            predicted = np.average(y[neighbors], axis=1, weights=weights)
            losses = (predicted - y) ** 2 / y.var()
            expected = r2_score(y, predicted), losses.std() / np.sqrt(NROWS)
        assert (row.score, row.std_error) == pytest.approx(expected)


@pytest.mark.parametrize("task, options", [
    ("classification", {"dims": 5, "seed": 9, "method": "sparse", "candidates": 5}),
    ("classification", {"metric": "cosine", "class_weights": "balanced", "max_distance": 0.4}),
    ("classification", {"scope_by": "tenant", "filter": "id > 9", "k": 2, "weights": "{2,1}"}),
    ("regression", {"scale": "standard", "dims": 3, "method": "pca"}),
    ("regression", {"metric": "correlation", "projection": f"gaussian({FEATURES},4,1)"}),
])
def test_settings_give_a_model_with_that_score(db, rng, task, options):
    create_train(db, rng)
    db.run("ALTER TABLE train ADD tenant int GENERATED ALWAYS AS (id % 2) STORED")
    db.create_model(task=task, **options)
    if "dims" in options:
        db.call("cknn_materialize", "model")
    objective = "balanced_accuracy" if "class_weights" in options else "accuracy"

    for row in tune(db, ks=[2, 7], dims=[4], seed=5):
        with db.connection.transaction(force_rollback=True):
            db.alter_model(**row.settings)
            assert evaluate(db, objective) == row.score, row


@pytest.mark.parametrize("tolerance", [0, 0.03, 1])
def test_recommends_the_best_of_the_smallest_within_tolerance(db, rng, tolerance):
    create_train(db, rng)
    db.create_model(task="regression")

    found = tune(db, dims=[1, 2, 16, 64], tolerance=tolerance)

    best = max(row.score for row in found)
    close = [row for row in found if row.score >= best - tolerance]
    expected = min(close, key=lambda row: (row.bytes_per_row, -row.score))
    [chosen] = [row for row in found if row.recommended]
    assert (chosen.dims, chosen.score) == (expected.dims, expected.score)


def test_one_line_applies_pca(db, rng):
    create_train(db, rng)
    db.create_model()
    [chosen] = [row for row in tune(db) if row.recommended]

    db.run(ONE_LINER)

    applied = db.row("SELECT method, dims, k, weights FROM cknn_models WHERE name = 'model'")
    assert applied == ("pca", chosen.dims, chosen.k, chosen.weights)
    assert evaluate(db) == chosen.score


def test_one_line_removes_a_projection_that_hurts(db, rng):
    """Every feature counts equally, so no two directions can stand for the four."""
    vectors = rng.normal(size=(300, 4))
    db.create_points("train", vectors, np.linalg.norm(vectors, axis=1), "float8")
    db.create_model(task="regression", dims=2, seed=4, candidates=9)

    db.run(ONE_LINER)

    assert db.row("SELECT dims, candidates FROM cknn_models WHERE name = 'model'") == (None, None)


def test_changes_nothing(db, rng):
    create_train(db, rng)
    db.create_model(dims=4, method="pca", scale="standard")
    db.call("cknn_materialize", "model")
    before = db.rows(DEFINITION), evaluate(db)

    with db.connection.transaction():
        db.run("SET TRANSACTION READ ONLY")
        first = tune(db, sample=30)
        assert tune(db, sample=30) == first

    assert (db.rows(DEFINITION), evaluate(db)) == before


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("nrows, nfeatures, nvalues, options", [
    pytest.param(2, 1, 9, {}, id="two numbers"),
    pytest.param(3, 100, 9, {}, id="fewer rows than dimensions"),
    pytest.param(12, 8, 1, {"metric": "cosine"}, id="all zero"),
    pytest.param(12, 40, 9, {"metric": "manhattan"}, id="no projection allowed"),
    pytest.param(5, 8, 9, {"k": 1000}, id="k above the rows"),
])
def test_one_line_on_odd_models(db, rng, task, nrows, nfeatures, nvalues, options):
    db.create_points("train", rng.integers(nvalues, size=(nrows, nfeatures)), np.arange(nrows) % 2)
    db.create_model(task=task, **options)
    best = max(row.score for row in tune(db))

    assert len(db.rows(ONE_LINER)) == 1
    assert best - 0.01 <= evaluate(db) <= best


@pytest.mark.parametrize("options", [
    {"projection": "matrix(32,1,[" + ",".join("1" * 32) + "])"},
    {"dims": 4, "method": "sparse"},
    {"dims": 4, "seed": 3},
    {"dims": 4, "method": "pca"},
    {"dims": 4, "candidates": 6, "k": 3, "weights": "{3,0.1,1}"},
    {"weights": "distance"},
])
def test_model_as_it_stands_is_a_candidate(db, rng, options):
    """The rows change after the model is made, so fitting it again would show."""
    create_train(db, rng)
    db.create_model(scale="standard", **options)
    db.call("cknn_materialize", "model")
    db.run("DELETE FROM train WHERE id < 20")
    before = db.rows(DEFINITION)
    own = db.row("SELECT k, weights FROM cknn_models WHERE name = 'model'")

    current = [row for row in tune(db, ks=[1, 9], dims=[4]) if row.method == "current"]

    assert {row.k for row in current} == {1, own.k, 9}
    [row] = [row for row in current if (row.k, row.weights) == own]
    assert row.score == evaluate(db)
    db.alter_model(**row.settings)
    assert db.rows(DEFINITION) == before


def test_one_line_keeps_a_better_projection_and_its_index(db, rng):
    """Only the feature of least variance matters, so no projection of the grid finds it."""
    vectors = rng.normal(size=(200, 8)) * [0.1, 1, 1, 1, 1, 1, 1, 1]
    db.create_points("train", vectors, (vectors[:, 0] > 0).astype(int))
    db.create_model(projection="matrix(8,1,[1,0,0,0,0,0,0,0])")
    db.call("cknn_materialize", "model", "stored", True)
    db.run("CREATE INDEX ON train USING cknn (stored)")
    db.notices.clear()

    db.run(ONE_LINER)

    assert evaluate(db) > 0.95 and db.notices == []
    db.set("enable_seqscan", "off")
    db.call("cknn_neighbors", "model", vectors[0].tolist())
    assert db.stats().route == "index"


@pytest.mark.parametrize("options, dims, method", [
    ({}, [], "none"),
    ({"dims": 2}, [2], "current"),
    ({"dims": 2, "seed": 8}, [2], "current"),
    ({"dims": 2, "method": "pca"}, [2], "current"),
])
def test_a_tie_changes_nothing(db, rng, options, dims, method):
    """With one label, every score is 1."""
    db.create_points("train", rng.normal(size=(30, 4)), np.zeros(30, int))
    db.create_model(k=7, weights="distance", **options)

    [chosen] = [row for row in tune(db, dims=dims) if row.recommended]

    assert (chosen.method, chosen.k, chosen.weights) == (method, 7, "distance")


@pytest.mark.parametrize("options, nspaces", [
    ({}, 3), ({"dims": 4}, 3), ({"dims": 4, "method": "pca"}, 3), ({"dims": 4, "seed": 1}, 4),
])
def test_no_space_is_searched_twice(db, rng, options, nspaces):
    """Each search scans the table twice, and counting the rows and PCA once each."""
    create_train(db, rng)
    db.create_model(**options)

    with db.connection.transaction():
        before = db.table_scans()
        tune(db, dims=[4])
        assert db.table_scans() - before == 2 * nspaces + 2


def test_class_weights_are_scored_by_balanced_accuracy(db, rng):
    y = (np.arange(400) % 25 == 0).astype(int)
    vectors = rng.normal(1.5 * y[:, None], 1, (400, 2)).astype(np.float32)
    db.create_points("train", vectors, y)
    db.create_model(k=15, class_weights="balanced")

    found = tune(db, ks=[1, 15], dims=[])

    for row in found:
        distances, neighbors = KNeighborsClassifier(row.k).fit(vectors, y).kneighbors()
        weights = 1 / distances if row.weights == "distance" else np.ones_like(distances)
        votes = (np.eye(2)[y[neighbors]] * weights[..., None]).sum(1) / np.bincount(y)
        predicted = votes.argmax(1)
        variances = [(predicted[y == c] == c).var() / (y == c).sum() for c in (0, 1)]
        assert row.score == pytest.approx(balanced_accuracy_score(y, predicted))
        assert row.std_error == pytest.approx(np.sqrt(sum(variances)) / 2)
    assert [row.k for row in found if row.recommended] == [15]


@pytest.mark.parametrize("key", ["id", "ctid", "id, y"])
def test_small_sample_holds_every_rare_row(db, key):
    """Recall is 1 for the two large classes, 4 of 6 for class 2, and 0 for class 3."""
    rows = [(0, 0)] * 700 + [(10, 1)] * 300 + [(20, 2)] * 4 + [(-1, 2), (11, 2), (9, 3)]
    db.create_table("train", "id int, x real, y int", ((i, *row) for i, row in enumerate(rows)))
    db.create_model(k=1, class_weights="balanced", **({} if key == "ctid" else {"id": key}))

    for seed in range(3):
        row = tune(db, ks=[1], sample=20, seed=seed)[0]
        assert (row.score, row.std_error) == pytest.approx((2 / 3, np.sqrt(2 / 9 / 6) / 4))

    # With fewer rows than classes, no class is drawn twice: each recall is 0 or 1.
    row = tune(db, ks=[1], sample=3)[0]
    assert round(row.score * 3, 9) in (1, 2, 3) and row.std_error == 0
