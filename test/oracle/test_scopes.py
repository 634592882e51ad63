"""With scope_by, the neighbors are the nearest rows of the query's own scope."""

import uuid

import numpy as np
import pytest

import reference
from database import by_query

K = 3
COLUMNS = "id int PRIMARY KEY, x cvector, y int, tenant {}"
PER_ROW = """SELECT q.id::text AS query_id, rank, n.id, distance
             FROM queries q, cknn_neighbors('model', x, scope => {}) n
             WHERE {} ORDER BY q.id, rank"""


def load(db, name, vectors, scopes, scope_type="int"):
    rows = [(i, x, i, scope) for i, (x, scope) in enumerate(zip(vectors.tolist(), scopes))]
    db.create_table(name, COLUMNS.format(scope_type), rows)


def nearest_in_scope(vectors, scopes, queries, query_scopes, leave_out=False):
    found = []
    for query_id, (query, scope) in enumerate(zip(queries, query_scopes)):
        ids = [i for i, other in enumerate(scopes)
               if other == scope and scope is not None and not (leave_out and i == query_id)]
        found += [(str(query_id), rank, str(ids[int(index)]), distance)
                  for _, rank, index, distance in reference.neighbors(vectors[ids], [query], K)]
    return found


def assert_every_route_finds(db, expected, scope="tenant"):
    first = expected[0][0]
    for workers, work_mem in [(2, "256MB"), (0, "256MB"), (0, "64kB")]:
        db.use_workers(workers)
        db.set("cknn.work_mem", work_mem)
        assert db.neighbors() == expected
        assert db.rows(PER_ROW.format(scope, f"q.id = {first}")) == [
            row for row in expected if row[0] == first]
        if workers == 0:
            assert db.rows(PER_ROW.format(scope, "tenant IS NOT NULL")) == expected


def test_many_scopes_of_every_size(db, rng):
    def draw(count):
        return [None if s == 2 else s for s in (rng.zipf(1.3, count) % 400).tolist()]

    vectors, queries = rng.normal(size=(900, 5)), rng.normal(size=(200, 5))
    scopes, query_scopes = draw(900), draw(200)
    assert len(set(scopes)) > 100 and None in query_scopes and set(query_scopes) - set(scopes)
    load(db, "train", vectors, scopes)
    load(db, "queries", queries, query_scopes)
    db.create_model(k=K, scope_by="tenant")

    assert_every_route_finds(db, nearest_in_scope(vectors, scopes, queries, query_scopes))
    assert db.neighbors(queries=None) == nearest_in_scope(vectors, scopes, vectors, scopes, True)
    predictions = by_query(db.call("cknn_classify_batch", "model", "queries"))
    assert [row.n_neighbors for row in predictions] == [
        0 if scope is None else min(K, scopes.count(scope)) for scope in query_scopes]


def test_small_tenant_is_not_crowded_out(db):
    vectors = np.append(np.linspace(0, 1, 1000), [500, 600, 700])[:, None]
    load(db, "train", vectors, "A" * 1000 + "BBB", "text")
    load(db, "queries", np.zeros((40, 1)), "B" * 40, "text")
    db.create_model(k=K, scope_by="tenant")

    assert_every_route_finds(db, [(str(query), rank, str(999 + rank), 400 + 100 * rank)
                                  for query in range(40) for rank in (1, 2, 3)])


