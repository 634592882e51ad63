"""A query that searches stays out of parallel mode, so a model may be parallel-unsafe."""

import pytest

CATCHING = """LANGUAGE plpgsql IMMUTABLE
              AS 'BEGIN RETURN {}; EXCEPTION WHEN others THEN RETURN NULL; END'"""
NQUERIES = 4


@pytest.fixture(scope="module", autouse=True)
def models(module_db):
    """Row i lies at i, and has the label i.  Each model but "safe" is unsafe in its own way."""
    module_db.run(f"""
        CREATE FUNCTION catches(int) RETURNS bool {CATCHING.format("true")};
        CREATE TYPE spot AS ENUM ('0', '1', '2', '3');
        CREATE FUNCTION locate(spot) RETURNS real[] {CATCHING.format("ARRAY[$1::text::real]")};
        CREATE CAST (spot AS real[]) WITH FUNCTION locate;
        CREATE TYPE grade AS ENUM ('0', '1', '2', '3');
        CREATE FUNCTION show(grade) RETURNS text {CATCHING.format("format(''%s'', $1)")};
        CREATE CAST (grade AS text) WITH FUNCTION show;
        CREATE FUNCTION in_worker(leader int) RETURNS bool LANGUAGE plpgsql PARALLEL SAFE
            AS 'BEGIN RETURN pg_backend_pid() <> leader; END';

        CREATE TABLE plain WITH (parallel_workers = 2) AS
        SELECT i AS id, i AS x, i AS y FROM generate_series(0, {NQUERIES - 1}) i;
        CREATE TABLE exotic WITH (parallel_workers = 2) AS
        SELECT *, x::text::spot AS spot, y::text::grade AS grade FROM plain;
        CREATE TABLE guarded AS TABLE plain;
        ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
        CREATE POLICY catching ON guarded USING (catches(id));
        CREATE VIEW viewed AS SELECT * FROM plain WHERE catches(id)""")
    for name, options in {
        "safe": {"source": "plain"},
        "by_filter": {"source": "plain", "filter": "catches(id)"},
        "by_policy": {"source": "guarded"},
        "by_view": {"source": "viewed"},
        "by_features": {"source": "exotic", "features": "spot"},
        "by_label": {"source": "exotic", "target": "grade"},
        "by_nesting": {"source": "plain", "filter": "cknn_predict_label('by_filter', x) > ''"},
    }.items():
        module_db.create_model(name, id="id", k=1, **options)


UNSAFE = ["by_filter", "by_policy", "by_view", "by_features", "by_label", "by_nesting"]


@pytest.fixture(autouse=True)
def eager(db):
    db.use_workers(2)
    db.run("SET parallel_tuple_cost = 0; SET ROLE pg_read_all_data")


def uses_workers(db, label, table="plain"):
    """Checks each row's label.  Workers, if any, scan the whole outer table."""
    rows = db.rows(f"""SELECT id, {label} AS label FROM {table}
                       WHERE CASE WHEN in_worker({db.pid})
                                  THEN id > 0 ELSE true END""")
    assert len(rows) >= NQUERIES - 1 and all(str(id) == label for id, label in rows)
    return len(rows) < NQUERIES


@pytest.mark.parametrize("model", ["safe", *UNSAFE])
def test_model(db, model):
    assert not uses_workers(db, f"cknn_predict_label('{model}', x)")
    joined = f"plain, cknn_classify('{model}', x)"
    assert not uses_workers(db, "label", joined)


@pytest.mark.parametrize("model", UNSAFE)
def test_batches_of_an_unsafe_model(db, model):
    rows = db.rows(f"SELECT query_id, n_neighbors FROM cknn_classify_batch('{model}')")
    assert rows == [(str(i), 1) for i in range(NQUERIES)]
    assert db.rows(f"SELECT * FROM cknn_evaluate('{model}')")


def test_only_functions_that_search_are_unsafe(db):
    assert uses_workers(db, "(cknn_transform('by_filter', x)::real[])[1]::text")
    assert db.column("""SELECT DISTINCT proname FROM pg_proc
                        WHERE proname LIKE 'cknn%' AND proargnames[1] = 'model'
                          AND proparallel <> 'u'""") == ["cknn_transform"]


def test_search_has_workers_of_its_own(db):
    assert db.column("SELECT cknn_predict_label('safe', x) FROM plain WHERE id = 2") == ["2"]
    assert db.stats().workers == 2


def test_model_in_a_column(db):
    model = "CASE id WHEN 2 THEN 'by_filter'::regclass ELSE 'safe' END"
    assert not uses_workers(db, f"cknn_predict_label({model}, x)")


def test_cast_of_the_query(db):
    assert not uses_workers(db, "cknn_predict_label('safe', spot)", "exotic")


@pytest.mark.parametrize("arguments", [
    "'plain', query_filter => 'catches(id)'", "'guarded'", "'exotic', query_features => 'spot'",
])
def test_table_of_queries(db, arguments):
    label = f"""(SELECT array_agg(label) FROM cknn_classify_batch('safe', {arguments}))[id + 1]"""
    assert not uses_workers(db, label)


def test_call_that_is_never_made_raises_no_error(db):
    assert db.rows("SELECT cknn_predict_label('plain', x) FROM plain WHERE id < 0") == []
