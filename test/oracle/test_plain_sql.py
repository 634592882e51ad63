"""Predictions against a k-NN in plain SQL, on a small grid where most distances tie.

The types of ids and labels are chosen so that their order is not that of their text.
"""

import pytest

# Each type, and an expression that maps the integers n one-to-one into it
IDS = {
    "int": "n - 20",
    "bigint": "(n - 20) * 10000000000",
    "numeric": "(n - 20) / 8.0",
    "uuid": "md5(n::text)::uuid",
    "date": "date '0001-01-20' - n",
    'text COLLATE "C"': "chr(65 + n % 2 * 32 + n % 26) || n",
    'text COLLATE "und-x-icu"': "chr(65 + n % 2 * 32 + n % 26) || n",
}

# Each type, and four values of it
LABELS = {
    "int": "{-1,9,10,100}",
    "float8": "{-0.5,9,1e100,NaN}",
    "boolean": "{t,f,t,f}",
    "size": "{small,medium,large,huge}",
    "uuid": "{" + ",".join(digit * 32 for digit in "f0a5") + "}",
    "char(3)": "{a,ab,abc,B}",
    "bytea": "{a,b,ab,é}",
    "jsonb": '{9,10,"[1]",true}',
    'text COLLATE "C"': '{"NULL","",Zoë,"a,b"}',
    'text COLLATE "und-x-icu"': "{a,B,é,Z}",
}

RANKED = """
    WITH pairs AS (
        SELECT q.id AS query_id, t.id, t.y,
               (SELECT sqrt(sum((a - b) ^ 2)) FROM unnest(t.x, q.x) element(a, b)) AS distance
        FROM {queries} q, train t
        WHERE t.x IS NOT NULL AND t.y IS NOT NULL AND q.x IS NOT NULL AND {other_row}
    ), numbered AS (
        SELECT *, row_number() OVER (PARTITION BY query_id ORDER BY distance, id) AS rank
        FROM pairs
    ), ranked AS (
        SELECT *, count(*) OVER query AS n, min(distance) OVER query AS nearest
        FROM numbered WHERE rank <= {k}
        WINDOW query AS (PARTITION BY query_id)
    ), asked AS (
        SELECT id FROM {queries} WHERE {is_query}
    )"""

NEIGHBORS = """
    SELECT query_id::text, rank, id::text AS id, y::text, distance, 1 / n::float8 AS weight
    FROM ranked WHERE query_id IN (TABLE asked) ORDER BY ranked.query_id, rank"""

CLASSIFY = """
    SELECT asked.id::text, y::text, probability, coalesce(n, 0) AS n, nearest
    FROM asked LEFT JOIN LATERAL (
        SELECT y, count(*) / n::float8 AS probability, n, nearest
        FROM ranked WHERE query_id = asked.id
        GROUP BY y, n, nearest ORDER BY count(*) DESC, y LIMIT 2
    ) votes ON true
    ORDER BY asked.id, probability DESC, votes.y"""

REGRESS = """
    SELECT asked.id::text, avg(y::float8), stddev_pop(y::float8), count(y), min(distance)
    FROM asked LEFT JOIN ranked ON query_id = asked.id
    GROUP BY asked.id ORDER BY asked.id"""


@pytest.fixture(scope="module", autouse=True)
def size_type(module_db):
    module_db.run("CREATE TYPE size AS ENUM ('small', 'medium', 'large', 'huge')")


def create_grid(db, rng, name, nrows, id_type="int", label_type="int"):
    """Rows are stored out of order, and a tenth of the vectors and labels are NULL."""
    uses_icu = "icu" in id_type + label_type
    if uses_icu and not db.rows("SELECT 1 AS found FROM pg_collation WHERE collname = 'und-x-icu'"):
        pytest.skip("the server was built without ICU")

    def sometimes(value):
        return value if rng.random() > 0.1 else None

    db.create_table(f"{name}_numbers", "n int, x float8[], label int", [
        (n, sometimes(rng.integers(3, size=3).tolist()), sometimes(int(rng.integers(1, 5))))
        for n in rng.permutation(nrows).tolist()
    ])
    db.create_table(name, f"id {id_type} PRIMARY KEY, x float8[], y {label_type}", [])
    labels = f"'{LABELS[label_type]}'::{label_type.split()[0]}[]"
    db.run(f"INSERT INTO {name} SELECT {IDS[id_type]}, x, ({labels})[label] FROM {name}_numbers")


def assert_matches(db, function, oracle, queries, k, **options):
    """With no queries, the comparison is of leave-one-out."""
    expected = db.rows(RANKED.format(
        k=k,
        queries=queries or "train",
        other_row="true" if queries else "t.id <> q.id",
        is_query="true" if queries else "x IS NOT NULL AND y IS NOT NULL",
    ) + oracle)

    found = db.call(function, "model", queries, k=k, **options)

    assert [tuple(row) for row in found] == [pytest.approx(tuple(row)) for row in expected]


@pytest.mark.parametrize("queries", ["queries", None])
@pytest.mark.parametrize("nrows, k", [(0, 3), (1, 1), (2, 5), (30, 100), (60, 1), (90, 6)])
def test_sizes(db, rng, nrows, k, queries):
    create_grid(db, rng, "train", nrows)
    create_grid(db, rng, "queries", 25)

    db.create_model()
    assert_matches(db, "cknn_neighbors_batch", NEIGHBORS, queries, k)
    assert_matches(db, "cknn_classify_batch", CLASSIFY, queries, k, top=2)

    db.run("DROP VIEW model")
    db.create_model(task="regression")
    assert_matches(db, "cknn_regress_batch", REGRESS, queries, k)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("id_type", IDS)
def test_ties_fall_to_the_smaller_id(db, rng, id_type, workers):
    create_grid(db, rng, "train", 80, id_type=id_type)
    create_grid(db, rng, "queries", 20, id_type=id_type)
    db.create_model()
    db.use_workers(workers)

    assert_matches(db, "cknn_neighbors_batch", NEIGHBORS, "queries", k=5)
    assert_matches(db, "cknn_neighbors_batch", NEIGHBORS, None, k=2)
    assert (db.stats().worker_rows > 0) == (workers > 0)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("label_type", LABELS)
def test_ties_fall_to_the_smaller_label(db, rng, label_type, workers):
    create_grid(db, rng, "train", 80, label_type=label_type)
    create_grid(db, rng, "queries", 40)
    db.create_model()
    db.use_workers(workers)

    assert_matches(db, "cknn_classify_batch", CLASSIFY, "queries", k=4, top=2)
    assert (db.stats().worker_rows > 0) == (workers > 0)
