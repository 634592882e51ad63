"""With match, every route finds what a plain-SQL k-NN with the same WHERE clause finds."""

import re

import psycopg
import pytest
from psycopg.types.json import Jsonb

from database import KERNELS

NROWS = 900
NQUERIES = 140
K = 4

# Each gives a column's value from n, a number below 40
COLUMNS = {
    "i": "n::int",
    "amount": "round(n / 4.0, 2 + (random() * 2)::int)",
    "day": "date '2020-01-01' + n",
    "at": "timestamptz '2020-01-01 00:00+05' + n * interval '7 hours'",
    "word": "((ARRAY['a', 'B', 'é', 'Z', '_c'])[1 + n % 5] || n / 5) COLLATE \"en-x-icu\"",
    "mood": "(enum_range(NULL::mood))[1 + n % 3]",
    "size": "(n + 1)::positive",
    "tag": "((ARRAY['a', 'B', 'Z'])[1 + n % 3] || n / 3)::name COLLATE \"en-x-icu\"",
    "doc": "to_jsonb('key ' || n)",
}
MATCHES = [
    "i = query.i", "amount <> query.amount", "day < query.day", "at <= query.at",
    "word > query.word", "mood >= query.mood", "size < query.size", "amount = query.amount",
    "word = ANY (query.words)", "i = ANY (query.few)", "mood = ANY (query.moods)",
    "tag < query.tag AND doc <> query.doc", "day < query.day AND day >= query.since",
    "at > query.at AND mood <> query.mood AND i = ANY (query.few) AND word <= query.word",
]


def value(column, nulls=0.05):
    """The subquery mentions id, so that it runs for each row."""
    return f"""(SELECT {COLUMNS[column]} FROM (SELECT floor(random() * 40 + 0 * id)::int n) n
                WHERE random() >= {nulls})"""


def values(column, most):
    return f"""ARRAY(SELECT {value(column).replace('id', 'id * j')}
                     FROM generate_series(1, id % {most}) j)"""


@pytest.fixture(scope="module", autouse=True)
def tables(module_db):
    """Small integer features make many ties, and exact squared distances."""
    columns = ", ".join(f"{value(name)} AS {name}" for name in COLUMNS)
    module_db.run("SELECT setseed(0.25)")
    module_db.run(f"""
        CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
        CREATE DOMAIN positive AS int CHECK (VALUE > 0);
        CREATE TABLE train WITH (parallel_workers = 4, fillfactor = 30) AS
        SELECT id, a, b, c, ARRAY[a, b, c]::cvector(3) AS x, id % 3 AS y, id % 4 / 3 AS tenant,
               {columns}, {value('day')} - 9 AS since, {values('word', 5)} AS words,
               {values('i', 9)}::bigint[] AS few, {values('mood', 3)} AS moods
        FROM (SELECT id, (random() * 9)::int a, (random() * 9)::int b, (random() * 9)::int c
              FROM generate_series(1, {NROWS + NQUERIES}) id) r;
        CREATE TABLE queries AS SELECT * FROM train WHERE id > {NROWS};
        DELETE FROM train WHERE id > {NROWS};
        ALTER TABLE train ADD PRIMARY KEY (id);
        CREATE TABLE indexed AS TABLE train;
        CREATE INDEX ON indexed USING cknn (x);
        CREATE TABLE tiny AS SELECT * FROM train WHERE id <= 40;
        ANALYZE train, indexed, tiny""")


def create(db, match, name="model", source="train", k=K, **options):
    db.create_model(name, source=source, id="id", k=k, **options)
    db.alter_model(name, match=match)


def plain_sql(db, match, source="train", queries="queries", also="true", k=K):
    return db.rows(f"""
        SELECT query.id AS query_id, n.id, n.distance FROM {queries} query, LATERAL (
            SELECT id, sqrt(((a - query.a) ^ 2 + (b - query.b) ^ 2 + (c - query.c) ^ 2)::float8)
                   AS distance
            FROM {source} WHERE {match} AND {also} ORDER BY 2, 1 LIMIT {k}) n
        ORDER BY 1, 3, 2""")


def batch(db, model="model", queries="queries", **options):
    found = db.neighbors(model, queries, **options)
    return [(int(query), int(id), distance) for query, _, id, distance in found]


def per_row(db, model="model", query="q", condition="true", scope="NULL"):
    return db.rows(f"""SELECT q.id AS query_id, n.id::int, n.distance
                       FROM queries q, cknn_neighbors('{model}', {query}, scope => {scope}) n
                       WHERE {condition} ORDER BY q.id, n.rank""")


def check_singly(db, expected, route, workers=0, **options):
    """Each call is a statement of its own, and so cannot use the row cache."""
    answered = sorted({row[0] for row in expected})[:3]
    assert answered
    for id in answered:
        found = per_row(db, condition=f"q.id = {id}", **options)
        assert found == [row for row in expected if row[0] == id]
        assert (db.stats().route, db.stats().workers) == (route, workers)


