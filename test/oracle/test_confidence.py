"""cknn_calibrate and cknn_predict, against reference_confidence.py."""

import numpy as np
import psycopg
import pytest
from psycopg.types.json import Jsonb

import reference_confidence as reference
from database import by_query
from reference_confidence import Classifier, Votes
from trained import create, metrics

CONFIDENCES = (0.5, 0.8, 0.9, 0.95, 0.99)


def calibrate(db, test=None, **options):
    db.call("cknn_calibrate", "model", test, Jsonb(options))


def predict(db, confidence=0.9, queries="queries"):
    return by_query(db.call("cknn_predict_batch", "model", queries, confidence))


def column(rows, name):
    return np.array([getattr(row, name) for row in rows])


def blobs(rng, count, nclasses, grid=None):
    y = rng.permutation(count) % nclasses
    x = rng.normal(size=(count, 2)) + 2.5 * np.c_[np.cos(2 * y), np.sin(2 * y)]
    return (x if grid is None else (x / grid).round()), y


def waves(rng, count, grid=None):
    x = rng.uniform(0, 6, (count, 2))
    y = np.sin(x[:, 0]) + rng.normal(size=count) * x[:, 1] / 6
    return (x, y) if grid is None else ((x / grid).round(), y.round())


def load(db, target_type="int", **tables):
    for name, (x, y) in tables.items():
        db.create_points(name, x, y, target_type)


def check_labels(db, oracle, votes):
    for confidence in CONFIDENCES:
        rows = predict(db, confidence)
        expected = [set(map(str, np.flatnonzero(row))) for row in oracle.sets(votes, confidence)]
        assert [set(row.label_set) for row in rows] == expected
        assert (column(rows, "accepted") == oracle.accepted(votes, confidence)).all()
    assert (column(rows, "label").astype(int) == oracle.labels(votes)).all()
    assert column(rows, "typicality") == pytest.approx(reference.typicality(oracle.held, votes))
    for row, chances, listed in zip(rows, oracle.probabilities(votes), oracle.listed(votes)):
        expected = {str(label): chances[label] for label in np.flatnonzero(listed)}
        assert row.probabilities == pytest.approx(expected, abs=1e-4)
        assert row.probability == row.probabilities[row.label]


@pytest.mark.parametrize("nclasses, k, weights, grid, nheld", [
    (2, 15, "distance", None, 500), (3, 1, "uniform", None, 400), (6, 8, "uniform", None, 300),
    (3, 4, "uniform", 1.5, 450), (2, 8, "uniform", 3, 200), (3, 7, "distance", None, 19),
    (3, 4, "uniform", None, 3),
], ids=str)
def test_labels(db, rng, nclasses, k, weights, grid, nheld):
    train, held, queries = (blobs(rng, n, nclasses, grid) for n in (300, nheld, 200))
    queries[0][:10] *= 4
    load(db, train=train, held=held, queries=queries)
    db.run("UPDATE held SET id = id + 1000")
    db.create_model(k=k, weights=weights)
    calibrate(db, "held")

    oracle = Classifier(Votes.of(*train, held[0], k, weights), held[1], train[1])
    check_labels(db, oracle, Votes.of(*train, queries[0], k, weights))


@pytest.mark.parametrize("shares, nheld", [
    ((0.9, 0.1), 480), ((0.6, 0.25, 0.1, 0.05), 480), ((0.6, 0.38, 0.02), 480), ((0.75, 0.25), 110),
], ids=str)
def test_rare_labels(db, rng, shares, nheld):
    def draw(count):
        y = rng.choice(len(shares), count, p=shares)
        return rng.normal(size=(count, 2)) + 2 * np.c_[np.cos(2 * y), np.sin(2 * y)], y

    train, held, queries = (draw(n) for n in (400, nheld, 200))
    queries[0][:10] *= 4
    load(db, train=train, held=held, queries=queries)
    db.run("UPDATE held SET id = id + 1000")
    db.create_model(k=25, weights="distance")
    calibrate(db, "held")

    oracle = Classifier(Votes.of(*train, held[0], 25, "distance"), held[1], train[1])
    check_labels(db, oracle, Votes.of(*train, queries[0], 25, "distance"))


def test_class_that_only_calibration_has(db, rng):
    train, held, queries = blobs(rng, 200, 2), blobs(rng, 300, 3), blobs(rng, 100, 3)
    load(db, train=train, held=held, queries=queries)
    db.create_model(k=8)
    calibrate(db, "held")

    oracle = Classifier(Votes.of(*train, held[0], 8), held[1], train[1])
    check_labels(db, oracle, Votes.of(*train, queries[0], 8))


