"""cknn_evaluate and cknn_confusion, against scikit-learn's predictions and metrics."""

from collections import Counter

import numpy as np
import pytest
from sklearn import metrics
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

pytestmark = pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")

K = 4
NROWS = 60
FROM_SHARES = ("roc_auc", "average_precision", "log_loss", "top3_accuracy")  # test_objectives.py
ESTIMATORS = {"classification": KNeighborsClassifier, "regression": KNeighborsRegressor}


@pytest.fixture(params=ESTIMATORS)
def task(request):
    return request.param


def draw(rng, labels=(8, 9, 10, 11)):
    """Return vectors, and targets that depend on them.  As text, 10 and 11 would sort first."""
    targets = rng.choice(labels, NROWS)
    vectors = rng.normal(targets[:, None], 1, (NROWS, 3))
    return vectors.astype(np.float32).astype(np.float64), targets


def classification_metrics(truth, predicted):
    labels = np.union1d(truth, predicted[~np.isnan(predicted)]).astype(int)
    predicted = np.nan_to_num(predicted, nan=-1).astype(int)
    options = {"labels": labels, "zero_division": 0}
    expected = {
        ("accuracy", None): metrics.accuracy_score(truth, predicted),
        ("balanced_accuracy", None): metrics.balanced_accuracy_score(truth, predicted),
        ("macro_f1", None): metrics.f1_score(truth, predicted, average="macro", **options),
        ("baseline_accuracy", None): np.bincount(truth).max() / len(truth),
    }
    per_label = metrics.precision_recall_fscore_support(truth, predicted, **options)
    for name, values in zip(("precision", "recall", "f1", "support"), per_label):
        expected |= {(name, str(label)): value for label, value in zip(labels, values)}
    return expected


def regression_metrics(truth, predicted):
    truth, predicted = truth[~np.isnan(predicted)], predicted[~np.isnan(predicted)]
    return {
        ("mae", None): metrics.mean_absolute_error(truth, predicted),
        ("rmse", None): metrics.mean_squared_error(truth, predicted) ** 0.5,
        ("r2", None): metrics.r2_score(truth, predicted),
        ("baseline_rmse", None): truth.std(),
    }


def check(db, task, truth, predicted, skipped=0, **arguments):
    """predicted is NaN for a row that gets no votes."""
    oracle = classification_metrics if task == "classification" else regression_metrics
    expected = oracle(truth, predicted)
    expected |= {("rows", None): len(truth), ("unpredicted", None): np.isnan(predicted).sum()}
    expected["skipped", None] = skipped

    rows = db.call("cknn_evaluate", "model", **arguments)
    rows = [row for row in rows if row.metric not in FROM_SHARES]
    assert len(rows) == len(expected)
    assert {(name, label): value for name, label, value in rows} == pytest.approx(expected, 1e-12)

    if task == "classification":
        cells = sorted(Counter(zip(truth, np.nan_to_num(predicted, nan=np.inf))).items())
        assert db.call("cknn_confusion", "model", **arguments) == [
            (str(actual), None if np.isinf(given) else str(int(given)), count)
            for (actual, given), count in cells
        ]


@pytest.fixture
def fit(db, rng, task):
    """Create the model, and return its scikit-learn twin."""
    def fit(**options):
        vectors, targets = draw(rng)
        db.create_points("train", vectors, targets)
        db.create_model(task=task, k=K, **options)
        return ESTIMATORS[task](K, weights=options.get("weights", "uniform")).fit(vectors, targets)

    return fit


@pytest.mark.parametrize("weights, nworkers", [("uniform", 0), ("distance", 2)])
def test_table_with_a_label_missing_and_a_new_one(db, rng, task, fit, weights, nworkers):
    peer = fit(weights=weights)
    vectors, truth = draw(rng, labels=(7, 8, 9, 11))
    db.create_points("test", vectors, truth)
    db.use_workers(nworkers)

    check(db, task, truth, peer.predict(vectors), test="test")
    check(db, task, truth, peer.set_params(n_neighbors=9).predict(vectors), test="test", k=9)