@pytest.mark.parametrize("match", MATCHES)
def test_every_route(db, match):
    expected = plain_sql(db, match)
    create(db, match)
    db.use_workers(0)
    for kernel in filter(db.use_kernel, KERNELS):
        assert batch(db) == expected, kernel
        assert db.stats().route == "scan"
    check_singly(db, expected, "scan", query="to_jsonb(q)")

    assert per_row(db) == expected
    answered = f"q.id <= {expected[-1][0]}"
    assert per_row(db, query="to_json(q)", condition=answered) == expected
    assert db.stats().route == "cache"

    create(db, match, "few_rows", "tiny")
    check_singly(db, plain_sql(db, match, "tiny"), "scan", model="few_rows")

    create(db, match, "by_index", "indexed")
    db.set("enable_seqscan", "off")
    check_singly(db, expected, "index", model="by_index")
    small = f"id <= {NROWS + 16}"
    assert batch(db, "by_index", query_filter=small) == [r for r in expected if r[0] <= NROWS + 16]
    assert db.stats().route == "index"


@pytest.mark.parametrize("match", MATCHES[-2:])
def test_workers_scopes_and_leave_one_out(db, match):
    create(db, match, scope_by="tenant")
    expected = plain_sql(db, match, also="tenant = query.tenant")
    left_out = plain_sql(db, match, "train", "train", "tenant = query.tenant AND id <> query.id")
    assert per_row(db, scope="tenant") == expected
    db.use_workers(2)
    assert batch(db) == expected
    assert db.stats().workers == 2
    check_singly(db, expected, "scan", workers=2, scope="tenant")
    assert batch(db, queries=None) == left_out

    db.use_workers(0)
    db.set("cknn.work_mem", "64kB")
    assert batch(db, queries=None) == left_out


def test_candidates_are_drawn_from_the_rows_that_match(db):
    match = "day < query.day AND i = ANY (query.few)"
    create(db, match, dims=2, candidates=NROWS // 4)
    expected = plain_sql(db, match)
    assert batch(db) == per_row(db) == expected


def test_fields_inside_one_column_come_before_the_tables(db):
    match = "day < query.day AND word = ANY (query.words)"
    create(db, match)
    db.run("""CREATE TABLE packed AS SELECT id, to_jsonb(q) - 'words' AS object, q AS whole,
                                            NULL::date AS day, words::text FROM queries q""")
    for column in ("object", "whole"):
        assert batch(db, queries="packed", query_features=column) == plain_sql(db, match)


@pytest.mark.parametrize("few", [
    "ARRAY[3, NULL, 5, 3]", "ARRAY[[3.00, 5], [5, 5]]", "ARRAY['5', '3']", "'{3,5}'::text",
    "'[3, null, \"5\", 3.0]'::jsonb", "'[5, 3]'::json", "'\"{3,5}\"'::jsonb",
    "ARRAY[3, 5]::positive[]", "ARRAY[3, 5] || ARRAY(SELECT generate_series(100, 5000))",
])
def test_forms_of_an_array(db, few):
    create(db, "i = ANY (query.few)")
    expected = plain_sql(db, "i IN (3, 5)", queries="(SELECT * FROM queries ORDER BY id LIMIT 5)")
    db.run(f"CREATE TABLE queries AS SELECT id, x, {few} AS few FROM queries ORDER BY id LIMIT 5")
    assert batch(db) == per_row(db) == expected
    check_singly(db, expected, "scan")


@pytest.mark.parametrize("fields", [
    {"i": None, "words": ["a0"]}, {"i": 99, "words": None}, {"i": 99, "words": []},
    {"i": 99, "words": [None]}, {"i": 0, "words": ["a0"]},
])
def test_nothing_to_match_leaves_no_votes(db, fields):
    create(db, "i < query.i AND word = ANY (query.words)")
    query = Jsonb({"x": [1, 2, 3], **fields})
    assert db.call("cknn_classify", "model", query) == [(None, None, 0, None)]
    db.run("CREATE TABLE objects AS SELECT 1 AS id, %s AS q", query)
    assert db.call("cknn_classify_batch", "model", "objects", query_features="q") == [
        ("1", None, None, 0, None)
    ]


@pytest.mark.parametrize("call", [
    "cknn_classify('model', '[1,2,3]')",
    "cknn_classify('model', ROW('[1,2,3]'::cvector))",
    """cknn_classify('model', '{"x": [1,2,3], "i": 4}')""",
    """cknn_classify('model', '{"x": null}')""",
    "cknn_classify_batch('model', 'empty')",
    "cknn_classify_batch('model', 'empty', query_features => 'whole')",
    "cknn_classify_batch('model', 'objects', query_features => 'object')",
    "cknn_classify_batch('model', query_filter => 'false')",
    "cknn_evaluate('model')",
])
def test_missing_field_is_named(db, call):
    create(db, "i < query.ceiling")
    db.run("""CREATE TABLE empty AS SELECT id, x, q AS whole FROM queries q LIMIT 0;
              CREATE TABLE objects AS SELECT id, to_jsonb(q) AS object FROM queries q""")
    with pytest.raises(psycopg.errors.UndefinedColumn, match='query has no field "ceiling"'):
        db.run(f"SELECT * FROM {call}")


@pytest.mark.parametrize("fields, message", [
    ({"i": 1.6, "few": [1]}, 'invalid input syntax for type integer: "1.6"'),
    ({"i": 1, "few": [[1]]}, 'invalid input syntax for type integer: "[1]"'),
    ({"i": 1, "few": 1}, 'field "few" must be an array'),
])
def test_values_are_never_rounded_or_guessed(db, fields, message):
    create(db, "i < query.i AND i = ANY (query.few)")
    with pytest.raises(psycopg.Error, match=re.escape(message)):
        db.call("cknn_classify", "model", Jsonb({"x": [1, 2, 3], **fields}))


def test_large_operands_take_smaller_blocks_or_are_refused(db):
    create(db, "i = ANY (query.few)")
    expected = plain_sql(db, "i = ANY (query.few)")
    db.run("""CREATE TABLE queries AS
              SELECT id, x, few || ARRAY(SELECT generate_series(100::bigint, 400)) AS few
              FROM queries""")
    db.set("cknn.work_mem", "1MB")
    assert batch(db) == expected
    assert db.stats().rows_scanned > 2 * NROWS
    db.run("UPDATE queries SET few = ARRAY(SELECT generate_series(1, 120000)) WHERE id % 1000 = 0")
    for search in (batch, per_row):
        with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="not fit in cknn.work_mem"):
            search(db)


