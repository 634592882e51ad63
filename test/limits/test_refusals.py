"""Each limit can be reached, and one more is refused before any work is done."""

import psycopg
import pytest

from database import Database

# The smallest matrix that is refused here would take 32 MB.
SMALL_KB = 4096
# A million-element argument is read, as float8, before it is known to be too long.
LONG_ARGUMENT_KB = 20 * 1024

KEYS = [f"key_{i}" for i in range(33)]


@pytest.fixture(scope="module", autouse=True)
def tables(module_db: Database) -> None:
    """Reading a row of the source is an error, once the setting test.guarded is on."""
    module_db.run(f"""
        CREATE TABLE rows AS
        SELECT i AS id, array_fill(i, '{{4096}}')::cvector(4096) AS x, i % 2 AS y,
               {", ".join(f"i AS {key}" for key in KEYS)}
        FROM generate_series(1, 3) i;
        CREATE FUNCTION guard() RETURNS bool LANGUAGE plpgsql AS $$
        BEGIN
            ASSERT current_setting('test.guarded', true) IS NULL, 'a row was read';
            RETURN true;
        END $$;
        CREATE VIEW source AS SELECT * FROM rows WHERE guard();
        CREATE TABLE at_index_limit AS SELECT array_fill(1, '{{8000}}')::cvector(8000) AS x;
        CREATE TABLE past_index_limit AS SELECT array_fill(1, '{{8001}}')::cvector(8001) AS x;
        SELECT cknn_create_model('model', 'classification', 'source', 'x', 'y', id => 'id')""")


def create(options: str, key: str = "id") -> str:
    """The scale and the class sizes would be fitted to the rows."""
    return f"""SELECT cknn_create_model('new', 'classification', 'source', 'x', 'y', id => '{key}',
               scale => 'standard', class_weights => 'balanced', {options})"""


def alter(settings: str) -> str:
    return f"""SELECT cknn_alter_model('model', '{{"scale": "standard", {settings}}}')"""


def call(function: str, arguments: str) -> str:
    return f"SELECT count(*) FROM cknn_{function}('model', {arguments})"


def grid(count: int) -> str:
    return f"array_fill(1, '{{{count}}}')"


QUERY = grid(4096)
K = "k must be between 1 and 100000"
CANDIDATES = "candidates must be between k, which is 5, and 100000"
DIMS = "dimensions must be between 1 and 1000000"
RECIPE = "at most 134217728 entries"
MATRIX = "at most 8388608 entries"

REFUSED = [
    ("SELECT NULL::cvector(1000001)", "more than 1000000 dimensions"),
    ("SELECT cknn_create_projection('new', 1000001, 1)", DIMS),
    ("SELECT cknn_create_projection('new', 1, 1000001)", DIMS),
    ("SELECT cknn_create_projection('new', 4096, 32769)", RECIPE),
    ("SELECT cknn_create_projection('new', 65536, 65536)", RECIPE),
    ("SELECT 'sparse(4096,32769,0,1)'::cknn_projection", RECIPE),
    ("SELECT 'matrix(4096,2049,[1])'::cknn_projection", MATRIX),
    ("SELECT cknn_learn_projection('new', 'source', 'x', 2049)", MATRIX),
    ("SELECT cknn_learn_projection('new', 'source', 'id, y', 3)", "from 2 features"),
    (create("dims => 1000001"), DIMS),
    (create("dims => 32769"), RECIPE),
    (create("dims => 2049, method => 'pca'"), MATRIX),
    (create("k => 100001"), K),
    (create("dims => 2, candidates => 100001"), CANDIDATES),
    (create("metric => 'minkowski(1001)'"), "between 1 and 1000"),
    (create("k => 1", key=", ".join(KEYS)), "more than 32 columns"),
    (alter('"dims": 32769'), RECIPE),
    (alter('"k": 100001'), K),
    (alter('"dims": 2, "candidates": 100001'), CANDIDATES),
    (call("classify", f"{QUERY}, k => 100001"), K),
    (call("neighbors", f"{QUERY}, k => 2147483647"), K),
    (call("classify_batch", "k => 100001"), K),
    (call("evaluate", "k => 100001"), K),
    (call("confusion", "k => 100001"), K),
    (call("classify", f"{QUERY}, top => 0"), "top must be at least 1"),
    (call("classify_batch", "top => 0"), "top must be at least 1"),
    (call("diagnose", "sample => 1"), "sample must be at least 2"),
    (call("tune", "ks => '{100001}'"), "ks must be between 1 and 100000"),
    (call("tune", "dims => '{1000001}'"), "dims must be between 1 and 1000000"),
    (call("tune", f"ks => {grid(101)}"), "at most 100 values"),
    (call("tune", f"dims => {grid(101)}"), "at most 100 values"),
    ("CREATE INDEX ON past_index_limit USING cknn (x)", "at most 8000 dimensions"),
    ("CREATE INDEX ON at_index_limit USING cknn (x) WITH (clusters = 131073)", '"131072"'),
]

