"""Temperatures, a learned scale and a supervised projection, as options of any model."""

import numpy as np
import pytest
from psycopg.types.json import Jsonb
from scipy.special import softmax
from sklearn.neighbors import NearestNeighbors

from database import by_query
from trained import accuracy, hidden_classes


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("rule, power", [("softmax", 2), ("exp", 1)])
def test_weights_with_a_temperature(db, rng, metric, rule, power):
    x, queries = rng.normal(size=(60, 5)).astype(np.float32), rng.normal(size=(9, 5))
    queries = queries.astype(np.float32)
    y = rng.normal(size=60)
    db.create_points("train", x, y, "float8")
    db.create_points("queries", queries)
    db.create_model(task="regression", k=20, metric=metric, weights=f"{rule}(0.7)")

    search = NearestNeighbors(n_neighbors=20, metric=metric).fit(x.astype(float))
    distances, rows = search.kneighbors(queries.astype(float))
    if (metric, rule) == ("cosine", "softmax"):
        distances = np.sqrt(2 * distances)
    found = by_query(db.call("cknn_regress_batch", "model", "queries"))
    assert [row.value for row in found] == pytest.approx(
        (softmax(-distances**power / 0.7, axis=1) * y[rows]).sum(1), rel=1e-9
    )


def test_softmax_far_from_every_row_that_votes(db):
    db.run("""CREATE TABLE train (id int PRIMARY KEY, x real, y float8, w int);
              INSERT INTO train VALUES (1, 0, 1, 0), (2, 1000, 2, 1), (3, 1001, 3, 1)""")
    db.create_model(task="regression", weights="softmax(0.001)")
    db.alter_model(row_weights="w")
    assert db.value("SELECT cknn_predict_value('model', 0)") == 2


@pytest.mark.parametrize("rule, power", [("softmax", 2), ("exp", 1)])
def test_fitted_temperature_is_near_the_best(db, rng, rule, power):
    x = rng.uniform(0, 1000, (1500, 1)).astype(np.float32)
    y = np.sin(x[:, 0] / 20) + rng.normal(0, 0.5, 1500)
    db.create_points("train", x, y, "float8")
    db.create_model(task="regression", k=100, weights=rule)

    distances, rows = NearestNeighbors(n_neighbors=100).fit(x).kneighbors()

    def error(t):
        return np.mean(((softmax(-distances**power / t, axis=1) * y[rows]).sum(1) - y) ** 2)

    fitted = float(db.value("SELECT weights FROM cknn_models").removeprefix(f"{rule}(")[:-1])
    assert error(fitted) < 1.02 * min(map(error, np.geomspace(0.1, 1e5, 60)))


def test_radius_that_drops_no_vote_leaves_the_temperature(db, rng):
    """Rows come in far-apart twelves, so the three that vote are always near."""
    x = np.repeat(np.arange(100), 12)[:, None] * 10 + rng.random((1200, 1))
    db.create_points("train", x, rng.normal(size=1200), "float8")
    for name, radius in ("whole", None), ("cut", 2):
        db.create_model(name, "regression", k=3, weights="softmax", max_distance=radius)
    assert db.value("SELECT count(DISTINCT weights) FROM cknn_models") == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_supervised_projection_finds_what_pca_misses(db, rng, metric):
    x, y = hidden_classes(rng, 1500)
    x[:, -1] = 50  # so that angles can show the offset of a class
    db.create_points("train", x[:1200], y[:1200])
    db.create_points("test", x[1200:], y[1200:])
    db.create_model(dims=4, method="pca", metric=metric)
    assert accuracy(db) < 0.45
    db.alter_model(method="supervised")
    assert accuracy(db) > 0.9
    assert db.row("SELECT method, dims FROM cknn_models") == ("supervised", 4)


def test_learned_scale_weighs_columns_and_whole_categories(db, rng):
    signal, noise = rng.normal(size=(2, 900))
    town, hat = rng.integers(4, size=(2, 900))
    db.create_table(
        "train", "id int PRIMARY KEY, signal real, noise real, town text, hat text, y float8",
        zip(range(900), signal / 1000, noise * 1000, [f"t{n}" for n in town],
            [f"h{n}" for n in hat], np.abs(signal) + town + rng.normal(0, 0.1, 900)),
    )
    db.create_model(task="regression", features="signal, noise, town, hat", scale="learned")

    weights = dict(db.call("cknn_importance", "model"))
    assert min(weights["signal"], weights["town"]) > 10 * max(weights["noise"], weights["hat"])
    vectors = db.vectors("""SELECT cknn_transform('model', jsonb_build_object(
                                'signal', 0, 'noise', 0, 'town', town, 'hat', 'h0'))::real[]
                            FROM unnest('{t0,t1,t2,t3,new}'::text[]) town""")
    apart = np.linalg.norm(vectors[1:] - vectors[0], axis=1)
    assert apart[:3] == pytest.approx([apart[0]] * 3) and apart[0] > 0
    assert apart[3] == pytest.approx(1.24 * apart[0], rel=0.02)  # it has a code as well


def test_options_given_back_change_nothing(db, rng):
    db.create_points("train", *hidden_classes(rng, 200))
    db.create_model(k=30, scale="learned", method="supervised", dims=3, seed=7, weights="softmax")
    db.call("cknn_materialize", "model")
    before = db.fit()
    db.call("cknn_alter_model", "model", Jsonb(db.value("SELECT options FROM cknn_models")))
    assert db.fit() == before


def test_only_a_fitted_temperature_follows_the_space(db, rng):
    db.create_points("train", *hidden_classes(rng, 200))
    db.create_model(k=30, weights="softmax")
    fitted = db.value("SELECT weights FROM cknn_models")
    db.alter_model(k=31)
    assert db.value("SELECT weights FROM cknn_models") == fitted
    db.alter_model(scale=[1000] * 12)
    scaled = db.value("SELECT weights FROM cknn_models")
    assert 1e5 < float(scaled[8:-1]) / float(fitted[8:-1]) < 1e7
    db.alter_model(weights="softmax(2)")
    db.alter_model(scale=None)
    assert db.value("SELECT weights FROM cknn_models") == "softmax(2)"


def test_tuning_is_not_flattered_by_what_was_learned(db, rng):
    db.create_points("train", rng.normal(size=(400, 300)), np.arange(400) % 2)
    db.create_model(method="supervised", dims=2, weights="softmax")

    assert db.value("SELECT value FROM cknn_evaluate('model') WHERE metric = 'accuracy'") > 0.7
    assert "learned its distance from the targets" in db.notices[-1]
    rows = db.call("cknn_tune", "model", ks=[5, 9], dims=[])
    assert max(row.score for row in rows) < 0.7
    assert {row.k for row in rows if row.weights.startswith("softmax")} == {5, 9}


def test_temperature_follows_candidates(db, rng):
    """With candidates, distances are those of the unprojected features."""
    db.create_points("train", 100 * rng.normal(size=(200, 6)), np.arange(200) % 2)
    options = {"k": 20, "method": "supervised", "dims": 2, "weights": "softmax"}
    db.create_model("altered", **options)
    db.create_model("fresh", candidates=40, **options)
    db.run("""SELECT cknn_alter_model('altered', '{"candidates": 40}')""")

    assert db.value("SELECT count(DISTINCT weights) FROM cknn_models") == 1