def test_filter_and_null_targets_leave_rows_out(db, rng, task, fit):
    peer = fit()
    vectors, truth = draw(rng)
    db.create_points("test", vectors, truth)
    db.run("UPDATE test SET y = NULL WHERE id < 10")

    predicted = peer.predict(vectors)
    check(db, task, truth[10:45], predicted[10:45], 10, test="test", query_filter="id < 45")


def test_leave_one_out(db, rng, task):
    """The model's filter chooses who votes, and query_filter only who is asked about."""
    vectors, truth = draw(rng)
    db.create_points("train", vectors, truth)
    db.create_model(task=task, k=K, filter="id < 50")

    truth = truth[:50]
    predicted = cross_val_predict(ESTIMATORS[task](K), vectors[:50], truth, cv=LeaveOneOut())

    check(db, task, truth, predicted)
    check(db, task, truth[20:], predicted[20:], query_filter="id >= 20")


@pytest.mark.parametrize("options, skipped", [
    ({}, 6), ({"missing": "mean"}, 2), ({"row_weights": "w"}, 7), ({"filter": "id > 2"}, 3),
])
def test_skipped_rows(db, task, options, skipped):
    """Rows 0 to 7 each lack something.  A test row needs only its target."""
    db.run("""
        CREATE TABLE train AS SELECT id, id::float8 AS x, id::text AS t, to_json(id) AS j,
            'c' || id % 2 AS c, 1 AS w, (id % 3)::float8 AS y FROM generate_series(0, 29) id;
        UPDATE train SET y = NULL WHERE id IN (1, 2);
        UPDATE train SET x = NULL WHERE id IN (2, 3);
        UPDATE train SET t = ' ' WHERE id = 4;
        UPDATE train SET c = NULL WHERE id IN (0, 5);
        UPDATE train SET w = NULL WHERE id = 6;
        UPDATE train SET y = 'NaN' WHERE id = 7
    """)
    db.create_model(task=task, features="x, t, j, c", id="id")
    db.alter_model(**options)
    nan = task == "regression"

    def counts(**arguments):
        found = {row.metric: row.value for row in db.call("cknn_evaluate", "model", **arguments)}
        return found["rows"] + found["skipped"], found["skipped"]

    assert counts() == (27 if "filter" in options else 30, skipped + nan)
    assert counts(query_filter="id > 6 -- a comment") == (23, nan)
    assert counts(test="train") == (30, 2 + nan)
    assert counts(test="train", query_filter="id = 2 OR id > 7") == (23, 1)


def test_unpredicted_rows(db, rng, task, fit):
    peer = fit(max_distance=0.8).set_params(n_neighbors=1)
    vectors, truth = draw(rng)
    db.create_points("test", vectors, truth)
    db.run("UPDATE test SET x = NULL WHERE id = 0")

    predicted = np.where(peer.kneighbors(vectors)[0][:, 0] > 0.8, np.nan, peer.predict(vectors))
    predicted[0] = np.nan

    assert 5 < np.isnan(predicted).sum() < NROWS - 5
    check(db, task, truth, predicted, test="test", k=1)


def test_scopes(db, rng, task):
    """The test's scope 2 has no training rows."""
    (vectors, targets), (queries, truth) = draw(rng), draw(rng)
    db.create_points("train", vectors, targets)
    db.create_points("test", queries, truth)
    for table, nscopes in (("train", 2), ("test", 3)):
        db.run(f"ALTER TABLE {table} ADD tenant int GENERATED ALWAYS AS (id % {nscopes}) STORED")
    db.create_model(task=task, k=K, scope_by="tenant")

    predicted, left_out = np.full((2, NROWS), np.nan)
    for scope in range(2):
        peer, own = ESTIMATORS[task](K), (vectors[scope::2], targets[scope::2])
        predicted[scope::3] = peer.fit(*own).predict(queries[scope::3])
        left_out[scope::2] = cross_val_predict(peer, *own, cv=LeaveOneOut())

    check(db, task, truth, predicted, test="test")
    check(db, task, targets, left_out)


def test_keyless_view_with_other_types_and_names(db, rng, task, fit):
    peer = fit()
    vectors, truth = draw(rng)
    db.create_points("test", vectors, truth)

    for number, y in enumerate(["y::text", "y::bigint", "y::numeric(4, 2)", "y::float8"]):
        view = f"view_{number}"
        db.run(f"CREATE VIEW {view} AS SELECT x::real[] AS other, {y} AS y FROM test")
        check(db, task, truth, peer.predict(vectors), test=view, query_features="other")


