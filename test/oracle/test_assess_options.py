"""Evaluating, tuning and diagnosing with categories, gaps and conditions on neighbors."""

import numpy as np
import pytest

NROWS = 60


@pytest.fixture
def columns(db, rng):
    """Each subject has three rows, which are near copies."""
    subject = np.arange(NROWS) // 3
    y = rng.integers(2, size=NROWS)[subject]
    x = rng.normal(size=NROWS)[subject] + y + rng.normal(0, 0.01, NROWS)
    columns = {
        "id": np.arange(NROWS), "subject": subject, "day": rng.permutation(NROWS) // 2,
        "w": rng.choice([0, 1, 4], NROWS), "x": x.astype(np.float32), "y": y,
    }
    db.create_table(
        "train", "id int PRIMARY KEY, subject int, day int, w int, x float8, y int",
        zip(*(column.tolist() for column in columns.values())),
    )
    db.create_model(k=3)
    return columns


def by_name(db, function, model="model", **arguments):
    return {row[0]: row.value for row in db.call(function, model, **arguments)}


def test_categories_and_gaps_are_as_good_as_indicators(db, columns):
    """Spare dimensions hold only zeros, so they change nothing."""
    db.run("""
        ALTER TABLE train ADD color text;
        UPDATE train SET color = (ARRAY['red', 'blue'])[id % 3], x = nullif(id % 7, 0) * x;
        CREATE VIEW by_hand AS SELECT id, y, coalesce(x, avg(x) OVER ()) AS x,
            ARRAY[(id % 3 = 0)::int, (id % 3 = 1)::int, (id % 3 = 2)::int] AS color
        FROM train
    """)
    db.alter_model(features="x, color", missing="mean", metric="chebyshev")
    db.create_model("twin", source="by_hand", features="x, color", id="id", k=3, metric="chebyshev")

    for function in ("cknn_evaluate", "cknn_diagnose"):
        assert by_name(db, function) == pytest.approx(by_name(db, function, "twin"))
    assert [row.score for row in db.call("cknn_tune", "model")] == [
        row.score for row in db.call("cknn_tune", "twin")
    ]

    db.alter_model(metric="euclidean", scale="standard")
    for row in db.call("cknn_tune", "model", ks=[3]):
        with db.connection.transaction(force_rollback=True):
            db.alter_model(**row.settings)
            assert by_name(db, "cknn_evaluate")["accuracy"] == row.score


@pytest.mark.parametrize("options", [
    {"groups": "subject"},
    {"match": "day < query.day"},
    {"row_weights": "w"},
    {"groups": "subject", "match": "day < query.day", "row_weights": "w"},
])
def test_conditions_are_obeyed(db, columns, options):
    db.alter_model(**options)
    x, y, day, subject = (columns[name] for name in ("x", "y", "day", "subject"))
    may_pair = subject[:, None] != subject if "groups" in options else ~np.eye(NROWS, dtype=bool)
    may_pair &= day[:, None] > day if "match" in options else True
    nearest = np.argsort(np.where(may_pair, abs(x[:, None] - x), np.inf))[:, :3]
    weights = np.take_along_axis(may_pair, nearest, 1) * (
        columns["w"][nearest] if "row_weights" in options else 1
    )
    votes = (np.eye(2)[y[nearest]] * weights[..., None]).sum(1)
    accuracy = (votes.any(1) & (votes.argmax(1) == y)).mean()

    found = by_name(db, "cknn_evaluate")
    assert (found["accuracy"], found["unpredicted"]) == (accuracy, (~votes.any(1)).sum())
    assert db.call("cknn_tune", "model", ks=[3, 9])[0].score == accuracy
    assert by_name(db, "cknn_diagnose")["bayes_error_max"] == pytest.approx(
        (y[nearest[:, 0]] != y)[may_pair.any(1)].mean()
    )


@pytest.mark.parametrize("change, options, arguments, detail", [
    ("", {"match": "day < query.day"}, {"test": "train"}, None),
    ("", {"match": "day <= query.day"}, {"test": "train"}, "60 of 60 rows of \"train\" found"),
    ("", {"groups": "subject"}, {"test": "train"}, "60 of 60 rows of \"train\" found"),
    ("", {"match": "id = query.id"}, {}, "row matches id = query.id for 60 of 60"),
    ("day = NULL", {"match": "day < query.day"}, {}, "match reads is NULL in 60 of 60"),
    ("day = NULL", {"match": "day < query.day"}, {"test": "train"}, "match reads is NULL"),
    ("subject = 1", {"groups": "subject"}, {}, 'has a different "subject" for 60 of 60'),
    ("w = 0", {"row_weights": "w"}, {}, "Every neighbor has a weight of 0 for 60 of 60"),
    ("w = NULL", {"row_weights": "w"}, {}, "has no training rows"),
])
def test_notices(db, columns, change, options, arguments, detail):
    db.alter_model(**options)
    db.run(change and f"UPDATE train SET {change}")
    details = []
    db.connection.add_notice_handler(lambda notice: details.append(notice.message_detail))

    db.call("cknn_evaluate", "model", **arguments)

    assert [detail in each for each in details] == ([True] if detail else [])


@pytest.mark.parametrize("objective", ["accuracy", "macro_f1", "roc_auc", "log_loss"])
def test_no_row_has_neighbors(db, columns, objective):
    db.alter_model(match="id = query.id", objective=objective)

    scores = {row.score for row in db.call("cknn_tune", "model")}

    assert scores == {by_name(db, "cknn_evaluate")[objective]}
    assert by_name(db, "cknn_diagnose")["intrinsic_dimension"] is None
