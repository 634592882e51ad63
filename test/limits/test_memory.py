"""A backend's memory does not grow with the number of calls, or with the size of a batch."""

from collections.abc import Callable

import psycopg
import pytest

from database import Database

NCALLS = 100_000
NROWS = 50
GB = 1024**3

# The smallest allocation, leaked on every call, would come to 1,500 kB.
FLAT_KB = 1024


@pytest.fixture(scope="module", autouse=True)
def models(module_db: Database) -> None:
    """Row i lies at i and has the label i.  Wide labels keep rows out of a small cache."""
    module_db.run(f"""
        CREATE TABLE plain (id int PRIMARY KEY, x cvector(1), y text);
        INSERT INTO plain SELECT i, ARRAY[i], i FROM generate_series(0, {NROWS - 1}) i;
        CREATE TABLE indexed (LIKE plain INCLUDING ALL);
        INSERT INTO indexed TABLE plain;
        CREATE INDEX ON indexed USING cknn (x);
        CREATE TABLE wide (LIKE plain INCLUDING ALL);
        INSERT INTO wide SELECT id, x, rpad(y, 1500) FROM plain;
        SELECT cknn_create_model(source || '_model', 'classification', source::regclass,
                                 'x', 'y', k => 1)
        FROM unnest('{{plain,indexed,wide}}'::text[]) source""")


def in_one_statement(db: Database, model: str, ncalls: int) -> None:
    assert ncalls == db.value(f"""
        SELECT count(*) FROM (SELECT generate_series(1, {ncalls}) % {NROWS} AS i) calls
        WHERE cknn_predict_label('{model}', i)::int = i""")


def in_one_join(db: Database, model: str, ncalls: int) -> None:
    assert ncalls == db.value(f"""
        SELECT count(*) FROM (SELECT generate_series(1, {ncalls}) AS i) calls,
                             cknn_classify('{model}', i % {NROWS})
        WHERE label::int = i % {NROWS}""")


def in_separate_statements(db: Database, model: str, ncalls: int) -> None:
    """They share a transaction, whose end would hide a leak into its memory."""
    db.run(f"""
        DO $$
        DECLARE
            answer int;
        BEGIN
            FOR i IN 1 .. {ncalls} LOOP
                SELECT label INTO answer FROM cknn_classify('{model}', i % {NROWS});
                ASSERT answer = i % {NROWS};
            END LOOP;
        END $$""")


# A statement stays with an index only if cknn.probes is set, and has a cache only for itself.
@pytest.mark.parametrize("route, run, model, setting", [
    ("cache", in_one_statement, "plain_model", "cknn.work_mem = '1MB'"),
    ("cache", in_one_join, "plain_model", "cknn.work_mem = '1MB'"),
    ("scan", in_one_statement, "wide_model", "cknn.work_mem = '64kB'"),
    ("scan", in_separate_statements, "plain_model", "cknn.work_mem = '1MB'"),
    ("index", in_one_statement, "indexed_model", "cknn.probes = 9"),
    ("index", in_separate_statements, "indexed_model", "cknn.probes = 0"),
])
def test_memory_is_flat(
    db: Database, route: str, run: Callable[[Database, str, int], None], model: str, setting: str
) -> None:
    db.run(f"SET {setting}; SET enable_seqscan = {route != 'index'}")
    run(db, model, 1000)
    before = db.memory_kb("VmSize")

    run(db, model, NCALLS)

    assert db.memory_kb("VmPeak") - before < FLAT_KB
    assert db.value("SELECT route FROM cknn_stats()") == route