def test_class_that_calibration_never_saw_counts_at_once(db, rng):
    load(db, train=blobs(rng, 400, 3))
    db.create_model()
    calibrate(db)
    db.run("""INSERT INTO train
              SELECT -i, ARRAY[20 + i / 20.0, 20], 7 FROM generate_series(1, 5) i""")

    row = db.row("SELECT * FROM cknn_predict('model', '[20,20]')")
    assert (row.label, row.label_set, row.accepted) == ("7", ["7"], True)
    assert db.value("SELECT label_set FROM cknn_predict('model', '[9,99]')") == list("7012")


def test_leave_one_out_obeys_groups_scopes_and_match(db, rng):
    x, y = blobs(rng, 400, 3)
    subject, site, day = np.arange(400) // 4, rng.integers(2, size=400), rng.integers(9, size=400)
    db.create_table(
        "train", "id int PRIMARY KEY, x cvector, y int, subject int, site int, day int",
        zip(range(400), *(each.tolist() for each in (x, y, subject, site, day))),
    )
    db.create_model(k=4, scope_by="site")
    db.alter_model(groups="subject", match="day <> query.day")
    calibrate(db)
    db.run("CREATE TABLE queries AS SELECT * FROM train WHERE id < 100")

    barred = (site[:, None] != site) | (day[:, None] == day)
    order = np.argsort(site, kind="stable")
    held = Votes.of(x, y, x[order], 4, barred=(barred | (subject[:, None] == subject))[order])
    oracle = Classifier(held, y[order], y, group_size=4)
    check_labels(db, oracle, Votes.of(x, y, x[:100], 4, barred=barred[:100]))


@pytest.mark.parametrize("k, weights, grid, nheld", [
    (10, "distance", None, 500), (1, "uniform", None, 99), (4, "uniform", 2, 400),
    (5, "uniform", None, 9),
], ids=str)
def test_values(db, rng, k, weights, grid, nheld):
    train, held, queries = (waves(rng, n, grid) for n in (300, nheld, 200))
    queries[0][:10] *= 4
    load(db, "float8", train=train, held=held, queries=queries)
    db.run("UPDATE held SET id = id + 1000")
    db.create_model(task="regression", k=k, weights=weights)
    calibrate(db, "held")

    seen, votes = (Votes.of(*train, x, k, weights) for x in (held[0], queries[0]))
    for confidence in CONFIDENCES:
        rows = predict(db, confidence)
        low, high = reference.intervals(seen, held[1], votes, confidence)
        assert column(rows, "low") == pytest.approx(low, abs=1e-9)
        assert column(rows, "high") == pytest.approx(high, abs=1e-9)
        own = predict(db, confidence, "held")
        is_inside = (column(own, "low") <= held[1]) & (held[1] <= column(own, "high"))
        assert is_inside.mean() >= confidence
    assert column(rows, "typicality") == pytest.approx(reference.typicality(seen, votes))

    low, high = reference.intervals(seen, held[1], votes, 0.9)
    found = metrics(db, "queries")
    assert found["coverage"] == np.mean((low - 1e-9 <= queries[1]) & (queries[1] <= high + 1e-9))
    assert found["mean_width"] == pytest.approx(np.mean(high - low))
    assert "calibration_error" not in found


def test_many_rows_are_summarized_on_the_safe_side(db, rng):
    train, held, queries = (waves(rng, n) for n in (300, 4321, 50))
    load(db, "float8", train=train, held=held, queries=queries)
    db.create_model(task="regression", k=1)
    calibrate(db, "held")

    seen, votes = (Votes.of(*train, x, 1) for x in (held[0], queries[0]))
    for confidence in CONFIDENCES:
        least, most = (
            reference.intervals(seen, held[1], votes, c)[1]
            for c in (confidence, confidence + 0.002)
        )
        high = column(predict(db, confidence), "high")
        assert (least <= high).all() and (high <= most + 1e-9).all()
    assert len(db.fit()[2]["calibration"]["scores"]) == 500


