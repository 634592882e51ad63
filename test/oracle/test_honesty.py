"""cknn_train, with its defaults, on rows that are not drawn independently and evenly."""

import numpy as np
import psycopg
import pytest
from psycopg.types.json import Jsonb

from trained import create, metrics, predict

NORMAL = "sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())"
HOUR = "timestamp '2024-01-01' + i * interval '1 hour'"


def train(db, task="classification", features="*", **options):
    """Return the report's facts, with a list of its warnings."""
    report = db.call("cknn_train", "model", task, "train", features, "y", Jsonb(options))
    facts = dict(report) | {"warning": [value for fact, value in report if fact == "warning"]}
    return facts | {"score": float(facts["score"])}


def split(db, columns, ntrain, ntest):
    create(db, columns, ntrain + ntest)
    db.run(f"""CREATE TABLE test AS SELECT * FROM train WHERE id > {ntrain};
               DELETE FROM train WHERE id > {ntrain}""")


def mean(db, expression, confidence=0.9, where="true"):
    return db.value(f"""SELECT avg(({expression})::int)::float8
                        FROM test t, cknn_predict('model', t, {confidence}) p WHERE {where}""")


def test_a_daily_cycle_goes_on(db):
    split(db, f"{HOUR} AS at, sin(2 * pi() * i / 24) + 0.05 * {NORMAL} AS y", 1500, 168)
    report = train(db, "regression")
    assert report["held out"] == "the latest rows by at, predicted from the earlier ones"
    assert report["score"] > 0.98 and metrics(db)["r2"] > 0.98
    assert report["warning"] == []


def test_a_random_walk_cannot_be_foreseen(db):
    create(db, f"{HOUR} AS at, sum({NORMAL}) OVER (ORDER BY i) AS y", 1000)
    report = train(db, "regression")
    assert report["score"] < 0.1
    assert report["warning"] == ['model "model" does not predict "y" clearly better than a guess']

    report = train(db, "regression", time=False, replace=True)
    assert report["held out"] == "rows at random" and report["score"] > 0.9


@pytest.mark.parametrize("column, change, options, is_found", [
    (HOUR, "", {}, True),
    (f"({HOUR})::text", "", {"features": "x, at"}, True),
    ("date '2024-01-01' - i", "", {}, True),
    ("date '2024-01-01' + i * 37 % 99", "", {}, False),
    ("date '2024-01-01' + i * 37 % 99", "CREATE INDEX a ON train (at); CLUSTER train USING a",
     {}, True),
    ("date '2024-01-01' + i * 37 % 99", "ALTER TABLE train ALTER at SET DEFAULT now()", {}, True),
    ("date '2024-01-01' + i * 37 % 99", "", {"match": "at < query.at"}, True),
    ("date '2024-01-01'", "ALTER TABLE train ALTER at SET DEFAULT now()", {}, False),
    ("i * 37 % 99", "", {"time": "at"}, True),
    ("date '2024-01-01' + i % 80", "", {}, True),  # five series
    ("date '2024-01-01' + least(i, 30)", "ALTER TABLE train ALTER at SET DEFAULT now()", {}, False),
    (HOUR, "UPDATE train SET y = (id > 280)::int", {}, False),
    (HOUR, "ALTER TABLE train ADD tenant int; UPDATE train SET tenant = id / 20",
     {"scope_by": "tenant"}, False),
])
def test_time_is_found(db, column, change, options, is_found):
    create(db, f"{column} AS at, i % 7 AS x, i % 7 AS y", 400)
    db.run(change or "SELECT")
    report = train(db, **{"features": "x", "k": 3, "scale": "standard"} | options)
    assert report["held out"].startswith("the latest rows by at") == is_found


def test_the_score_is_of_the_latest_rows_and_they_do_not_vote(db):
    """The rule turns around for the last fifth, so the earlier rows get all of that wrong."""
    create(db, f"{HOUR} AS at, i % 2 AS x, (i + (i > 800)::int) % 2 AS y", 1000)
    report = train(db, features="x", k=1, scale="standard")
    assert report["score"] < 0.05 and abs(int(report["scored rows"]) - 200) < 10


@pytest.mark.parametrize("time, message", [
    ("flag", "too few different times|must be a date"), ("x", "must be a date"),
    ("absent", "does not exist"),
])
def test_a_time_that_cannot_order(db, time, message):
    create(db, "true AS flag, ARRAY[i] AS x, i % 2 AS y", 50)
    with pytest.raises(psycopg.Error, match=message):
        train(db, time=time)