def test_renamed_column(db):
    expected = plain_sql(db, "day < query.day")
    db.run("CREATE TABLE train AS TABLE train; CREATE TABLE queries AS TABLE queries")
    create(db, "day < query.day")
    left_out = batch(db, queries=None)
    check_singly(db, expected, "scan")
    for table in ("train", "queries"):
        db.run(f"ALTER TABLE {table} RENAME day TO \"Sold on\"")
        assert batch(db) == per_row(db) == expected
        check_singly(db, expected, "scan")
    assert batch(db, queries=None) == left_out


def test_index_gives_way_and_a_btree_serves_when_few_rows_pass(db):
    db.run("""CREATE TABLE big AS
              SELECT id, id AS t, id AS y,
                     ARRAY[id / 5000 * 1000 + random(), random()]::cvector(2) x
              FROM generate_series(1, 20000) id;
              CREATE INDEX ON big USING cknn (x); ANALYZE big""")
    create(db, "t > query.t", source="big")

    def search(after):
        found = db.call("cknn_neighbors", "model", Jsonb({"x": [0.5, 0.5], "t": after}))
        assert [int(row.id) for row in found] == db.column(
            f"SELECT id FROM big WHERE t + 0 > {after} ORDER BY (x <-> '[0.5,0.5]') + 0 LIMIT {K}"
        )
        return db.stats().route

    assert (search(10), search(19990)) == ("index", "scan")
    db.run("DROP INDEX big_x_idx; CREATE INDEX ON big (t)")
    with db.connection.transaction():
        search(19990)
        assert db.value("SELECT pg_stat_get_xact_tuples_returned('big_t_idx'::regclass)") == 10


def test_one_query_reads_only_the_partitions_that_can_match(db):
    db.run("""CREATE TABLE parted (LIKE train) PARTITION BY RANGE (i);
              CREATE TABLE low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (20);
              CREATE TABLE high PARTITION OF parted DEFAULT;
              INSERT INTO parted TABLE train; ANALYZE parted""")
    create(db, "i < query.i", source="parted")
    db.use_workers(0)
    with db.connection.transaction():
        low, high = db.table_scans("low"), db.table_scans("high")
        assert len(db.call("cknn_neighbors", "model", Jsonb({"x": [1, 2, 3], "i": 9}))) == K
        assert (db.table_scans("low"), db.table_scans("high")) == (low + 1, high)


@pytest.mark.parametrize("test, others", [("queries", "true"), (None, "id <> query.id")])
def test_evaluation_obeys_match(db, test, others):
    match = "day < query.day AND word = ANY (query.words)"
    create(db, match, k=1)
    nearest = plain_sql(db, match, queries=test or "train", also=others, k=1)
    scores = {row.metric: row.value for row in db.call("cknn_evaluate", "model", test)}
    assert scores["unpredicted"] == (NQUERIES if test else NROWS) - len(nearest)
    nright = sum(query % 3 == id % 3 for query, id, _ in nearest)
    assert scores["accuracy"] * scores["rows"] == pytest.approx(nright)


def test_long_values(db):
    for table in ("train", "queries"):
        db.run(f"""CREATE TABLE {table} AS SELECT id, a, b, c, x, y, repeat(md5(i::text), 999) page
                   FROM {table} ORDER BY id LIMIT 60""")
    create(db, "page > query.page")
    db.set("cknn.work_mem", "1MB")
    assert batch(db) == per_row(db) == plain_sql(db, "page > query.page")
    db.set("cknn.work_mem", "256MB")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="take more than 16 MB"):
        db.run("""SELECT cknn_classify('model', q)
                  FROM (SELECT '[1,2,3]' AS x, repeat('long', 5000000) AS page) q""")
