"""The method "network": what it can learn, and that it is applied alike everywhere."""

import numpy as np
import psycopg
import pytest
from psycopg.types.json import Jsonb
from sklearn.neighbors import NearestNeighbors

from database import KERNELS
from reference_network import Network
from trained import accuracy, train

VECTORS = "SELECT cknn_transform('model', t)::real[] FROM train t ORDER BY id"


def create_checkerboard(db, rng, nrows):
    """Two columns decide, and neither alone.  One spans many magnitudes, and has a code."""
    for name in "train", "test":
        amount, level, noise = rng.uniform(-1, 1, (3, nrows))
        y = (amount > 0) ^ (level > 0.3)
        amount = np.where(rng.random(nrows) < 0.02 * (amount > 0), 1e12, 10 ** (5 * amount))
        kind = rng.choice(list("pqr"), nrows)
        db.create_table(
            name, "id int PRIMARY KEY, amount float8, level real, noise real, kind text, y bool",
            zip(range(nrows), amount, level, 1e6 * noise, kind, y.tolist()),
        )


def create_network(db, **options):
    db.create_model(features="amount, level, noise, kind", method="network", **options)


@pytest.mark.parametrize("ndims", [3, 80], ids=["knots", "components"])
def test_search_vectors_are_those_of_the_format(db, rng, ndims):
    x = rng.lognormal(size=(120, ndims)).astype(np.float32)
    db.create_points("train", x, x[:, 0] * x[:, 1], "float8")
    db.create_model(task="regression", method="network", dims=5)

    queries = np.r_[x[:20], rng.normal(0, 50, (20, ndims)), np.zeros((1, ndims))].astype(np.float32)
    db.create_points("queries", queries)
    found = db.vectors("SELECT cknn_transform('model', x)::real[] FROM queries ORDER BY id")
    expected = Network.unpack(db.fit()[1]).apply(queries.astype(float))
    assert found.shape == (41, 5) and found.std(axis=0).all()
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_training_bends_around_skew_and_interactions(db, rng):
    create_checkerboard(db, rng, 700)
    report = train(db, features="*")
    assert report["method"] == "network" and report["weights"].startswith("exp(")
    assert accuracy(db) > 0.95
    assert int(report["dims"]) <= 4  # the four squares need no more

    weights = dict(db.call("cknn_importance", "model"))
    assert min(weights["amount"], weights["level"]) > 5 * max(weights["noise"], weights["kind"])

    db.run("UPDATE test SET kind = 'unheard of'")
    assert accuracy(db) > 0.95


def test_every_kernel_and_route_has_the_same_bits(db, rng):
    create_checkerboard(db, rng, 150)
    create_network(db, k=7)
    assert db.use_kernel("portable")
    vectors = db.vectors(VECTORS)
    distances, rows = NearestNeighbors(n_neighbors=7, algorithm="kd_tree").fit(
        vectors.astype(float)).kneighbors(vectors[5:6].astype(float))
    query = "SELECT n.id::int, n.distance FROM train t, cknn_neighbors('model', t) n WHERE t.id = 5"
    scanned = db.rows(query)
    assert [row.id for row in scanned] == rows[0].tolist()
    assert [row.distance for row in scanned] == pytest.approx(distances[0], rel=1e-12)

    for kernel in filter(db.use_kernel, KERNELS):
        assert db.vectors(VECTORS).tobytes() == vectors.tobytes(), kernel
    db.call("cknn_materialize", "model")
    db.set("enable_seqscan", "off")
    assert db.rows(query) == scanned and db.stats().route == "index"

    db.call("cknn_materialize", "model", public=True)
    column = db.value("SELECT attname FROM pg_attribute"
                      " WHERE attrelid = 'train'::regclass AND attgenerated = 's'")
    stored = db.vectors(f"SELECT {column}::real[] FROM train ORDER BY id")
    assert stored.tobytes() == vectors.tobytes()


@pytest.mark.slow
def test_a_temporary_table_spells_the_network_out(db, rng):
    create_checkerboard(db, rng, 60)
    db.run("ALTER TABLE train RENAME TO kept; CREATE TEMP TABLE train AS TABLE kept")
    create_network(db, id="id")
    vectors = db.vectors(VECTORS)
    db.call("cknn_materialize", "model", public=True)
    column, expression = db.row("""SELECT attname, pg_get_expr(adbin, adrelid)
                                   FROM pg_attrdef JOIN pg_attribute
                                       ON (attrelid, attnum) = (adrelid, adnum)
                                   WHERE adrelid = 'train'::regclass""")
    assert "cknn_network(" in expression
    assert (db.vectors(f"SELECT {column}::real[] FROM train ORDER BY id") == vectors).all()