def test_rows_that_were_loaded_twice(db):
    """At best, Phi(0.6) = 0.73 of the labels can be told.  200 rows are held out."""
    split(db, f"{NORMAL} + 1.2 * (i % 2) AS a, random() AS b, random() AS c, i % 2 AS y",
          1000, 2000)
    db.run("INSERT INTO train SELECT id + 5000, a, b, c, y FROM train")
    report = train(db)
    assert report["held out"] == "rows at random, each with its copies"
    assert report["score"] == pytest.approx(0.73, abs=0.07)
    assert metrics(db)["coverage"] == pytest.approx(0.9, abs=3 * 0.3 / 200**0.5)


@pytest.mark.parametrize("kind", ["float8", "int"])
def test_copies_that_were_loaded_later(db, kind):
    create(db, f"(1e6 * random())::{kind} AS a, (1e6 * random())::{kind} AS b, i % 2 AS y", 300)
    db.run("""ALTER TABLE train ADD loaded timestamptz DEFAULT clock_timestamp();
              INSERT INTO train SELECT id + 300, a, b, y FROM train""")
    report = train(db, scale="standard", dims=None)
    assert report["held out"] == "rows at random, each with its copies" and report["score"] < 0.7


def test_a_time_that_was_found_does_not_stick(db):
    create(db, f"{HOUR} AS at, i % 7 AS x, i % 9 AS subject, i % 7 AS y", 200)
    options = {"features": "x", "k": 3, "scale": "standard", "replace": True}
    assert train(db, **options)["held out"].startswith("the latest")
    assert train(db, groups="subject", **options)["held out"].startswith("whole groups")


def test_calibrating_again_takes_the_latest_rows(db):
    create(db, f"{HOUR} AS at, random() AS x, random() / 10 AS y", 200)
    train(db, "regression", "x", k=3, scale="standard")
    db.run(f"""DELETE FROM train;
               INSERT INTO train SELECT i, {HOUR}, random(), 5 + random() / 10
               FROM generate_series(201, 1200) i""")
    db.call("cknn_calibrate", "model")
    assert abs(db.fit()[2]["calibration"]["rows"][0] - 200) < 10
    assert 4.9 < predict(db, x=0.5).low < predict(db, x=0.5).high < 5.2


def test_a_rare_third_class(db):
    split(db, f"{NORMAL} + CASE WHEN i % 81 = 0 THEN 2 ELSE 8 * (i % 2) END AS x,"
              " CASE WHEN i % 81 = 0 THEN 2 ELSE i % 2 END AS y", 5000, 8000)
    train(db, scale="standard", dims=None, k=100)
    assert mean(db, "'2' = ANY (label_set)", 0.95, "y = 2") > 0.75
    assert mean(db, "accepted AND label <> '2'", 0.95, "y = 2") < 0.25
    assert mean(db, "accepted", 0.95, "y = 1") > 0.9


def test_rows_that_are_equal_by_chance_are_not_copies(db):
    create(db, "i % 3 AS a, i / 3 % 4 AS b, i % 3 = 0 AS y", 600)
    report = train(db, k=3, scale="standard")
    assert (report["held out"], report["score"]) == ("rows at random", 1)


@pytest.mark.slow
def test_an_oversampled_class_of_noise(db):
    split(db, "random() AS a, random() AS b, random() AS c, random() < 0.1 AS y", 1000, 500)
    db.run("""INSERT INTO train SELECT id + 2000 * i, a, b, c, y
              FROM train, generate_series(1, 8) i WHERE y""")
    report = train(db)
    assert report["score"] < float(report["baseline"]) + 0.1
    assert report["warning"] == ['model "model" does not predict "y" clearly better than a guess']
    assert mean(db, "accepted", 0.95) == 0


@pytest.mark.slow
def test_a_rare_class_is_covered_and_not_waved_through(db):
    split(db, f"{NORMAL} + 1.5 * (i % 50 = 0)::int AS a, random() AS b, i % 50 = 0 AS y",
          10000, 15000)
    train(db)
    assert mean(db, "'true' = ANY (label_set)", 0.95, "y") >= 0.9
    assert mean(db, "accepted AND label = 'false'", 0.95, "y") <= 0.1
    covered = mean(db, "'true' = ANY (label_set)", 0.9, "y")
    assert metrics(db)["coverage true"] == pytest.approx(covered)