def test_batch_whose_queries_and_results_pass_a_gigabyte(db: Database) -> None:
    ndims, label_nbytes, nqueries, work_mem_kb = 10_000, 40_000, 28_000, 64 * 1024
    assert 4 * ndims * nqueries > GB

    db.run(f"""
        CREATE TABLE train AS
        SELECT i AS id, array_fill(i, '{{{ndims}}}')::cvector({ndims}) AS x,
               repeat(i::text, {label_nbytes}) AS y
        FROM generate_series(0, 2) i;
        SELECT cknn_create_model('model', 'classification', 'train', 'x', 'y',
                                 k => 1, id => 'id');
        CREATE VIEW queries AS
        SELECT i AS id, x FROM generate_series(1, {nqueries}) i JOIN train ON id = i % 3;
        SET cknn.work_mem = {work_mem_kb}""")
    # OpenBLAS reserves, on first use, a large buffer that it hardly touches.
    db.run("SELECT cknn_classify_batch('model', 'queries', query_filter => 'id < 99')")
    before = db.memory_kb("VmSize")

    nright, nbytes = db.row("""
        SELECT count(*) FILTER (WHERE left(label, 1)::int = query_id::int % 3
                                  AND nearest_distance = 0),
               sum(octet_length(label))
        FROM cknn_classify_batch('model', 'queries')""")

    assert nright == nqueries
    assert nbytes == nqueries * label_nbytes > GB
    assert db.memory_kb("VmPeak") - before < 2 * work_mem_kb


@pytest.mark.parametrize("between_calls", ["true", "outdate(i)"])
def test_models_in_turn(db: Database, between_calls: str) -> None:
    """They are one more than a backend keeps, so each call evicts one."""
    with db.connection.transaction(force_rollback=True):
        db.run("""
            CREATE TABLE turns AS
            SELECT array_agg(cknn_create_model('turn' || i, 'classification', 'plain', 'x', 'y',
                                               k => 1)) AS models
            FROM generate_series(1, 65) i;
            CREATE FUNCTION unused() RETURNS int RETURN 1;
            CREATE FUNCTION outdate(i int) RETURNS bool LANGUAGE plpgsql AS
            'BEGIN IF i % 100 = 0 THEN ALTER FUNCTION unused COST 1; END IF; RETURN true; END'""")
        statement = f"""
            SELECT count(*) FROM turns, generate_series(1, {{}}) i
            WHERE {between_calls} AND cknn_predict_label(models[1 + i % 65], i % 9)::int = i % 9"""
        assert db.value(statement.format(400)) == 400
        before = db.memory_kb("VmPeak")

        assert db.value(statement.format(4000)) == 4000
        # The server's own caches may take one more block.  A kept model would be 16 kB a call.
        assert db.memory_kb("VmPeak") - before < 4 * FLAT_KB


def test_plans_of_many_scopes(db: Database) -> None:
    """With a partial index, every scope has a plan of its own."""
    with db.connection.transaction(force_rollback=True):
        db.run("""SELECT cknn_create_model('scoped', 'classification', 'plain', 'x', 'y',
                                           scope_by => 'id');
                  CREATE INDEX ON plain (id) WHERE id = 0""")
        before = db.memory_kb("VmSize")
        assert NROWS == db.value("""SELECT count(cknn_predict_label('scoped', 0, scope => i))
                                    FROM generate_series(0, 5000) i""")
        assert db.memory_kb("VmPeak") - before < 24 * 1024


@pytest.fixture(scope="module")
def partitions(module_db: Database) -> None:
    """The rows lie on a line, in a scattered order, and 20 in a row share a tenant."""
    module_db.run("""
        CREATE TABLE parted (id int, tenant int, x cvector(4), y int) PARTITION BY RANGE (id);
        DO $$BEGIN FOR i IN 0 .. 199 LOOP
            EXECUTE format('CREATE TABLE part%s PARTITION OF parted'
                           ' FOR VALUES FROM (%s) TO (%s)', i, 500 * i, 500 * (i + 1));
        END LOOP; END$$;
        INSERT INTO parted
        SELECT i, i / 20, array_fill(i * 7919 % 100000, '{4}'), i
        FROM generate_series(0, 99999) i;
        CREATE INDEX ON parted (id);
        CREATE TABLE spread AS SELECT * FROM parted WHERE id % 50 = 0;
        CREATE VIEW viewed AS TABLE parted;
        ANALYZE parted, spread""")


