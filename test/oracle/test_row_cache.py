"""Per-row calls load the training rows once in a statement, and never reuse them wrongly."""

import uuid

import numpy as np
import pytest

import reference
from database import KERNELS
from trained import create

NROWS = 1500


@pytest.fixture
def points(db, rng):
    queries, vectors = np.split(rng.normal(size=(40 + NROWS, 24)).astype(np.float32), [40])
    db.create_points("train", vectors, np.arange(NROWS))
    db.create_points("queries", queries)
    db.create_model(k=1)
    db.use_workers(0)
    return [int(id) for _, _, id, _ in reference.neighbors(vectors, queries, 1)]


@pytest.mark.parametrize("statement", [
    "SELECT id, label::int FROM queries, cknn_classify('model', x)",
    "SELECT id, cknn_predict_label('model', x)::int FROM queries",
    "SELECT id, (SELECT label::int FROM cknn_classify('model', x)) FROM queries",
    "UPDATE queries SET y = cknn_predict_label('model', x)::int RETURNING id, y",
    """SELECT id, least(cknn_predict_label('model', x), cknn_predict_label('model', x, 1))::int
       FROM queries""",
])
def test_one_scan_and_one_load(db, kernel, points, statement):
    with db.connection.transaction():
        before = db.table_scans()
        assert sorted(db.rows(statement)) == list(enumerate(points))
        assert db.table_scans() - before == 2
    assert db.stats().route == "cache"


@pytest.mark.parametrize("statement", [
    "WITH u AS (UPDATE queries SET y = cknn_predict_label('model', x)::int) SELECT 1",
    """WITH d AS (DELETE FROM queries RETURNING id + 100 AS id, x),
            i AS (INSERT INTO queries SELECT id, x, cknn_predict_label('model', x)::int FROM d)
       SELECT 1""",
    """MERGE INTO queries q USING queries s ON q.id = s.id
       WHEN MATCHED THEN UPDATE SET y = cknn_predict_label('model', s.x)::int""",
    "UPDATE queries SET y = v.y FROM (VALUES {}) v (id, y) WHERE v.id = queries.id",
])
def test_statement_that_returns_no_predictions(db, points, statement):
    values = ", ".join(f"({id}, cknn_predict_label('model', '{x}')::int)"
                       for id, x in db.rows("SELECT id, x::text FROM queries"))
    with db.connection.transaction():
        before = db.table_scans()
        db.run(statement.format(values))
        assert db.table_scans() - before == 2
    assert db.column("SELECT y FROM queries ORDER BY id") == points


def test_cursor_keeps_its_rows_between_fetches(db, points):
    with db.connection.transaction():
        before = db.table_scans()
        db.run("DECLARE c CURSOR FOR SELECT cknn_predict_label('model', x)::int FROM queries")
        assert [db.value("FETCH c") for _ in points] == points
        assert db.table_scans() - before == 2


def test_past_the_budget_there_is_one_notice(db, points):
    db.set("cknn.work_mem", "64kB")
    db.notices.clear()

    assert db.column("SELECT cknn_predict_label('model', x)::int FROM queries") == points
    assert db.stats().route == "scan"
    assert db.notices == ['model "model" does not fit in cknn.work_mem, so every call scans it']


LONG_RUN = """SELECT q.id::text AS query_id, rank, n.id, distance
              FROM queries q, cknn_neighbors('model', x {}) n ORDER BY q.id, rank"""


@pytest.mark.parametrize("ndims", [3, 40])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_long_run_clusters_the_rows_and_keeps_every_bit(db, rng, metric, ndims):
    """Clustering comes at the 512th search.  Rounding gives ties, and some rows are zero."""
    centers = rng.normal(0, 9, (12, ndims))
    points = np.round(rng.normal(centers[rng.integers(12, size=800 + NROWS)]))
    points[::97] = 0
    queries, vectors = np.split(points, [800])
    db.create_points("train", vectors, np.arange(NROWS))
    db.create_points("queries", queries)
    db.create_model(k=4, metric=metric)
    db.use_workers(0)
    expected = reference.neighbors(vectors, queries, 4, getattr(reference, metric))
    assert db.neighbors() == expected

    for kernel in filter(db.use_kernel, KERNELS):
        assert db.rows(LONG_RUN.format("")) == expected, kernel
        stats = db.stats()
        assert stats.route == "cache"
        if kernel == "blas":  # Only clusters spare this kernel any distances.
            assert stats.exact_distances < NROWS


