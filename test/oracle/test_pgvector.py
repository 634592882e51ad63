"""cknn beside pgvector, where that is installed."""

import numpy as np
import pytest
from psycopg.rows import tuple_row

# For each extension, a table and its indexes, then queries that use nothing of the other's.
TABLES = {
    "vector": """
        CREATE TABLE theirs AS
            SELECT id, ARRAY[id, id % 7, 1]::vector(3) AS x FROM generate_series(1, 30) id;
        CREATE INDEX ON theirs USING hnsw (x vector_l2_ops);
        CREATE INDEX ON theirs USING ivfflat (x vector_cosine_ops) WITH (lists = 1);
        CREATE INDEX ON theirs (x)""",
    "cknn": """
        CREATE TABLE ours AS
            SELECT id, ARRAY[id, id % 5, 2]::cvector(3) AS x FROM generate_series(1, 30) id;
        CREATE INDEX ON ours USING cknn (x);
        CREATE INDEX ON ours USING cknn (x cvector_cosine_ops);
        CREATE INDEX ON ours (x);
        SELECT cknn_create_model('model', 'regression', 'ours', 'x', 'id', id => 'id')""",
}
INDEXED = [
    "SELECT id FROM {} ORDER BY x <-> '[9.1,2.3,1]' LIMIT 3",
    "SELECT id FROM {} ORDER BY x <=> '[9.1,2.3,1]' LIMIT 3",
    "SELECT id FROM {} WHERE x < '[3,0,0]' ORDER BY x",
]
OPERATORS = [
    "SELECT x <+> '[1,2,3]', x + '[1,2,3]', '[1,2,3]' - x, x = x, x::real[] FROM {} ORDER BY id",
    "SELECT avg(x), sum(x), avg(id), count(DISTINCT x), ARRAY[1] = ARRAY[1] FROM {}",
]
FUNCTIONS = {
    "vector": """
        SELECT vector_norm('[3,4]'), vector_dims(x), l2_normalize(x), l2_distance(x, '[1,2,3]'),
               cosine_distance(x, x), x <#> x, x::halfvec <-> '[1,2,3]'
        FROM theirs ORDER BY id""",
    "cknn": """
        SELECT cknn_norm('[3,4]'), cknn_dims(x), cknn_normalize(x), cknn_predict_value('model', x)
        FROM ours ORDER BY id""",
}
ORDERS = pytest.mark.parametrize("order", [("vector", "cknn"), ("cknn", "vector")], ids="-".join)


@pytest.fixture(autouse=True)
def pgvector(db):
    if not db.rows("SELECT name FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("pgvector is not installed")
    db.run("CREATE EXTENSION vector")


def install(db, *extensions):
    for extension in extensions:
        db.run(f"CREATE EXTENSION {extension}")
    for extension in extensions:
        db.run(TABLES[extension])
    db.set("enable_seqscan", "off")
    return db


def answers(db, extension):
    table = {"vector": "theirs", "cknn": "ours"}[extension]
    for query in INDEXED:
        assert "Index Scan" in "".join(db.column("EXPLAIN " + query.format(table)))
    queries = [*INDEXED, *OPERATORS, FUNCTIONS[extension]]
    cursor = db.connection.cursor(row_factory=tuple_row)
    return [cursor.execute(query.format(table)).fetchall() for query in queries]


@ORDERS
@pytest.mark.parametrize("kept, dropped", [("vector", "cknn"), ("cknn", "vector")])
def test_neither_disturbs_the_other(empty_database, order, kept, dropped):
    alone = answers(install(empty_database(), kept), kept)
    db = install(empty_database(), *order)

    assert answers(db, kept) == alone
    db.run(f"DROP EXTENSION {dropped} CASCADE")
    assert answers(db, kept) == alone
    db.run(f"CREATE EXTENSION {dropped}")
    assert answers(db, kept) == alone


@ORDERS
def test_neither_depends_on_the_other(empty_database, order):
    db = empty_database()
    for extension in order:
        db.run(f"CREATE EXTENSION {extension}")
    for extension in order:
        db.run(f"DROP EXTENSION {extension} RESTRICT")


def test_only_aggregates_have_a_name_in_both(db):
    assert db.column("""
        SELECT proname FROM pg_proc p
        JOIN pg_depend ON classid = p.tableoid AND objid = p.oid AND deptype = 'e'
        GROUP BY proname HAVING count(DISTINCT refobjid) > 1 ORDER BY 1""") == ["avg", "sum"]


@pytest.mark.parametrize("column_type", ["vector", "halfvec", "sparsevec"])
@pytest.mark.parametrize("options", [{}, {"dims": 3}], ids=["plain", "projected"])
def test_same_answers_as_cvector(db, rng, column_type, options):
    db.create_points("train", rng.integers(-64, 64, (200, 6)) / 8, rng.integers(3, size=200))
    theirs = f"x::real[]::vector::{column_type}(6)"
    db.run(f"CREATE TABLE converted AS SELECT id, {theirs}, y FROM train")
    db.create_model(**options)
    db.create_model("other", source="converted", id="id", **options)
    expected = db.call("cknn_neighbors_batch", "model", "train")

    assert db.call("cknn_neighbors_batch", "model", "converted") == expected
    assert db.call("cknn_neighbors_batch", "other", "train") == expected
    db.call("cknn_materialize", "other")
    assert db.rows("""
        SELECT c.id::text AS query_id, n.* FROM converted c, cknn_neighbors('other', x) n
        ORDER BY c.id, rank""") == expected


def test_same_wire_format(db):
    assert db.value("SELECT vector_send('[1,-2.5,3e9]') = cknn_vector_send('[1,-2.5,3e9]')")


def test_a_sparsevec_may_be_longer_than_pgvectors_dense_types(db):
    dense = db.value("SELECT cknn_vector('{7:0.1,23608:-2}/23608'::sparsevec)::float8[]")
    assert {i: x for i, x in enumerate(dense, 1) if x} == {7: float(np.float32(0.1)), 23608: -2}
