"""groups agrees with scikit-learn's LeaveOneGroupOut, and row_weights with NumPy."""

import numpy as np
import psycopg
import pytest
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from database import KERNELS, by_query

NROWS = 500
K = 5


class Data:
    """A group's rows lie together, so leaving it out changes their neighbors."""

    def __init__(self, db, rng):
        self.groups = rng.integers(25, size=NROWS)
        self.x = (rng.normal(size=(25, 6))[self.groups] + rng.normal(size=(NROWS, 6)) / 2).astype(
            np.float32
        )
        self.y = rng.integers(3, size=NROWS)
        self.w = rng.integers(5, size=NROWS) / 4
        db.create_table(
            "train", "id int PRIMARY KEY, x cvector(6), y int, g text, w numeric",
            zip(range(NROWS), self.x.tolist(), self.y.tolist(),
                [f"group {g}" if g > 0 else None for g in self.groups], self.w.tolist()),
        )
        self.groups = np.where(self.groups > 0, self.groups, -1 - np.arange(NROWS))


@pytest.fixture
def data(db, rng):
    return Data(db, rng)


def test_leave_one_group_out(db, data):
    expected = cross_val_predict(
        KNeighborsClassifier(K, weights="distance"), data.x.astype(np.float64), data.y,
        groups=data.groups, cv=LeaveOneGroupOut(),
    )
    db.create_model(k=K, weights="distance")
    db.alter_model(groups="g")

    def check(route, condition="true"):
        found = by_query(db.call("cknn_classify_batch", "model", query_filter=condition))
        assert db.stats().route == route
        assert found and all(int(row.label) == expected[int(row.query_id)] for row in found)

    for _ in filter(db.use_kernel, KERNELS):
        check("scan")
    for condition in ("g IS NULL", "g IS NOT NULL"):
        check("scan", f"id = (SELECT min(id) FROM train WHERE {condition})")
    db.use_workers(2)
    check("scan")
    assert db.stats().workers == 2

    db.run("CREATE INDEX ON train USING cknn (x)")
    db.set("enable_seqscan", "off")
    check("index", "id IN (SELECT id FROM train ORDER BY g IS NULL DESC, id OFFSET 8 LIMIT 16)")


def test_groups_apply_only_to_leave_one_out(db, data):
    db.create_model(k=K)
    expected = db.neighbors(queries="train")
    db.alter_model(groups="g")
    assert db.neighbors(queries="train") == expected
    assert db.call("cknn_neighbors", "model", str(data.x[7].tolist()))[0].id == "7"


def test_groups_with_match(db, data):
    db.create_model(k=K)
    db.alter_model(groups="g", match="y <= query.y")
    distances = np.linalg.norm(data.x[:, None].astype(np.float64) - data.x, axis=2)
    distances[(data.groups[:, None] == data.groups) | (data.y[:, None] < data.y)] = np.inf
    found = [int(id) for _, _, id, _ in db.neighbors(queries=None)]
    assert found == distances.argsort()[:, :K].ravel().tolist()


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_row_weights_multiply_votes(db, data, rng, weights):
    queries = rng.normal(size=(30, 6)).astype(np.float32)
    db.create_points("queries", queries)
    db.run("UPDATE train SET w = NULL WHERE id < 50")
    for task in ("classification", "regression"):
        db.create_model(task, task, k=K, weights=weights)
        db.alter_model(task, row_weights="w")

    distances = np.linalg.norm(queries[:, None].astype(np.float64) - data.x, axis=2)
    distances[:, :50] = np.inf
    ids = distances.argsort()[:, :K]
    votes = data.w[ids] / (np.take_along_axis(distances, ids, 1) if weights == "distance" else 1)
    shares = votes / votes.sum(1, keepdims=True)
    means = (shares * data.y[ids]).sum(1)
    deviations = np.sqrt((shares * (data.y[ids] - means[:, None]) ** 2).sum(1))

    found = by_query(db.call("cknn_neighbors_batch", "regression", "queries"))
    assert [int(row.id) for row in found] == ids.ravel().tolist()
    assert [row.weight for row in found] == pytest.approx(shares.ravel())
    values = by_query(db.call("cknn_regress_batch", "regression", "queries"))
    assert [row.value for row in values] == pytest.approx(means)
    assert [row.neighbor_stddev for row in values] == pytest.approx(deviations)
    classes = db.call("cknn_classify_batch", "classification", "queries", top=3)
    probabilities = np.zeros((len(queries), 3))
    for row in classes:
        probabilities[int(row.query_id), int(row.label)] = row.probability
    assert probabilities == pytest.approx(
        np.stack([(shares * (data.y[ids] == label)).sum(1) for label in range(3)], 1)
    )

    for route, search in routes(db, "regression"):
        rows = search()
        assert rows == found[:len(rows)] and db.stats().route == route


def routes(db, model):
    """Yields each route's name and a search by it, of the first few queries."""
    def calls(count):
        return lambda: db.rows(f"""SELECT q.id::text AS query_id, n.*
                                   FROM (SELECT * FROM queries ORDER BY id LIMIT {count}) q,
                                        cknn_neighbors('{model}', x) n""")

    yield "scan", calls(1)
    yield "cache", calls(9)
    db.use_workers(2)
    yield "scan", lambda: by_query(db.call("cknn_neighbors_batch", model, "queries"))
    db.run("CREATE INDEX ON train USING cknn (x)")
    db.set("enable_seqscan", "off")
    yield "index", calls(1)


@pytest.mark.parametrize("weight", ["-1", "NaN", "Infinity", "1e31", "1e400"])
def test_only_a_neighbors_bad_weight_is_an_error(db, data, weight):
    db.create_points("queries", data.x[[7] * 9])
    db.create_model(k=K)
    db.alter_model(row_weights="w")
    farthest = np.linalg.norm(data.x - data.x[7], axis=1).argmax()
    db.run(f"UPDATE train SET w = CASE id WHEN {farthest} THEN '{weight}'::numeric ELSE 1 END")
    for _, search in routes(db, "model"):
        assert search()
        with pytest.raises(psycopg.DataError, match='row with id 7, column "w": row_weights'):
            with db.connection.transaction():
                db.run(f"UPDATE train SET w = '{weight}' WHERE id = 7")
                search()


def test_neighbors_without_weight_leave_no_votes(db, data):
    db.create_model(k=K)
    db.alter_model(row_weights="w")
    db.run("UPDATE train SET w = 0")
    assert db.call("cknn_classify", "model", "[0,0,0,0,0,0]") == [(None, None, 0, None)]


@pytest.mark.parametrize("nrows", [20, NROWS])
def test_candidates_keep_their_weights(db, data, nrows):
    db.run(f"DELETE FROM train WHERE id >= {nrows}; UPDATE train SET w = w + 1; ANALYZE train")
    db.create_model(k=K, dims=3, candidates=nrows)
    db.alter_model(row_weights="w")
    ids = np.linalg.norm(data.x[:nrows].astype(np.float64), axis=1).argsort()[:K]
    found = db.call("cknn_neighbors", "model", "[0,0,0,0,0,0]")
    votes = data.w[ids] + 1
    assert [row.weight for row in found] == pytest.approx(votes / votes.sum())