def test_long_run_with_scopes_and_candidates(db, rng):
    """Each scope has enough rows and calls to be clustered."""
    for name in ("train", "queries"):
        db.create_table(name, "id int PRIMARY KEY, x cvector, y int", [
            (i, x, i % 2) for i, x in enumerate(rng.normal(size=(1200, 6)).tolist())])
    db.create_model(k=2, dims=3, candidates=4, metric="correlation", scope_by="y")
    db.use_workers(0)

    assert db.rows(LONG_RUN.format(", scope => y")) == db.neighbors() != []


def test_calls_over_many_scopes_read_the_table_once(db):
    create(db, "i % 400 AS tenant, sin(i) AS x, i AS y", 4000)
    db.create_model(task="regression", k=2, scope_by="tenant")
    db.run("CREATE TABLE queries AS SELECT id, id AS tenant, 0 x FROM generate_series(0, 420) id")
    expected = db.column("SELECT value FROM cknn_regress_batch('model', 'queries')")
    with db.connection.transaction():
        before = db.table_scans()
        found = db.column("""SELECT cknn_predict_value('model', x, scope => tenant)
                             FROM queries ORDER BY id""")
        assert found == expected and db.table_scans() - before < 30


def test_trigger_sees_the_rows_that_its_statement_inserted(db):
    db.run("CREATE TABLE train (id int PRIMARY KEY, x int, y int)")
    db.run("INSERT INTO train VALUES (0, 0, 0)")
    db.create_model(task="regression", k=1)
    db.run("""CREATE FUNCTION count_up() RETURNS trigger LANGUAGE plpgsql AS
              'BEGIN NEW.y = cknn_predict_value(''model'', NEW.x) + 1; RETURN NEW; END'""")
    db.run("CREATE TRIGGER t BEFORE INSERT ON train FOR EACH ROW EXECUTE FUNCTION count_up()")

    inserted = db.column("INSERT INTO train SELECT i, i FROM generate_series(1, 6) i RETURNING y")
    assert inserted == [1, 2, 3, 4, 5, 6]


@pytest.fixture
def tenants(db):
    """A role sees the row labelled with app.tenant, or failing that, with its own name."""
    roles = [f"tenant_{uuid.uuid4().hex}" for _ in range(2)]
    db.create_table("train", "id int PRIMARY KEY, x int, y text",
                    [(i, i, name) for i, name in enumerate(["a", "b", *roles])])
    db.create_model()
    with db.connection.transaction(force_rollback=True):
        db.run(f"""
            CREATE ROLE {roles[0]}; CREATE ROLE {roles[1]};
            GRANT USAGE ON SCHEMA scratch TO PUBLIC; GRANT SELECT ON train, model TO PUBLIC;
            ALTER TABLE train ENABLE ROW LEVEL SECURITY;
            CREATE POLICY own ON train
                USING (y = coalesce(current_setting('app.tenant', true), current_user));
            CREATE FUNCTION wrapped(x int) RETURNS text STABLE LANGUAGE plpgsql
                AS 'BEGIN RETURN cknn_predict_label(''model'', x); END';
            SET LOCAL ROLE {roles[0]}""")
        yield roles


@pytest.mark.parametrize("call", ["cknn_predict_label('model', i)", "wrapped(i)"])
class TestRowSecurity:
    def test_setting_changes_between_statements(self, db, tenants, call):
        for tenant in "aba":
            db.set("app.tenant", tenant)
            assert db.column(f"SELECT {call} FROM generate_series(1, 4) i") == [tenant] * 4

    def test_setting_changes_within_a_statement(self, db, tenants, call):
        rows = db.rows(f"""SELECT set_config('app.tenant', tenant, true), {call}
                           FROM unnest('{{a,a,a,b,b,b,a}}'::text[]) tenant,
                                LATERAL length(tenant) i""")
        assert rows == [(tenant, tenant) for tenant in "aaabbba"]

    def test_role_changes_between_fetches(self, db, tenants, call):
        db.run(f"DECLARE c CURSOR FOR SELECT {call} FROM generate_series(1, 8) i")
        for role in tenants:
            db.run(f"SET LOCAL ROLE {role}")
            assert db.column("FETCH 4 c") == [role] * 4
