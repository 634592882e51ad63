"""The metrics that come from vote shares, and what cknn_tune can seek, against scikit-learn."""

import numpy as np
import psycopg
import pytest
from sklearn import metrics
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from database import by_query

NROWS = 90
FOR_LABELS = ["accuracy", "balanced_accuracy", "macro_f1", "roc_auc", "average_precision",
              "log_loss"]
OBJECTIVES = [*FOR_LABELS, "r2", "mae"]


def draw(rng, nclasses, nrows=NROWS):
    """Classes overlap, and the first is the largest."""
    y = rng.permutation(np.arange(nrows) % (nclasses + 1) % nclasses)
    return rng.normal(y[:, None], 1.5, (nrows, 4)).astype(np.float32).astype(np.float64), y


def create(db, vectors, y, objective, **options):
    db.create_points("train", vectors, y, "int" if objective in FOR_LABELS else "float8")
    db.create_model(task="classification" if objective in FOR_LABELS else "regression")
    db.alter_model(objective=objective, **options)


def evaluate(db, **arguments):
    rows = db.call("cknn_evaluate", "model", **arguments)
    return {row.metric: row.value for row in rows if row.label is None}


def tune(db, **arguments):
    return db.call("cknn_tune", "model", **arguments)


def left_out_shares(vectors, y, k, max_distance=np.inf):
    """A row with no prediction has only zeros."""
    distances, neighbors = NearestNeighbors(n_neighbors=k).fit(vectors).kneighbors()
    votes = (np.eye(y.max() + 1)[y[neighbors]] * (distances <= max_distance)[..., None]).sum(1)
    return votes / np.maximum(votes.sum(1, keepdims=True), 1)


def auc_by_pairs(y, shares):
    """Return the mean area and DeLong's error, from a table of every pair."""
    classes, is_predicted = np.unique(y), shares.any(1)
    areas, credits = [], np.zeros(len(y))
    for c in classes:
        wins = (1 + np.sign(shares[y == c, c][:, None] - shares[y != c, c])) / 2
        wins *= np.outer(is_predicted[y == c], is_predicted[y != c])
        areas.append(wins.mean())
        credits[y == c] += wins.sum(1) / wins.size / len(classes)
        credits[y != c] += wins.sum(0) / wins.size / len(classes)
    return np.mean(areas), np.sqrt(sum(credits[y == c].var() * (y == c).sum() for c in classes))


@pytest.mark.parametrize("nclasses", [2, 3, 9])
@pytest.mark.parametrize("k, weights", [(1, "uniform"), (8, "uniform"), (8, "distance")])
def test_metrics_from_shares(db, rng, nclasses, k, weights):
    (vectors, y), (queries, truth) = draw(rng, nclasses), draw(rng, nclasses)
    create(db, vectors, y, "accuracy", k=k, weights=weights)
    db.create_points("test", queries, truth)
    peer = KNeighborsClassifier(k, weights=weights).fit(vectors, y)
    shares = peer.predict_proba(queries)
    shares[np.isclose(shares, 1, rtol=0, atol=1e-14)] = 1  # however its sum was rounded

    found = evaluate(db, test="test")

    scores = shares[:, 1] if nclasses == 2 else shares
    top3 = np.argsort(-shares, kind="stable")[:, :3]
    has_votes = shares[np.arange(NROWS), truth] > 0
    assert list(found)[4:] == [
        "rows", "unpredicted", "skipped", "roc_auc", "average_precision", "log_loss",
        "top3_accuracy",
    ]
    assert found["average_precision"] == pytest.approx(np.mean([
        metrics.average_precision_score(truth == label, shares[:, label])
        for label in ([1] if nclasses == 2 else range(nclasses))
    ]), 1e-12)
    assert (found["roc_auc"], found["log_loss"], found["top3_accuracy"]) == pytest.approx((
        metrics.roc_auc_score(truth, scores, multi_class="ovr"),
        metrics.log_loss(truth, shares),
        ((top3 == truth[:, None]).any(1) & has_votes).mean(),
    ), 1e-12)


def test_class_weights_multiply_votes(db, rng):
    vectors, y = draw(rng, 3)
    create(db, vectors, y, "accuracy", class_weights={"1": 2.5, "2": 0.3})
    votes = left_out_shares(vectors, y, 5) * [1, 2.5, 0.3]

    found = by_query(db.call("cknn_classify_batch", "model"))
    assert [int(row.label) for row in found] == votes.argmax(1).tolist()
    assert [row.probability for row in found] == pytest.approx(votes.max(1) / votes.sum(1))
    for weights in {"1": 0}, {"1": "much"}, {"one": 2}, {"1": 2, "01": 3}:
        with pytest.raises(psycopg.DataError):
            db.alter_model(class_weights=weights)