# Each inner list spells one scope.
@pytest.mark.parametrize("scope_type, query_type, spellings", [
    ("uuid", "uuid", [[str(uuid.UUID(int=7**i))] for i in (40, 1, 44)]),
    ("uuid", "text", [[str(uuid.UUID(int=7**i)), uuid.UUID(int=7**i).hex] for i in (40, 44)]),
    ("int", "text", [["10", "010"], ["9"], ["-1"]]),
    ("bigint", "smallint", [["10"], ["9"], ["-1"]]),
    ("numeric", "numeric", [["1", "1.00"], ["0.5", "0.50"]]),
    ("plan", "plan", [["trial"], ["paid"], ["closed"]]),
    ("plan", "text", [["trial"], ["paid"], ["closed"]]),
    ("positive", "int", [["10"], ["9"]]),
    ("char(4)", "varchar", [["ab", "ab "], ["abc"], [""]]),
    ("date", "date", [["2020-01-02"], ["2020-02-01"]]),
    ("boolean", "boolean", [["t"], ["f"]]),
    ('text COLLATE "und-x-icu"', 'text COLLATE "C"', [["a"], ["B"], ["Ä"], ["A"], ["NULL"]]),
    ("text COLLATE any_case", "text", [["acme", "ACME"], ["Bolt", "bolt"], ["c"]]),
], ids=lambda value: value if isinstance(value, str) else "")
def test_scopes_compare_as_their_column_does(db, rng, scope_type, query_type, spellings):
    db.run("CREATE TYPE plan AS ENUM ('trial', 'paid', 'closed')")
    db.run("CREATE DOMAIN positive AS int CHECK (VALUE > 0)")
    if "COLLATE" in scope_type:
        if not db.rows("SELECT FROM pg_collation WHERE collname = 'und-x-icu'"):
            pytest.skip("the server lacks ICU")
        db.run("""CREATE COLLATION any_case
                  (provider = icu, locale = 'und-u-ks-level2', deterministic = false)""")
    vectors, queries = rng.normal(size=(60, 2)), rng.normal(size=(20, 2))
    scopes, query_scopes = (rng.integers(len(spellings), size=n).tolist() for n in (60, 20))
    load(db, "train", vectors, [str(rng.choice(spellings[s])) for s in scopes], scope_type)
    load(db, "queries", queries, [str(rng.choice(spellings[s])) for s in query_scopes], query_type)
    db.create_model(k=K, scope_by="tenant")

    assert_every_route_finds(db, nearest_in_scope(vectors, scopes, queries, query_scopes))


@pytest.fixture
def tenants(db):
    """200 tenants of 25 rows.  A row's label is its tenant."""
    db.run("""CREATE TABLE train AS
                  SELECT i AS id, i AS x, i % 200 AS y, i % 200 AS tenant
                  FROM generate_series(1, 5000) i;
              ALTER TABLE train ADD PRIMARY KEY (id);
              CREATE INDEX ON train (tenant);
              ANALYZE train;
              CREATE TABLE queries AS SELECT * FROM train WHERE tenant IN (7, 8)""")
    db.create_model(k=K, scope_by="tenant")


@pytest.mark.parametrize("statement, most_rows", [
    ("SELECT cknn_predict_label('model', 0, scope => 7) = '7'", 25),
    ("SELECT cknn_predict_label('model', 0, scope => '7') = '7'", 25),
    ("SELECT every(cknn_predict_label('model', x, scope => tenant)::int = y) FROM queries", 100),
    ("""SELECT every(label::int = query_id::int % 200)
        FROM cknn_classify_batch('model', 'queries')""", 50),
], ids=["single", "literal", "per row", "batch"])
def test_a_few_tenants_are_read_through_the_index(db, tenants, statement, most_rows):
    rows_read = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
                   WHERE relid = 'train'::regclass"""
    with db.connection.transaction():
        before = db.value(rows_read)
        assert db.value(statement)
        assert 0 < db.value(rows_read) - before <= most_rows


def test_batch_compares_only_within_scopes(db, tenants):
    db.use_kernel("portable")

    db.call("cknn_classify_batch", "model", "train")

    assert db.stats().exact_distances == 200 * 25 * 25


@pytest.mark.parametrize("options", [{}, {"dims": 2, "candidates": 5}], ids=["plain", "candidates"])
def test_scope_cannot_reach_past_row_security(db, tenants, options):
    role = f"tenant_{uuid.uuid4().hex}"
    db.alter_model(**options)
    with db.connection.transaction(force_rollback=True):
        db.run(f"""CREATE ROLE {role};
                   GRANT USAGE ON SCHEMA scratch TO {role};
                   GRANT SELECT ON train, model, queries TO {role};
                   ALTER TABLE train ENABLE ROW LEVEL SECURITY;
                   CREATE POLICY own ON train USING (tenant = current_setting('app.tenant')::int);
                   SET LOCAL ROLE {role}""")
        for tenant, workers in [(7, 0), (8, 0), (7, 2)]:
            db.set("app.tenant", tenant)
            db.use_workers(workers)
            expected = {(7, None), (8, None), (tenant, str(tenant))} - {(tenant, None)}
            assert expected == set(db.rows("""
                SELECT query_id::int % 200 AS tenant, label
                FROM cknn_classify_batch('model', 'queries')"""))
            assert expected == set(db.rows("""
                SELECT tenant, cknn_predict_label('model', x, scope => tenant)
                FROM queries WHERE id < 500"""))
