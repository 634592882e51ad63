"""cknn_train, on data whose best possible score is known."""

import numpy as np
import psycopg
import pytest

from database import Database
from trained import accuracy, hidden_classes, train


def test_learns_what_the_plain_model_cannot(db, rng):
    x, y = hidden_classes(rng, 1500)
    db.create_points("train", x[:1200], y[:1200])
    db.create_points("test", x[1200:], y[1200:])
    db.create_model()
    assert accuracy(db) < 0.5

    report = train(db, replace=True)
    assert accuracy(db) > 0.95 and float(report["score"]) > 0.95
    assert (report["rows"], report["skipped"]) == ("1200", "0")
    assert float(report["baseline"]) == pytest.approx(1 / 3, abs=0.06)
    assert abs(int(report["scored rows"]) - 240) < 5


@pytest.mark.slow
def test_regression_nears_the_noise(db, rng):
    x = rng.uniform(-1, 1, (1500, 8))
    y = 4 * x[:, 2] * x[:, 5] + rng.normal(0, 0.2, 1500)
    db.create_points("train", x * 10.0 ** np.arange(8), y, "float8")
    report = train(db, "regression", objective="mae")
    assert 0.16 < float(report["rmse"]) < 0.26
    assert float(report["baseline"]) == pytest.approx(np.abs(y - y.mean()).mean(), rel=0.1)


@pytest.mark.slow
def test_score_is_chance_with_nothing_to_learn(db, rng):
    db.create_points("train", rng.normal(size=(100, 20000)).round(1), np.arange(100) // 50)
    report = train(db)
    assert report["scored rows"] == "100" and abs(float(report["score"]) - 0.5) < 0.15


@pytest.mark.slow
def test_same_rows_and_seed_give_the_same_model(db, rng):
    db.create_points("train", *hidden_classes(rng, 600))
    first = train(db, seed=3), db.fit()
    db.run("CREATE INDEX shuffled ON train (md5(id::text)); CLUSTER train USING shuffled")
    db.use_workers(2)
    assert (train(db, seed=3, replace=True), db.fit()) == first
    train(db, seed=4, replace=True)
    assert db.fit() != first[1]


@pytest.mark.parametrize("options", [
    {"k": 7}, {"weights": "distance"}, {"weights": "{3,2,1}", "k": 3}, {"weights": "softmax(2)"},
    {"weights": "exp(2)"}, {"method": "network", "dims": 3},
    {"scale": "standard"}, {"metric": "manhattan"}, {"dims": 2}, {"dims": None},
    {"method": "pca"}, {"method": "sparse", "dims": 5, "seed": 9}, {"candidates": 20},
    {"candidates": 3}, {"missing": "skip"},
], ids=str)
def test_given_options_stay(db, rng, options):
    db.create_points("train", *hidden_classes(rng, 40))
    train(db, **options)
    assert options.items() <= db.value("SELECT options FROM cknn_models").items()


def test_candidates_bring_no_projection_that_was_ruled_out(db, rng):
    db.create_points("train", *hidden_classes(rng, 40))
    for option in "dims", "method", "projection":
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="candidates"):
            train(db, candidates=20, **{option: None})


def create_with(db, column, x, y, values):
    db.create_table(
        "train", f"id int PRIMARY KEY, x cvector, y int, {column}",
        zip(range(len(y)), x.tolist(), y.tolist(), values.tolist()),
    )


def test_groups_hide_near_copies(db, rng):
    subject = np.arange(900) // 6
    x = rng.normal(size=(150, 4))[subject] + rng.normal(0, 0.01, (900, 4))
    create_with(db, "subject int", x, rng.integers(2, size=150)[subject], subject)
    assert float(train(db)["score"]) > 0.97
    assert float(train(db, groups="subject", replace=True)["score"]) < 0.75