def test_metrics(db, rng):
    train, held, (x, y) = (blobs(rng, n, 4) for n in (300, 500, 400))
    load(db, train=train, held=held, queries=(1.2 * x, y))
    db.create_model(k=8)
    assert "coverage" not in metrics(db, "queries")
    calibrate(db, "held")

    oracle = Classifier(Votes.of(*train, held[0], 8), held[1], train[1])
    votes = Votes.of(*train, 1.2 * x, 8)
    sets, accepted = oracle.sets(votes, 0.9), oracle.accepted(votes, 0.9)
    probability, is_right = oracle.probability(votes), oracle.labels(votes) == y
    gaps = np.bincount((10 * probability).astype(int), probability - is_right)
    expected = {
        "calibration_error": abs(gaps).sum() / 400, "coverage": sets[range(400), y].mean(),
        "mean_set_size": sets.sum() / 400, "accepted_share": accepted.mean(),
        "accepted_accuracy": is_right[accepted].mean(),
        "atypical_share": np.mean(reference.typicality(oracle.held, votes) < 0.05),
    }
    found = metrics(db, "queries")
    chances = oracle.probabilities(votes)
    expected["log_loss"] = -np.log(chances[range(400), y]).mean()
    by_label = db.rows("SELECT label, value FROM cknn_evaluate('model', 'queries')"
                       " WHERE metric = 'coverage' AND label IS NOT NULL")
    assert dict(by_label) == pytest.approx({str(c): sets[y == c, c].mean() for c in range(4)})
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_class_weights_do_not_distort_probabilities(db, rng):
    """The classes are unit Gaussians 2 apart, so Bayes' rule gives the true chance."""
    y = (rng.random(6000) < 0.1).astype(int)
    x = np.linspace(-1, 3, 9)[:, None]
    load(db, train=(rng.normal(2 * y)[:, None], y), queries=(x, None))
    db.create_model(k=100, class_weights="balanced")
    calibrate(db)

    found = [row.probabilities["1"] for row in predict(db)]
    assert found == pytest.approx(1 / (1 + 9 * np.exp(2 - 2 * x[:, 0])), abs=0.12)


def test_zero_vector_is_not_trusted(db, rng):
    """It ties with every row, so the first few vote, and they are of one class."""
    x, y = blobs(rng, 300, 3)
    x[rng.random(300) < 0.05] = 0
    load(db, train=(x[np.argsort(y)], np.sort(y)))
    db.create_model(metric="cosine")
    calibrate(db)

    assert db.value("SELECT probability FROM cknn_classify('model', '[0,0]')") == 1
    row = db.row("SELECT * FROM cknn_predict('model', '[0,0]', 0.5)")
    assert (row.label_set, row.accepted, row.typicality) == (["0", "1", "2"], False, 0)
    assert row.probability == pytest.approx(1 / 3)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_every_route_gives_the_same_bits(db, rng, task):
    load(db, train=blobs(rng, 600, 4), queries=(3 * rng.normal(size=(40, 2)), None))
    db.run("ALTER TABLE train ALTER x TYPE cvector(2)")
    db.create_model(task=task, k=20, weights="softmax(0.5)")
    calibrate(db)
    expected = [row[1:] for row in predict(db)]
    lateral = "SELECT p.* FROM queries q, cknn_predict('model', q.x) p WHERE {} ORDER BY q.id"

    assert (db.rows(lateral.format("true")), db.stats().route) == (expected, "cache")
    db.use_workers(2)
    assert [row[1:] for row in predict(db)] == expected and db.stats().workers > 0
    db.run("RESET ALL; CREATE INDEX ON train USING cknn (x); SET enable_seqscan = off")
    assert [db.row(lateral.format(f"q.id = {id}")) for id in range(40)] == expected
    assert db.stats().route == "index"


@pytest.mark.parametrize("has_key", [True, False])
def test_rows_that_were_learned_from_are_not_used(db, rng, has_key):
    """A projection can separate random labels that it has seen, and only those."""
    load(db, train=(rng.normal(size=(500, 400)), np.arange(500) % 2))
    load(db, queries=(rng.normal(size=(300, 400)), np.arange(300) % 2))
    if not has_key:
        db.run("ALTER TABLE train DROP CONSTRAINT train_pkey")
    db.create_model(method="supervised", dims=2)
    calibrate(db, query_filter="true OR true -- all")
    found = metrics(db, "queries")
    assert found["coverage"] > 0.8 and found["accepted_share"] == 0

    with pytest.raises(psycopg.errors.InvalidParameterValue, match="own training rows"):
        calibrate(db, "train")
    db.run("UPDATE train SET y = y")
    if has_key:
        calibrate(db)
        assert metrics(db, "queries")["coverage"] == found["coverage"]
    else:
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="cannot tell"):
            calibrate(db)


def test_training_calibrates_as_cknn_calibrate_does(db, rng):
    load(db, train=blobs(rng, 700, 3))
    report = dict(db.call("cknn_train", "model", "classification", "train", "x", "y"))
    trained = db.fit()
    calibrate(db)

    assert db.fit() == trained
    assert report["calibration rows"] == report["scored rows"]


@pytest.mark.parametrize("test", [None, "held"])
def test_sample_and_seed(db, rng, test):
    load(db, train=blobs(rng, 200, 3), held=blobs(rng, 200, 3))
    db.create_model()

    def calibration(**options):
        calibrate(db, test, **options)
        return db.fit()[2]["calibration"]

    assert calibration(sample=50)["rows"] == [50, 50]
    assert calibration(sample=50, seed=1) == calibration(sample="50", seed=1)
    assert calibration(sample=50, seed=1) != calibration(sample=50, seed=2)
    assert calibration(query_filter="id < 30")["rows"] == [30, 30]