@pytest.mark.parametrize("options", [{}, {"scale": "standard"}], ids=str)
def test_an_outlier_is_no_likelier_a_fraud_than_anyone(db, options):
    create(db, f"50 + 10 * {NORMAL} AS income, {NORMAL} + 3 * (i % 33 = 0)::int AS risk,"
               " i % 33 = 0 AS y", 2000)
    train(db, **options)
    answer = predict(db, income=5000, risk=-1)
    assert answer.probabilities["true"] <= 1 / 33 + 1e-9
    assert answer.unknown == ["income"]


def test_the_label_is_the_most_probable(db):
    create(db, f"{NORMAL} + i % 5 % 3 AS x, i % 5 % 3 AS y", 1500)
    train(db, k=6, scale="standard", weights="uniform")
    answers = db.call("cknn_predict_batch", "model")
    assert all(p.probability == max(p.probabilities.values()) for p in answers)
    assert all(p.label_set for p in db.call("cknn_predict_batch", "model", None, 0.2))


@pytest.mark.slow
def test_ranges_follow_skewed_prices(db):
    split(db, f"i % 1000 / 250.0 AS size, exp(i % 1000 / 250.0 + {NORMAL}) AS y", 5000, 6000)
    train(db, "regression")
    value, low, high, y = np.array(db.rows("""SELECT value, low, high, y
        FROM test t, cknn_predict('model', t) ORDER BY value""")).T
    assert low.min() >= 0 and np.median((high - value) / (value - low)) > 1.2
    assert ((low <= y) & (y <= high)).reshape(4, -1).mean(axis=1) == pytest.approx(0.9, abs=0.05)


def test_few_groups_give_few_guarantees(db):
    """Four of the twenty subjects are held out, and the rank 0.95 x 5 is past them."""
    create(db, f"i / 25 AS subject, random() AS x, sin(i / 25 * 99) + 0.1 * {NORMAL} AS y", 499)
    train(db, "regression", "x", groups="subject")
    ends = "SELECT low, high FROM cknn_predict('model', 0.5, %s)"
    assert db.row(ends, 0.95) == (-np.inf, np.inf) and np.isfinite(db.row(ends, 0.6)).all()


def test_labels_of_one_row_each(db):
    create(db, "random() + i % 2 AS x, CASE WHEN i % 5 = 0 THEN i ELSE i % 2 END AS y", 300)
    assert train(db)["warning"] == ['60 labels of target "y" have one row each']


@pytest.mark.slow
def test_accepting_holds_where_new_values_are_routine(db):
    """Guests, who never return, are the easy rows."""
    split(db, """CASE WHEN i % 10 < 7 THEN 'guest' || i ELSE 'account' || i % 19 END AS customer,
                 i * 7 % 101 AS x, (i * 7 % 101 > 50) <> (i % 10 >= 7 AND random() < 0.15) AS y""",
          2000, 2000)
    train(db, features="customer, x")
    assert predict(db, customer="guest0", x=1).unknown == ["customer"]
    assert mean(db, "accepted") > 0.5 and mean(db, "label = y::text", where="accepted") > 0.9


def test_evaluating_sees_unknown_values(db):
    split(db, "CASE WHEN i > 700 THEN 'new' ELSE chr(65 + i % 2) END AS job, i % 2 AS y", 600, 200)
    train(db, features="job")
    found = metrics(db)
    assert found["accepted_share"] == mean(db, "accepted") == 0.5
    assert found["atypical_share"] == mean(db, "typicality = 0") == 0.5


@pytest.mark.slow
def test_a_strange_vector_is_remote(db, rng):
    """The rows are near a plane in 200 dimensions.  The query is at one of them, but off it."""
    plane = np.linalg.qr(rng.normal(size=(200, 200)))[0]
    spreads = np.r_[10, 10, np.geomspace(1, 0.3, 198)]
    z = rng.normal(size=(1500, 200)) * spreads
    db.load_points("train", z @ plane + 50, (z[:, 0] * z[:, 1] > 0).astype(int))
    db.create_model(method="network", dims=2, k=10)
    db.call("cknn_calibrate", "model")
    ordinary = np.r_[12, 12, z[0, 2:]]
    answers = [predict(db, x=(each @ plane + 50).tolist())
               for each in (ordinary, ordinary + 10 * (np.arange(200) >= 190))]
    assert answers[0].accepted and answers[0].label_set == ["1"]
    assert (answers[1].accepted, answers[1].typicality) == (False, 0)