@pytest.mark.parametrize("kind, spellings", [
    ("numeric", ["{}", "{}.0"]), ("interval", ["{} mon 30 days", "{} mon 720 hours"]),
    ("bpchar", ["{}", "{} "]),
], ids=["numeric", "interval", "bpchar"])
def test_a_group_is_held_out_however_it_is_spelled(db, rng, kind, spellings):
    subject = np.arange(300) // 2
    names = np.array([spellings[i % 2].format(n) for i, n in enumerate(subject)])
    x, y = rng.normal(size=(150, 200))[subject], rng.integers(2, size=150)[subject]
    create_with(db, f"subject {kind}", x, y, names)
    options = dict(groups="subject", method="supervised", dims=2, scale=None, metric=None)
    mixed = train(db, **options)
    db.run("UPDATE train SET subject = (SELECT subject FROM train t WHERE t.id = train.id / 2 * 2)")
    assert train(db, replace=True, **options) == mixed


@pytest.mark.slow
def test_one_large_scope_among_many_small_is_learned_from(db):
    """There are more rows than a sample takes, and the small scopes have one each."""
    db.run("""CREATE TABLE train (id int PRIMARY KEY, a real, b real, y int, part int);
              INSERT INTO train
              SELECT i, sin(i), i & 1, i & 1, least(i, 3000) FROM generate_series(1, 60000) i""")
    for seed in range(3):
        db.create_model(features="a, b", scope_by="part", method="supervised", seed=seed)
        assert any(db.value("SELECT cknn_transform('model', ARRAY[1, 1])::real[]"))
        db.run("DROP VIEW model")


@pytest.mark.parametrize("options", [{"scope_by": "part"}, {"match": "part = query.part"}], ids=str)
@pytest.mark.slow
def test_labels_may_mean_other_things_in_other_parts(db, rng, options):
    x, y = hidden_classes(rng, 1500)
    part = rng.integers(3, size=1500)
    create_with(db, "part int", x, (y + part) % 3, part)
    assert float(train(db, **options)["score"]) > 0.9


@pytest.mark.slow
def test_rare_class(db, rng):
    y = (np.arange(2500) < 50).astype(int)
    x = rng.normal(size=(2500, 5))
    x[:, 3] += 3 * y
    db.create_points("train", x, y)
    assert float(train(db, objective="roc_auc", dims=None)["score"]) > 0.92
    report = train(db, objective=None, class_weights="balanced", dims=None, replace=True)
    assert report["objective"] == "balanced_accuracy" and float(report["score"]) > 0.82


@pytest.mark.slow
def test_many_classes_and_awkward_columns(db, rng):
    """The rows are sorted by class, and the last class has one row."""
    y = np.arange(4001) // 4
    x = rng.normal(size=(1001, 12))[y] + rng.normal(0, 0.1, (4001, 12))
    db.create_points("train", np.c_[x, x[:, :2], np.full(4001, 7)], y)
    assert float(train(db)["score"]) > 0.95
    assert db.value("SELECT cknn_predict_label('model', x) FROM train WHERE id = 4000") == "1000"


@pytest.mark.slow
def test_hidden_rows_change_nothing(db, rng):
    x, y = hidden_classes(rng, 400)
    db.create_points("train", x, np.where(np.arange(400) < 200, y, 9))
    db.run("""ALTER TABLE train ENABLE ROW LEVEL SECURITY;
              CREATE POLICY early ON train USING (id < 200);
              GRANT ALL ON SCHEMA scratch TO pg_monitor; GRANT SELECT ON train TO pg_monitor;
              SET ROLE pg_monitor""")
    with_hidden = train(db), db.fit()
    db.run("RESET ROLE; DELETE FROM train WHERE id >= 200; SET ROLE pg_monitor")
    assert (train(db, replace=True), db.fit()) == with_hidden


