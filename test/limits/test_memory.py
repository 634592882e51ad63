"""A backend's memory does not grow with the number of calls, or with the size of a batch."""

from collections.abc import Callable, Iterator

import pytest

from backend import Backend, connect, scratch_schema

NCALLS = 100_000
NROWS = 50
GB = 1024**3

# The smallest allocation, leaked on every call, would come to 1,500 kB.
FLAT_KB = 1024


@pytest.fixture(scope="module", autouse=True)
def models() -> Iterator[None]:
    """Row i lies at i and has the label i.  Wide labels keep rows out of a small cache."""
    with scratch_schema(f"""
        CREATE TABLE plain (id int PRIMARY KEY, x cvector(1), y text);
        INSERT INTO plain SELECT i, ARRAY[i], i FROM generate_series(0, {NROWS - 1}) i;
        CREATE TABLE indexed (LIKE plain INCLUDING ALL);
        INSERT INTO indexed TABLE plain;
        CREATE INDEX ON indexed USING cknn (x);
        CREATE TABLE wide (LIKE plain INCLUDING ALL);
        INSERT INTO wide SELECT id, x, rpad(y, 1500) FROM plain;
        SELECT cknn_create_model(source || '_model', 'classification', source::regclass,
                                 'x', 'y', k => 1)
        FROM unnest('{{plain,indexed,wide}}'::text[]) source
    """):
        yield


def in_one_statement(backend: Backend, model: str, ncalls: int) -> None:
    assert ncalls == backend.value(f"""
        SELECT count(*) FROM (SELECT generate_series(1, {ncalls}) % {NROWS} AS i) calls
        WHERE cknn_predict_label('{model}', i)::int = i""")


def in_one_join(backend: Backend, model: str, ncalls: int) -> None:
    assert ncalls == backend.value(f"""
        SELECT count(*) FROM (SELECT generate_series(1, {ncalls}) AS i) calls,
                             cknn_classify('{model}', i % {NROWS})
        WHERE label::int = i % {NROWS}""")


def in_separate_statements(backend: Backend, model: str, ncalls: int) -> None:
    """They share a transaction, whose end would hide a leak into its memory."""
    backend.run(f"""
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
    route: str, run: Callable[[Backend, str, int], None], model: str, setting: str
) -> None:
    with connect() as backend:
        backend.run(f"SET {setting}; SET enable_seqscan = {route != 'index'}")
        run(backend, model, 1000)
        before = backend.memory_kb("VmSize")

        run(backend, model, NCALLS)

        assert backend.memory_kb("VmPeak") - before < FLAT_KB
        assert backend.value("SELECT route FROM cknn_stats()") == route


def test_batch_whose_queries_and_results_pass_a_gigabyte() -> None:
    ndims, label_nbytes, nqueries, work_mem_kb = 10_000, 40_000, 28_000, 64 * 1024
    assert 4 * ndims * nqueries > GB

    with connect() as backend:
        backend.run(f"""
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
        backend.run("SELECT cknn_classify_batch('model', 'queries', query_filter => 'id < 99')")
        before = backend.memory_kb("VmSize")

        nright, nbytes = backend.row("""
            SELECT count(*) FILTER (WHERE left(label, 1)::int = query_id::int % 3
                                      AND nearest_distance = 0),
                   sum(octet_length(label))
            FROM cknn_classify_batch('model', 'queries')""")

        assert nright == nqueries
        assert nbytes == nqueries * label_nbytes > GB
        assert backend.memory_kb("VmPeak") - before < 2 * work_mem_kb