@pytest.mark.parametrize("source, options", [
    ("parted", "id => 'id', dims => 2, candidates => 50"),
    ("viewed", "id => 'id', dims => 2, candidates => 50"),
    ("parted", "id => 'id, tenant', dims => 2, candidates => 50"),
    ("parted", "id => 'id', scope_by => 'tenant'"),
    ("parted", "id => 'id', scope_by => 'id'"),
])
def test_long_lists_on_many_partitions(
    db: Database, partitions: None, source: str, options: str
) -> None:
    work_mem_kb = 32 * 1024
    batch = "SELECT count(*) FROM cknn_classify_batch('listed', 'spread', id_column => 'y')"
    with db.connection.transaction(force_rollback=True):
        db.run(f"""
            SELECT cknn_create_model('listed', 'classification', '{source}', 'x', 'y', k => 1,
                                     {options});
            SET cknn.work_mem = {work_mem_kb}""")
        # OpenBLAS reserves, on first use, a large buffer that it hardly touches.
        db.run("""SET cknn.kernel = blas; SELECT cknn_classify_batch('plain_model');
                  RESET cknn.kernel""")
        before = db.memory_kb("VmSize")

        assert db.value(f"{batch} WHERE label = query_id") == 2000
        assert db.memory_kb("VmPeak") - before < work_mem_kb + 32 * 1024


def test_long_list_still_prunes_partitions(db: Database, partitions: None) -> None:
    with db.connection.transaction(force_rollback=True):
        db.run("""SELECT cknn_create_model('listed', 'classification', 'parted', 'x', 'y',
                                           id => 'id', scope_by => 'id')""")
        before = db.table_scans("part199")
        assert 1000 == db.value("""
            SELECT count(label)
            FROM cknn_classify_batch('listed', 'spread', query_filter => 'id < 50000')""")
        assert db.table_scans("part199") == before


@pytest.mark.parametrize("column, id", [("y", "x"), ("name", "name")])
@pytest.mark.parametrize("setting", [
    "enable_seqscan = on", "enable_seqscan = off",
    "max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0",
])
def test_long_values_are_refused_within_the_budget(
    db: Database, column: str, id: str, setting: str
) -> None:
    with db.connection.transaction(force_rollback=True):
        db.run(f"""
            CREATE TABLE long WITH (parallel_workers = 2) AS
            SELECT i::text AS name, ARRAY[i]::cvector(1) AS x, i::text AS y
            FROM generate_series(1, 1000) i;
            UPDATE long SET {column} = rpad({column}, 100000);
            CREATE INDEX ON long USING cknn (x);
            SELECT cknn_create_model('lengthy', 'classification', 'long', 'x', 'y', id => '{id}');
            SET cknn.work_mem = '16MB'; SET {setting}""")
        before = db.memory_kb("VmPeak")

        for call in [
            "cknn_neighbors('lengthy', 0, {})",
            "generate_series(1, 3) i, cknn_neighbors('lengthy', i, {})",
            "cknn_neighbors_batch('lengthy', k => {}, query_filter => 'x <-> ''[0]'' < 4')",
        ]:
            with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="cknn.work_mem"):
                with db.connection.transaction():
                    db.run(f"SELECT count(*) FROM {call.format(999)}")
            assert db.value(f"SELECT max(rank) FROM {call.format(70)}") == 70
        assert db.memory_kb("VmPeak") - before < 64 * 1024


def test_a_million_categories(db: Database, module_db: Database) -> None:
    """Listing them all would take 40 MB, and their indicators 8 MB for each row."""
    module_db.run("""
        CREATE TABLE names AS
        SELECT i AS id, 'n' || md5(i::text) AS name, i AS y
        FROM generate_series(1, 1000000) i""")
    before = db.memory_kb("VmPeak")
    db.run(
        "SELECT cknn_create_model('by_name', 'regression', 'names', 'name', 'y', id => 'id')"
    )
    assert db.value("SELECT input_dims FROM cknn_models WHERE name = 'by_name'") == 18
    assert db.value(
        "SELECT nearest_distance FROM cknn_regress('by_name', 'n' || md5('7'))"
    ) == 0
    assert db.memory_kb("VmPeak") - before < 32 * 1024