@pytest.mark.slow
def test_the_model_does_not_depend_on_the_workers(db, rng):
    create_checkerboard(db, rng, 300)
    db.set("max_parallel_workers_per_gather", 0)
    alone = train(db, features="*", method="network"), db.fit()
    db.use_workers(3)
    assert (train(db, features="*", method="network", replace=True), db.fit()) == alone


def test_a_new_class_counts_at_once(db, rng):
    create_checkerboard(db, rng, 100)
    db.run("ALTER TABLE train ALTER y TYPE text")
    create_network(db, k=5, weights="exp")
    db.run("INSERT INTO train SELECT -i, 3, 0.5, 0, 'p', 'new' FROM generate_series(1, 5) i")
    assert db.value("SELECT cknn_predict_label('model', t) FROM train t WHERE id = -1") == "new"


@pytest.mark.slow
def test_options_given_back_change_nothing(db, rng):
    create_checkerboard(db, rng, 100)
    create_network(db, dims=3, seed=7, k=30, weights="exp")
    before = db.fit()
    db.call("cknn_alter_model", "model", Jsonb(db.value("SELECT options FROM cknn_models")))
    assert db.fit() == before


@pytest.mark.parametrize("options", [{"scope_by": "part"}, {"match": "part = query.part"}], ids=str)
@pytest.mark.slow
def test_labels_may_mean_other_things_in_other_parts(db, rng, options):
    create_checkerboard(db, rng, 1000)
    db.run("ALTER TABLE train ADD part bool; UPDATE train SET part = id < 500, y = y <> (id < 500)")
    report = train(db, features="amount, level, noise", method="network", **options)
    assert float(report["score"]) > 0.9


@pytest.mark.slow
def test_a_match_that_admits_few_rows_is_learned_from(db):
    db.run("""SELECT setseed(0);
              CREATE TABLE train AS
              SELECT i AS id, i % 6000 AS shop, a, ARRAY[random(), random(), random()] AS noise,
                     sin(12 * a) AS y
              FROM (SELECT i, random() AS a FROM generate_series(1, 36000) i) _""")
    options = {"id": "id", "match": "shop = query.shop", "method": "network"}
    assert float(train(db, "regression", "a, noise", **options)["score"]) > 0.7


def test_a_far_offset_hides_no_column(db):
    db.run("""CREATE TABLE train AS
              SELECT i AS id, 1767225600 + 30 * sin(i) AS a, cos(7 * i) AS b,
                     sin(i) + cos(7 * i) AS y
              FROM generate_series(1, 150) i""")
    db.create_model(task="regression", features="a, b", id="id", method="network")
    assert not [notice for notice in db.notices if "type real" in notice]
    assert min(share for _, share in db.call("cknn_importance", "model")) > 0.2


@pytest.mark.parametrize("value", ["1e308", "-1e308", "1e-320"])
def test_extreme_values_give_finite_vectors(db, value):
    db.run("""CREATE TABLE train AS SELECT i AS id, sin(i) * 1e-9 AS a, i AS b, sin(i) AS y
              FROM generate_series(1, 40) i""")
    db.create_model(task="regression", features="a, b", id="id", method="network")
    vector = db.value(f"SELECT cknn_transform('model', ARRAY[{value}, {value}]::float8[])::real[]")
    assert len(vector) == 16 and np.isfinite(vector).all()


@pytest.mark.parametrize("options, message", [
    ({"metric": "cosine"}, "network"), ({"candidates": 20}, "candidates"), ({"dims": 129}, "128"),
], ids=str)
def test_options_that_a_network_cannot_serve(db, rng, options, message):
    create_checkerboard(db, rng, 30)
    with pytest.raises(psycopg.DataError, match=message):
        create_network(db, **options)
    with pytest.raises(psycopg.DataError, match=message):
        train(db, features="*", method="network", **options)


@pytest.mark.parametrize("terms", [
    "{}", "{0,0,1}", "{2,0,1,0}", "{-1,0,1,0}", "{0,0,1,1}", "{0,0,1,2,0,1}", "{0,0,1,1e300}",
    "{0,0,1,0,0,0,1,0}", "{NaN,0,1,0}", "{0,0,1,NULL}",
])
def test_terms_that_do_not_fit_are_refused(db, terms):
    """One feature, 4, is squashed to 2.4.  Then come 2x + 1, 3x - 2, and half of that."""
    call = """SELECT cknn_network(4, %s::float8[], '{0}', 'matrix(1,1,[0])', 'matrix(2,1,[2,1])',
                                  'matrix(2,1,[3,-2])', 'matrix(1,1,[0.5])')"""
    assert db.value(call, "{0,0,1,0}") == pytest.approx([7.7])
    with pytest.raises(psycopg.DataError):
        db.value(call, terms)
