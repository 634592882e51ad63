"""An altered model is the model that creating it with those options would give."""

import pytest

from database import Database

PCA = dict(dims=3, method="pca")

# The options that it starts with, and those that change
CHANGES = [
    ({}, dict(k=2)),
    ({}, dict(projection="sparse(6,2,1,0.5)")),
    ({}, dict(dims=3)),
    (dict(dims=3), dict(seed=7)),
    (dict(dims=3, seed=7), dict(method="sparse")),
    (dict(dims=3), dict(method="pca")),
    (dict(dims=3), dict(metric="cosine")),
    (dict(dims=3), dict(metric="correlation")),
    (dict(dims=3), dict(scale="standard")),
    (dict(dims=3), dict(scale="{1,2,3,4,5,6}")),
    (dict(dims=3), dict(candidates=9)),
    (dict(scale="standard"), dict(metric="minkowski(2.5)")),
    (PCA, dict(scale="standard")),
    (PCA, dict(metric="cosine")),
    (PCA, dict(weights="distance")),
    ({}, dict(k=2, weights="{3,1}")),
    ({}, dict(class_weights="balanced")),
    ({}, dict(max_distance=4.5)),
    (dict(dims=3), dict(filter="id % 2 = 0")),
]


@pytest.fixture(autouse=True)
def points(db, rng):
    db.create_points("train", rng.normal(1, range(1, 7), (60, 6)), rng.geometric(0.5, 60))


def state(db, model):
    settings = db.value("""SELECT to_jsonb(m) - '{model,name,materialized,vector_column}'::text[]
                                              - '{index_definition,indexed,fit}'::text[]
                           FROM cknn_models m WHERE name = %s""", model)
    return settings, db.call("cknn_neighbors_batch", model, "train")


@pytest.mark.parametrize("base, change", CHANGES, ids=str)
def test_set_and_reset(db, base, change):
    db.create_model("changed", **{**base, **change})
    db.create_model(**base)
    before, after = state(db, "model"), state(db, "changed")
    assert before[1] != after[1]

    # Each step starts from a stored column, which the step may make stale.
    for settings, expected, has_transform in [
        (change, after, base), (dict.fromkeys(change), before, base or "dims" in change),
    ]:
        if has_transform:
            db.call("cknn_materialize", "model", public=True)
        db.alter_model(**settings)
        assert state(db, "model") == expected


@pytest.mark.parametrize("options", [
    dict(dims=3, seed=7, method="sparse"), dict(projection="sparse(6,2,1,0.5)"),
    dict(**PCA, scale="standard", class_weights="balanced", metric="correlation", candidates=7),
], ids=str)
def test_other_options_keep_what_was_fitted_and_stored(db, options):
    db.create_model(**options)
    db.call("cknn_materialize", "model")
    db.run("DELETE FROM train WHERE id < 20")
    before = state(db, "model")

    db.alter_model(k=2, weights="distance", filter="id > 30")
    db.alter_model(k=None, weights=None, filter=None)

    assert state(db, "model") == before
    assert db.value("SELECT materialized FROM cknn_models WHERE name = 'model'")


def test_setting_an_option_again_fits_it_again(db):
    options = dict(**PCA, scale="standard", class_weights="balanced")
    db.create_model(**options)
    db.call("cknn_materialize", "model")
    db.run("DELETE FROM train WHERE id < 20")
    db.create_model("fresh", **options)
    assert state(db, "model")[1] != state(db, "fresh")[1]

    db.alter_model(**options)

    assert state(db, "model") == state(db, "fresh")


def test_other_connections_see_the_change(db):
    db.create_model(dims=3)
    db.create_model("changed", dims=2, metric="cosine")
    with Database(db.name) as other:
        assert state(other, "model") != state(db, "changed")

        db.alter_model(dims=2, metric="cosine")

        assert state(other, "model") == state(db, "changed")