TOO_LONG = [
    f"SELECT cknn_vector({grid(1000001)})",
    "SELECT (repeat('1,', 1000000) || '1')::cvector",
    call("classify", grid(1000001)),
]

ACCEPTED = [
    (f"SELECT cknn_dims({grid(1000000)}::cvector(1000000))", 1000000),
    ("SELECT cknn_dims(cknn_project(1, 'sparse(1,1000000,0,1)'))", 1000000),
    ("SELECT 'gaussian(4096,32768,0)'::cknn_projection", "gaussian(4096,32768,0)"),
    ("SELECT cknn_import_projection('new', array_fill(0, '{2048,4096}')) IS NOT NULL", True),
    (create("k => 100000, dims => 2, candidates => 100000"), "new"),
    (create("metric => 'minkowski(1000)'", key=", ".join(KEYS[:32])), "new"),
    (call("neighbors_batch", "k => 100000"), 6),
    (call("tune", f"ks => {grid(100)}, dims => {grid(100)}"), 10),
    ("""CREATE INDEX new ON at_index_limit USING cknn (x) WITH (clusters = 2048);
        SELECT cknn_check_index('new')""", ""),
]


def growth_when_refused_kb(db: Database, statement: str, reason: str) -> int:
    db.run("SET test.guarded = on")
    before = db.memory_kb("VmSize")
    with pytest.raises(psycopg.Error, match=reason):
        db.run(statement)
    return db.memory_kb("VmPeak") - before


def test_guard_notices_a_read(db: Database) -> None:
    growth_when_refused_kb(db, create("k => 1"), "a row was read")


@pytest.mark.parametrize("statement, reason", REFUSED)
def test_refused_at_once(db: Database, statement: str, reason: str) -> None:
    assert growth_when_refused_kb(db, statement, reason) < SMALL_KB


@pytest.mark.parametrize("statement", TOO_LONG)
def test_long_vector_is_refused(db: Database, statement: str) -> None:
    reason = "more than 1000000 dimensions"
    assert growth_when_refused_kb(db, statement, reason) < LONG_ARGUMENT_KB


@pytest.mark.parametrize("statement, expected", ACCEPTED)
def test_limit_itself_is_accepted(db: Database, statement: str, expected: object) -> None:
    with db.connection.transaction(force_rollback=True):
        *setup, query = statement.split(";")
        for command in setup:
            db.run(command)
        assert db.value(query) == expected


@pytest.mark.parametrize("statement", [
    call("classify", f"{QUERY}, top => {{}}"),
    call("classify_batch", "top => {}"),
    call("diagnose", "sample => {}"),
    call("tune", "dims => '{}', sample => {}"),
])
def test_top_and_sample_take_only_what_the_rows_need(db: Database, statement: str) -> None:
    head, _, tail = statement.rpartition("{}")
    expected = db.value(f"{head}3{tail}")
    before = db.memory_kb("VmPeak")
    assert db.value(f"{head}2147483647{tail}") == expected
    assert db.memory_kb("VmPeak") - before < SMALL_KB