def test_old_model_answers_during_training_and_after_a_cancel(db, rng):
    db.create_points("train", *hidden_classes(rng, 600))
    db.create_model()
    before = db.fit(), db.value("SELECT count(*) FROM pg_proc")
    answers = []

    def interrupt(notice):
        if not answers and "distances tried" in notice.message_primary:
            with Database(db.name, options="-c lock_timeout=5s") as other:
                answers.append(other.value(
                    "SELECT cknn_predict_label('model', x, 1) FROM train WHERE id = 2"))
                other.run("SELECT pg_cancel_backend(%s)", db.pid)

    # The training cannot end first, since it must wait for this reader to save the model.
    db.connection.add_notice_handler(interrupt)
    db.set("cknn.progress_interval", "1ms")
    with Database(db.name) as reader, reader.connection.transaction():
        reader.run("SELECT count(*) FROM model")
        with pytest.raises(psycopg.errors.QueryCanceled):
            train(db, replace=True)
    assert answers == ["2"]
    assert (db.fit(), db.value("SELECT count(*) FROM pg_proc")) == before


@pytest.mark.parametrize("unseen", ["'new'", "NULL"])
@pytest.mark.slow
def test_unseen_category_of_a_useless_column_does_no_harm(db, rng, unseen):
    points = rng.random((1200, 2)).tolist()
    rows = [(i, a, b, "pqr"[i % 3], a + b > 1) for i, (a, b) in enumerate(points)]
    db.create_table("train", "id int PRIMARY KEY, a float8, b float8, kind text, y bool", rows)
    db.run(f"CREATE TABLE test AS SELECT id, a, b, {unseen}::text AS kind, y FROM train")
    train(db, features="a, b, kind", method="supervised")

    assert accuracy(db) > 0.98


@pytest.mark.slow
def test_few_positives_are_all_scored(db, rng):
    db.create_points("train", rng.normal(size=(600, 2)), (np.arange(600) < 12).astype(int))

    assert train(db, objective="roc_auc", dims=None)["scored rows"] == "600"


def test_units_do_not_win_a_near_tie(db, rng):
    """Only the column in the smallest units tells anything, so the plain distance does well."""
    a, b = rng.normal(size=(2, 120))
    db.create_table("train", "id int PRIMARY KEY, a float8, b float8, y float8",
                    zip(range(120), 1000 * a, b, a + rng.normal(0, 0.5, 120)))
    report = train(db, "regression", "a, b")
    assert (report["scale"], report["method"]) != ("none", "none")


def test_tuning_keeps_a_trained_model_that_nothing_clearly_beats(db, rng):
    x = rng.normal(size=(600, 2))
    db.create_points("train", x, (x[:, 0] + rng.normal(size=600) > 0).astype(int))
    train(db, dims=None, k=60, weights="exp")
    [chosen] = [row for row in db.call("cknn_tune", "model", dims=[]) if row.recommended]
    assert (chosen.k, chosen.weights[:3]) == (60, "exp")


def test_baseline_is_of_the_scored_rows(db, rng):
    """With nothing to learn and 25 votes, every row gets the commonest label."""
    db.create_points("train", rng.normal(size=(1000, 2)), (rng.random(1000) < 0.07).astype(int))
    report = train(db, dims=None, scale=None, k=25, weights="uniform")

    assert report["score"] == report["baseline"]


def test_training_again_keeps_the_index(db, rng):
    db.create_points("train", *hidden_classes(rng, 300))
    train(db, method="supervised", dims=2)
    db.call("cknn_materialize", "model")

    train(db, replace=True, dims=None, scale="standard")

    query = "SELECT n.* FROM train t, cknn_neighbors('model', t) n WHERE t.id = 5"
    db.set("enable_indexscan", "off")
    scanned = db.rows(query)
    db.run("RESET enable_indexscan; SET enable_seqscan = off")
    assert db.rows(query) == scanned and db.stats().route == "index"
    assert db.column("SELECT indexname FROM pg_indexes WHERE indexdef ~ 'USING cknn'"
                     " AND schemaname = current_schema()") == ["model_cknn"]
    assert db.value("SELECT count(DISTINCT digest) FROM model_fit") == 2
