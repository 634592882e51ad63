"""cknn_diagnose, against NumPy.  Unless a test says otherwise, the sample is every row."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

import reference

K = 5
FEATURES, DIMS, SEED = 24, 6, 3
RADII = 10


def diagnose(db, **arguments):
    rows = db.call("cknn_diagnose", "model", **arguments)
    assert all(row.meaning.endswith(".") for row in rows)
    return {row.measure: row.value for row in rows}


def draw(rng, count):
    vectors = rng.normal(size=(count, FEATURES)).astype(np.float32)
    vectors[:, :2] *= 4
    return vectors, (vectors[:, 0] > 0).astype(int) + (vectors[:, 1] > 0)


def lengths(vectors, metric="euclidean"):
    """Between all rows, or for cosine their directions.  A row is no neighbor of itself."""
    vectors = vectors.astype(np.float64)
    if metric == "cosine":
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found = np.linalg.norm(vectors[:, None] - vectors, axis=2)
    np.fill_diagonal(found, np.inf)
    return found


def project(vectors):
    return reference.project(vectors, reference.gaussian_matrix(FEATURES, DIMS, SEED))


def nearest(lengths, count):
    return np.argsort(lengths, axis=1, kind="stable")[:, :count]


def levina_bickel(lengths):
    radii = np.sort(lengths, axis=1)[:, :RADII]
    return 1 / np.log(radii[:, -1:] / radii[:, :-1]).mean()


def votes(labels, neighbors):
    return np.eye(labels.max() + 1)[labels[neighbors]].sum(axis=1)


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("metric, candidates", [
    ("euclidean", None), ("cosine", None), ("euclidean", 12), ("cosine", 12),
])
def test_measures(db, rng, task, metric, candidates):
    vectors, y = draw(rng, 150)
    db.create_points("train", vectors, y)
    db.create_model(task=task, k=K, metric=metric, dims=DIMS, seed=SEED, candidates=candidates)

    before, after = lengths(vectors, metric), lengths(project(vectors), metric)
    plain, own = nearest(before, K), nearest(after, candidates or K)
    own = np.take_along_axis(own, nearest(np.take_along_axis(before, own, 1), K), 1)
    ratios = np.sort(after)[:, K - 1] / np.sort(before)[:, K - 1]
    dimension = levina_bickel(before)
    expected = {
        "intrinsic_dimension": dimension,
        "suggested_k": round(len(y) ** (2 / (2 + dimension))),
        "kth_distance_ratio_min": ratios.min(),
        "kth_distance_ratio_max": ratios.max(),
        "neighbor_recall": np.mean([np.isin(a, b) for a, b in zip(plain, own)]),
    }
    if task == "regression":
        expected["prediction_agreement"] = r2_score(y[plain].mean(axis=1), y[own].mean(axis=1))
    else:
        error = np.mean(y[plain[:, 0]] != y)
        second, first = np.sort(votes(y, own))[:, -2:].T
        expected |= {
            "prediction_agreement": np.mean(votes(y, plain).argmax(1) == votes(y, own).argmax(1)),
            # Cover and Hart, for three classes: error = bayes * (2 - 3 / 2 * bayes)
            "bayes_error_min": np.roots([-3 / 2, 2, -error]).min(),
            "bayes_error_max": error,
            "boundary_share": np.mean(first - second < np.sqrt(first + second)),
        }

    found = diagnose(db)

    pairs = np.triu_indices(len(y), 1)
    worst = np.abs((after[pairs] / before[pairs]) ** 2 - 1).max()
    assert np.abs(ratios**2 - 1).max() - 1e-9 <= found.pop("distortion") <= worst + 1e-9
    assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_distortion_of_a_few_rows_is_that_of_all_pairs(db, rng, metric):
    vectors, y = draw(rng, 17)
    db.create_points("train", vectors, y)
    db.create_model(metric=metric, dims=DIMS, seed=SEED)

    pairs = np.triu_indices(len(y), 1)
    ratios = lengths(project(vectors), metric)[pairs] / lengths(vectors, metric)[pairs]

    assert diagnose(db)["distortion"] == pytest.approx(np.abs(ratios**2 - 1).max())


@pytest.mark.parametrize("copies, tolerance", [(2, 1e-9), (30, 0.25)])
def test_copies_of_rows_leave_the_dimension_alone(db, rng, copies, tolerance):
    """Among many copies the search stops short of ten radii, which gives another estimate."""
    vectors = rng.uniform(size=(60, 3)).astype(np.float32)
    db.create_points("train", np.tile(vectors, (copies, 1)), np.zeros(60 * copies, int))
    db.create_model()

    found = diagnose(db, sample=300)["intrinsic_dimension"]

    assert found == pytest.approx(levina_bickel(lengths(vectors)), rel=tolerance)


def test_scopes_are_searched_apart(db, rng):
    vectors, y = draw(rng, 120)
    db.create_points("train", vectors, y)
    db.run("ALTER TABLE train ADD tenant int GENERATED ALWAYS AS (id % 3) STORED")
    db.create_model(scope_by="tenant")

    tenants = np.arange(120) % 3
    within = np.where(tenants[:, None] == tenants, lengths(vectors), np.inf)
    dimension = levina_bickel(within)

    found = diagnose(db)
    assert found["intrinsic_dimension"] == pytest.approx(dimension)
    assert found["suggested_k"] == round(40 ** (2 / (2 + dimension)))
    assert found["bayes_error_max"] == pytest.approx(np.mean(y[within.argmin(axis=1)] != y))


def test_sample_depends_on_the_seed_alone(db, rng):
    db.create_points("train", *draw(rng, 300))
    db.create_model(dims=DIMS)
    first = diagnose(db, sample=40, seed=1)

    db.run("UPDATE train SET y = y WHERE id % 2 = 0")  # moves those rows
    db.call("cknn_materialize", "model")
    db.set("cknn.work_mem", "64kB")

    assert diagnose(db, sample=40, seed=1) == first
    assert diagnose(db, sample=40, seed=2) != first
    db.set("cknn.work_mem", "64MB")
    db.use_workers(2)
    assert diagnose(db, sample=40, seed=1) == first