def notices(db, task, **arguments):
    """Return the details of the notices, which cknn_confusion must send too."""
    details = []

    def collect(notice):
        details.append(notice.message_detail)

    db.connection.add_notice_handler(collect)
    db.call("cknn_evaluate", "model", **arguments)
    found = details[:]
    if task == "classification":
        db.call("cknn_confusion", "model", **arguments)
        assert details == found * 2
    db.connection.remove_notice_handler(collect)
    return found


@pytest.mark.parametrize("options", [{}, {"metric": "cosine", "dims": 2, "candidates": 9}])
def test_notice_of_testing_the_training_rows(db, rng, task, options):
    db.create_points("copy", *draw(rng))
    db.run("""
        CREATE TABLE parent (id int PRIMARY KEY, code text, x cvector, target int)
            PARTITION BY RANGE (id);
        CREATE TABLE train PARTITION OF parent FOR VALUES FROM (0) TO (50) PARTITION BY RANGE (id);
        CREATE TABLE rest PARTITION OF parent DEFAULT;
        CREATE TABLE part PARTITION OF train FOR VALUES FROM (0) TO (1);
        CREATE TABLE other_part PARTITION OF train DEFAULT;
        ALTER TABLE copy RENAME y TO target;
        INSERT INTO parent SELECT id, 'c' || id, x, target FROM copy;
        CREATE VIEW over AS SELECT code, x, target FROM train
    """)
    db.create_model(task=task, k=K, target="target", id="code", **options)

    def check(test, counts, **arguments):
        [detail] = notices(db, task, test=test, **arguments)
        assert detail.startswith(f'{counts} rows of "{test}" found themselves')

    check("train", "50 of 50")
    check("parent", "50 of 60")
    check("parent", "1 of 11", query_filter="id >= 49")
    check("part", "1 of 1")
    check("over", "50 of 50")
    check("model", "50 of 50", query_features="features")
    assert notices(db, task, test="rest") == notices(db, task) == []

    db.run("DROP VIEW model")
    db.create_model(task=task, k=K, target="target", **options)
    check("copy", "50 of 60")


def test_no_notice_for_other_rows_that_are_duplicates(db, rng, task):
    """Both tables number their rows from 0, and have only two distinct ones."""
    for table in ("train", "test"):
        bits = rng.integers(2, size=NROWS)
        db.create_points(table, bits[:, None], bits)
    db.create_model(task=task, k=K, filter="id < 40")

    assert notices(db, task, test="test") == []
    assert notices(db, task, test="train", query_filter="id >= 40") == []


@pytest.mark.parametrize("change, arguments, cause", [
    ("DELETE FROM test", {"test": "test", "query_filter": "id > 0"}, '"test" is empty'),
    ("UPDATE test SET y = NULL", {"test": "test"}, '"y" is NULL in every row'),
    ("", {"test": "test", "query_filter": "id < 0"}, "query_filter selects no row"),
    ("", {"query_filter": "id < 0"}, "query_filter selects none"),
    ("UPDATE train SET x = NULL", {"query_filter": "true"}, "has no training rows"),
    ("DELETE FROM train", {}, "has no training rows"),
    ("DELETE FROM train", {"test": "test"}, "has no training rows"),
    ("DELETE FROM train WHERE id > 0", {}, "no other training row"),
    ("UPDATE test SET x = NULL", {"test": "test"}, "feature is NULL in 60 of 60"),
    ("""SELECT cknn_alter_model('model', '{"max_distance": 0}')""", {}, "max_distance"),
])
def test_notice_of_testing_nothing(db, rng, task, fit, change, arguments, cause):
    fit()
    db.create_points("test", *draw(rng))
    db.run(change)

    [detail] = notices(db, task, **arguments)

    assert cause in detail


def test_notice_of_scopes_without_neighbors(db, task, fit):
    fit(scope_by="id")

    assert notices(db, task) == ['No other training row has the same "id" for 60 of 60 rows.']
