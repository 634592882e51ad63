"""A batch that divides its queries among processes answers as one process, or as NumPy, does."""

import numpy as np
import psycopg
import pytest

from database import Database

NROWS = 9000  # which take several chunks
NQUERIES = 1100
DIMS = 24

COLUMNS = """id int PRIMARY KEY, x cvector, y text, price float8, tenant int, day int, family int"""

MODELS = {
    "plain": {},
    "large k": {"k": 70, "weights": "softmax(3)"},
    "cosine": {"metric": "cosine"},
    "manhattan": {"metric": "manhattan"},
    "a tree": {"dims": 3},
    "a radius": {"k": 5000, "max_distance": 0.4},
    "scopes": {"scope_by": "tenant"},
    "match": {"match": "day < query.day"},
    "scopes and match": {"scope_by": "tenant", "match": "day >= query.day"},
    "groups": {"groups": "family"},
    "candidates": {"dims": 6, "candidates": 20},
    "weights": {"row_weights": "price", "class_weights": "balanced"},
}


def make_rows(rng, count):
    """A few components hold the variance.  Tenants lie in runs, from one row to thousands."""
    vectors = rng.normal(size=(count, DIMS)) * 0.6 ** np.arange(DIMS)
    vectors[::50] = vectors[0]
    return [
        (i, vector, f"label {int(abs(vector[0]) * 3)}", 1 + i % 7,
         int(np.log2(1 + i * 600 // count)), i * 37 % 365, i // 3)
        for i, vector in enumerate(vectors.astype("f4").tolist())
    ]


@pytest.fixture(scope="module", autouse=True)
def tables(module_db):
    rng = np.random.default_rng(0)
    for name, count in ("train", NROWS), ("queries", NQUERIES):
        module_db.run(f"CREATE TABLE {name} ({COLUMNS})")
        module_db.copy_rows(name, make_rows(rng, count))
    module_db.run("UPDATE queries SET x = NULL WHERE id % 100 = 7; ANALYZE")


def create_model(db, scope_by=None, **options):
    db.create_model(scope_by=scope_by)
    db.alter_model(**options)


def one_by_one(db, scope):
    """Single calls share nothing with a divided search but the vote."""
    return db.rows(f"""
        SELECT q.id::text, p.* FROM queries q, cknn_classify('model', q, scope => {scope}) p
        WHERE q.id % 9 = 0 ORDER BY {scope}, q.id""")


def test_neighbors_are_numpys(db):
    db.create_model(k=9)
    db.use_workers(3, with_leader=True)
    rows = db.vectors("SELECT x::real[] FROM train ORDER BY id").astype(float)
    queries = db.rows("SELECT id, x::real[] FROM queries WHERE x IS NOT NULL ORDER BY id")

    found = np.array([int(row[2]) for row in db.neighbors()]).reshape(-1, 9)

    for (_, vector), ids in zip(queries, found, strict=True):
        distances = np.linalg.norm(rows - np.float32(vector), axis=1)
        assert ids.tolist() == np.argsort(distances, kind="stable")[:9].tolist()


@pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)
def test_any_number_of_workers(db, options):
    create_model(db, **options)
    calls = [
        "SELECT * FROM cknn_classify_batch('model', 'queries', top => 2)",
        "SELECT * FROM cknn_classify_batch('model', query_filter => 'id % 8 = 0')",
        "SELECT md5(array_agg(n)::text) FROM cknn_neighbors_batch('model', 'queries') n",
        "SELECT * FROM cknn_evaluate('model', 'queries')",
    ]
    db.use_workers(0)
    expected = [db.rows(call) for call in calls]
    scope = "q.tenant" if "scope_by" in options else "NULL::int"
    assert one_by_one(db, scope) == db.rows(
        "SELECT * FROM cknn_classify_batch('model', 'queries') WHERE query_id::int % 9 = 0"
    )

    for nworkers, with_leader, work_mem in (1, True, "1GB"), (3, False, "1GB"), (2, True, "4MB"):
        db.use_workers(nworkers, with_leader)
        db.set("cknn.work_mem", work_mem)
        assert [db.rows(call) for call in calls] == expected


def test_each_row_is_read_once_and_each_pair_measured_once(db):
    """Dividing the rows among 7 processes would measure several times as many."""
    db.create_model(k=50)
    counts = []
    for nworkers in 0, 7:
        db.use_workers(nworkers)
        db.call("cknn_classify_batch", "model", "queries")
        stats = db.stats()
        assert (stats.workers, stats.rows_scanned) == (nworkers, NROWS)
        counts.append(stats.exact_distances)
    assert counts[1] < 1.3 * counts[0]


@pytest.mark.parametrize("task, target", [("classification", "y"), ("regression", "price")])
@pytest.mark.parametrize("confidence", [0.8, 0.9999])
def test_confidence(db, task, target, confidence):
    """At the second level, sets hold every label, which only the leader can read."""
    db.create_model(task=task, target=target, k=20)
    db.call("cknn_calibrate", "model")
    db.use_workers(3)
    expected = db.rows("""SELECT q.id::text, p.* FROM queries q, cknn_predict('model', q, %s) p
                          WHERE q.id %% 9 = 0 ORDER BY q.id""", confidence)

    assert db.rows("""SELECT * FROM cknn_predict_batch('model', 'queries', %s)
                      WHERE query_id::int %% 9 = 0""", confidence) == expected


def test_a_list_that_empties_keeps_no_bounds_of_another_scope(db):
    """Scope 0 only fills chunks.  The second of three has 99 rows just beyond each radius."""
    fill = "INSERT INTO own (s, x, y) SELECT 0, point_at(i), 'far' FROM generate_series(1, 45000) i"
    db.run(f"""
        CREATE FUNCTION point_at(float8) RETURNS cvector RETURN ARRAY[$1, 0, 0, 0, 0, 0, 0, 0];
        CREATE TABLE own (id serial PRIMARY KEY, s int, x cvector, y text);
        INSERT INTO own (s, x, y)
        SELECT s, point_at(CASE s WHEN 20 THEN 0.001 ELSE 1 END), 'far'
        FROM generate_series(1, 20) s;
        {fill};
        INSERT INTO own (s, x, y) SELECT s, point_at(1 + s * 2 ^ (-22)), 'far'
        FROM generate_series(1, 19) s, generate_series(1, 99);
        INSERT INTO own (s, x, y) VALUES (20, point_at(0.0005), 'far');
        {fill};
        INSERT INTO own (s, x, y)
        SELECT s, point_at(CASE s WHEN 20 THEN 0.0001 ELSE 0.02 * s END), 'near'
        FROM generate_series(1, 20) s;
        CREATE TABLE origins AS SELECT 32 * s + j AS id, s, point_at(0) AS x
        FROM generate_series(0, 20) s, generate_series(1, 32) j WHERE s > 0 OR j = 1;
        ANALYZE own""")
    db.create_model(source="own", k=1, scope_by="s")
    db.use_workers(0)

    labels = [row.label for row in db.call("cknn_classify_batch", "model", "origins")]

    assert labels == ["far"] + ["near"] * 640


def test_workers_pass_changes_that_wait_for_their_leader(db):
    db.run("CREATE VIEW own AS TABLE train")
    db.create_model(source="own", id="id")
    db.use_workers(2)
    db.set("statement_timeout", "20s")
    with Database(db.name) as first, Database(db.name) as second, db.connection.transaction():
        expected = db.call("cknn_classify_batch", "model", "queries")
        for other, view in (first, b"own"), (second, b"model"):
            other.connection.pgconn.send_query(b"ALTER VIEW %s SET (security_barrier = off)" % view)
        while db.value("""SELECT count(*) < 2 FROM pg_locks WHERE NOT granted
                          AND relation IN ('own'::regclass, 'model'::regclass)"""):
            db.run("SELECT pg_sleep(0.01)")

        assert db.call("cknn_classify_batch", "model", "queries") == expected


@pytest.mark.parametrize("most", [0, 1, 2])
def test_fewer_workers_than_planned(db, most):
    db.create_model()
    expected = db.call("cknn_classify_batch", "model", "queries")
    db.use_workers(5, with_leader=most != 2)
    db.set("max_parallel_workers", most)

    assert db.call("cknn_classify_batch", "model", "queries") == expected
    assert db.stats().workers <= most


def test_by_the_index(db):
    db.run("CREATE TABLE own AS TABLE train; CREATE INDEX ON own USING cknn (x); ANALYZE own")
    db.create_model(source="own", id="id")
    expected = db.call("cknn_classify_batch", "model", "queries")
    db.use_workers(2)
    db.set("enable_seqscan", "off")

    assert db.call("cknn_classify_batch", "model", "queries") == expected
    assert (db.stats().route, db.stats().workers) == ("index", 2)


def test_a_cast_that_is_unsafe_in_workers_runs_in_the_leader(db):
    db.run("""
        CREATE TYPE side AS ENUM ('left', 'right');
        CREATE TEMP TABLE names (key side, name text);
        INSERT INTO names VALUES ('left', 'port'), ('right', 'starboard');
        CREATE FUNCTION spell(side) RETURNS text LANGUAGE plpgsql STABLE
            AS 'BEGIN RETURN (SELECT name FROM names WHERE key = $1); END';
        CREATE CAST (side AS text) WITH FUNCTION spell;
        CREATE TABLE own AS
        SELECT id, x, (enum_range(NULL::side))[1 + id % 2] AS y FROM train""")
    db.create_model(source="own", id="id")
    db.use_workers(2)

    labels = {row.label for row in db.call("cknn_classify_batch", "model", "queries")}

    assert labels == {"port", "starboard", None}


@pytest.mark.parametrize("nbytes, step", [(3000, 2), (400_000, 1500)])
def test_labels_much_wider_than_guessed(db, nbytes, step):
    db.run(f"""CREATE VIEW wide AS
               SELECT id, x, y || repeat('.', (id % {step} = 1)::int * {nbytes}) AS y
               FROM train WHERE id < 2000""")
    db.create_model(source="wide", id="id")
    call = """SELECT query_id, md5(label) FROM cknn_classify_batch('model', 'queries')
              WHERE query_id::int % 30 = 0"""
    expected = db.rows("""SELECT id::text, md5(cknn_predict_label('model', x)) FROM queries q
                          WHERE id % 30 = 0 ORDER BY q.id""")
    db.use_workers(2, with_leader=True)
    db.set("cknn.work_mem", "8MB")

    assert db.rows(call) == expected
    db.run("RESET cknn.work_mem")
    assert db.rows(call) == expected and db.stats().rows_scanned <= 2 * 2000


def test_an_error_in_any_phase_ends_the_call(db):
    """One row fails as it is loaded, and another only as it votes."""
    db.run("CREATE TABLE own AS TABLE train")
    db.create_model(source="own", id="id")
    db.alter_model(row_weights="price")
    db.use_workers(3)
    db.call("cknn_classify_batch", "model", "queries")
    nsegments = db.proc("maps").count("/PostgreSQL.")

    for change, message in [
        ("x = '[1]' WHERE id = 8000", "id 8000 has 1 dim"), ("price = -1", "weight"),
    ]:
        with pytest.raises(psycopg.DataError, match=f"(?s){message}.*parallel worker"):
            with db.connection.transaction():
                db.run(f"UPDATE own SET {change}")
                db.call("cknn_classify_batch", "model", "queries")
        assert db.proc("maps").count("/PostgreSQL.") == nsegments


@pytest.mark.parametrize("limit_kb, nworkers", [(2100, 2), (40, 0)])
def test_little_shared_memory(db, limit_kb, nworkers):
    """A limit on the size of files is one on each segment, as a small /dev/shm would be."""
    db.create_model(k=100)
    expected = db.call("cknn_classify_batch", "model", "queries")
    db.run("CHECKPOINT")
    with Database(db.name) as limited:
        limited.use_workers(2)
        limited.call("cknn_classify_batch", "model", "queries")
        prlimit = f"prlimit --pid {limited.pid} --fsize={limit_kb * 1024}"
        db.run(f"COPY (SELECT) TO PROGRAM 'cat && {prlimit}'")

        assert limited.call("cknn_classify_batch", "model", "queries") == expected
        assert limited.stats().workers == nworkers