def test_roc_auc_is_of_the_classes_that_are_tested(db, rng):
    vectors, y = draw(rng, 4)
    create(db, vectors, y, "roc_auc")
    shares = left_out_shares(vectors, y, 5)[y < 2]

    areas = [metrics.roc_auc_score(y[y < 2] == c, shares[:, c]) for c in (0, 1)]
    assert evaluate(db, query_filter="y < 2")["roc_auc"] == pytest.approx(np.mean(areas))
    assert evaluate(db, query_filter="y = 1")["roc_auc"] is None


def test_roc_auc_spills_to_disk(db, rng):
    vectors, y = draw(rng, 50, 1500)
    create(db, vectors, y, "roc_auc", k=9)
    db.set("cknn.work_mem", "64kB")

    expected = metrics.roc_auc_score(y, left_out_shares(vectors, y, 9), multi_class="ovr")
    assert evaluate(db)["roc_auc"] == pytest.approx(expected, 1e-12)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_score_is_the_metric(db, rng, objective):
    create(db, *draw(rng, 3), objective)

    for row in tune(db, ks=[1, 9], dims=[2]):
        with db.connection.transaction(force_rollback=True):
            db.alter_model(**row.settings)
            assert evaluate(db)[objective] == row.score and row.std_error > 0


@pytest.mark.parametrize("nclasses", [2, 5])
@pytest.mark.parametrize("max_distance", [100, 1.8])
def test_scores_from_shares_and_their_errors(db, rng, nclasses, max_distance):
    vectors, y = draw(rng, nclasses)
    create(db, vectors, y, "roc_auc", max_distance=max_distance)
    shares = left_out_shares(vectors, y, 5, max_distance)
    losses = -np.log(np.maximum(shares[np.arange(NROWS), y], 2.0 ** -52))
    assert shares.any(1).all() == (max_distance == 100)

    for objective, expected in [
        ("roc_auc", auc_by_pairs(y, shares)),
        ("log_loss", (losses.mean(), losses.std() / np.sqrt(NROWS))),
    ]:
        db.alter_model(objective=objective)
        row = tune(db, ks=[5], dims=[])[0]
        assert (row.score, row.std_error) == pytest.approx(expected)
        assert evaluate(db)[objective] == row.score


def test_error_of_macro_f1(db, rng):
    """A row's effect is the change in scikit-learn's score as its weight changes."""
    vectors, y = draw(rng, 3)
    create(db, vectors, y, "macro_f1")
    predicted = left_out_shares(vectors, y, 5).argmax(1)

    def f1(weights):
        return metrics.f1_score(y, predicted, average="macro", sample_weight=weights)

    score = f1(None)
    effects = [(f1(1 + 1e-6 * row) - score) / 1e-6 for row in np.eye(NROWS)]
    row = tune(db, ks=[5], dims=[])[0]
    assert (row.score, row.std_error) == pytest.approx((score, np.linalg.norm(effects)), 1e-5)


def test_error_of_mae(db, rng):
    vectors, y = draw(rng, 5)
    create(db, vectors, y, "mae")

    losses = abs(left_out_shares(vectors, y, 5) @ np.arange(5) - y)
    row = tune(db, ks=[5], dims=[])[0]
    assert (row.score, row.std_error) == pytest.approx((losses.mean(), losses.std() / NROWS ** 0.5))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_leaving_hard_rows_out_gains_nothing(db, objective):
    """The last four rows are far off.  Their labels are all missed, and their values extreme."""
    x = np.array([*range(20), *range(100, 120), -50, -50, 170, 170])
    hard = [1, 1, 0, 0] if objective in FOR_LABELS else [-9, -9, 9, 9]
    vectors = np.column_stack([x, [0] * 40 + [200, -200, 200, -200]])
    create(db, vectors, np.array([0] * 20 + [1] * 20 + hard), objective)
    before = tune(db, ks=[1], dims=[])[0].score

    db.alter_model(max_distance=5)

    gain = tune(db, ks=[1], dims=[])[0].score - before
    assert evaluate(db)["unpredicted"] == 4
    assert (-gain if objective in ("log_loss", "mae") else gain) <= 1e-12


@pytest.mark.parametrize("objective, unit", [("log_loss", 1), ("mae", 1e-6), ("mae", 1e6)])
def test_recommends_a_low_loss(db, rng, objective, unit):
    vectors, y = draw(rng, 3)
    create(db, vectors, y * unit, objective)

    for tolerance in (0, 0.01, 0.3, np.inf):
        found = tune(db, dims=[1, 2], tolerance=tolerance)
        best = min(row.score for row in found)
        limit = best * (1 + tolerance) if objective == "mae" else best + tolerance
        assert [(row.dims, row.score) for row in found if row.recommended] == [
            min((row.dims, row.score) for row in found if row.score <= limit)
        ]


def test_sample_for_roc_auc_holds_every_rare_row(db):
    """Of the six rare rows, four have only each other as neighbors, and two have none."""
    x = np.array([0] * 1000 + [20] * 4 + [-1, 1])
    create(db, x[:, None], np.array([0] * 1000 + [1] * 6), "roc_auc")

    for seed in range(3):
        assert tune(db, ks=[1], sample=20, seed=seed)[0].score == pytest.approx(5 / 6)