def test_every_label_is_that_of_the_query_s_scope(db):
    db.run("""CREATE TABLE train AS SELECT i AS id, i AS x, i / 2 AS y, i / 4 AS site
              FROM generate_series(0, 79) i;
              CREATE TABLE queries AS SELECT i AS id, 0 AS x, i AS site
              FROM generate_series(0, 20) i""")
    db.create_model(k=1, scope_by="site", id="id")
    calibrate(db)

    expected = [[2 * site, 2 * site + 1] for site in range(20)] + [list(range(40))]
    assert [list(map(int, row.label_set)) for row in predict(db, 0.999)] == expected
    assert db.column("""SELECT label_set::int[] FROM queries, cknn_predict('model', x, 0.999, site)
                        ORDER BY id""") == expected


def test_an_outlier_does_not_read_a_large_table_for_its_labels(db):
    create(db, "sin(i) AS x, (sin(i) > 0)::int AS y", 30000)
    db.create_model(scale="standard")
    calibrate(db, sample=200)
    db.call("cknn_materialize", "model")
    db.run("ANALYZE train")
    with db.connection.transaction():
        before = db.table_scans()
        assert db.value("SELECT label_set FROM cknn_predict('model', 50)") == ["1", "0"]
        assert db.table_scans() == before


@pytest.mark.parametrize("options", [{"source": "seen"}, {"filter": "id IN (SELECT id FROM seen)"}])
def test_an_outlier_lists_no_label_that_is_hidden(db, options):
    """The policy is not the source's own."""
    create(db, "sin(i) AS x, i % 3 AS y", 21000)
    db.run("""CREATE TABLE guarded AS TABLE train; ANALYZE train, guarded;
              CREATE VIEW seen WITH (security_invoker) AS TABLE guarded;
              ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
              CREATE POLICY some_labels ON guarded USING (y < 2)""")
    db.create_model(id="id", **options)
    calibrate(db, sample=200)
    db.run("""GRANT USAGE ON SCHEMA scratch TO pg_monitor;
              GRANT SELECT ON model, train, seen, guarded TO pg_monitor; SET ROLE pg_monitor""")
    assert sorted(db.value("SELECT label_set FROM cknn_predict('model', 50)")) == ["0", "1"]


def test_sets_cover_in_scopes_that_lack_most_labels(db, rng):
    for name in ("train", "queries"):
        db.create_table(name, "id int PRIMARY KEY, x float8, y int, site int", [
            (i, rng.random(), int(rng.integers(8)), i // 4) for i in range(400)
        ])
    db.create_model(k=3, scope_by="site")
    calibrate(db)

    assert {len(row.label_set) for row in predict(db)} == {8}
    assert max(len(row.label_set) for row in predict(db, 0.2)) <= 4


@pytest.mark.slow
def test_luck_is_seldom_accepted(db, rng):
    """Labels are noise, and the commoner one is right 89% of the time."""
    db.create_table("train", "id serial PRIMARY KEY, x float8, y int", [])
    db.create_model(k=15)
    naccepting = 0
    for _ in range(60):
        db.run("TRUNCATE train")
        db.run("INSERT INTO train (x, y) SELECT * FROM unnest(%s::float8[], %s::int[])",
               rng.random(400).tolist(), (rng.random(400) < 0.11).astype(int).tolist())
        calibrate(db)
        naccepting += any(column(predict(db, queries=None), "accepted"))
    assert naccepting <= 9


def test_copies_in_a_group_count_as_one_row(db):
    db.run("""CREATE TABLE train AS SELECT i AS id, i / 30 + i / 300 * 100 AS x, i / 300 AS y,
                                           i / 30 AS subject FROM generate_series(0, 599) i""")
    db.create_model(id="id")
    db.alter_model(groups="subject")
    calibrate(db)

    accepted = "SELECT accepted FROM cknn_predict('model', 5, %s)"
    assert (db.value(accepted, 0.85), db.value(accepted, 0.9)) == (True, False)


def test_range_is_infinite_far_from_rows_that_all_repeat(db):
    db.run("""CREATE TABLE train AS SELECT i AS id, i % 5 AS x, i % 5 * 1.5 AS y
              FROM generate_series(1, 100) i""")
    db.create_model(task="regression", id="id")
    calibrate(db)

    ends = "SELECT low, high FROM cknn_predict('model', %s)"
    assert (db.row(ends, 2), db.row(ends, 99)) == ((3, 3), (0, np.inf))
