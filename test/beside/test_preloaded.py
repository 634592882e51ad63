"""Preloading cknn changes nothing in a statement that does not use it."""

import contextlib

import psycopg
import pytest

from cluster import extra_server
from database import Database

STATES = {
    "never created": "SELECT",
    "created": "CREATE EXTENSION cknn",
    "dropped": "CREATE EXTENSION cknn; SELECT cknn_dims(0); DROP EXTENSION cknn",
    "rolled back": "BEGIN; CREATE EXTENSION cknn; SELECT count(cknn_dims(0)); ROLLBACK",
}

SETUP = """
    CREATE EXTENSION cube; CREATE EXTENSION pg_trgm; CREATE EXTENSION btree_gist;
    CREATE TABLE t (id int PRIMARY KEY, p point, c cube, s text, g int) WITH (parallel_workers = 2);
    INSERT INTO t
    SELECT i, point(i, i * 797 % 2003), cube(ARRAY[i, i * 797 % 2003]), md5(i::text), i % 3
    FROM generate_series(1, 2000) i;
    CREATE INDEX ON t USING gist (p); CREATE INDEX ON t USING spgist (p);
    CREATE INDEX ON t USING gist (c); CREATE INDEX ON t USING gist (s gist_trgm_ops);
    CREATE INDEX ON t USING gist (id);
    CREATE TABLE parts (id int, g int) PARTITION BY LIST (g);
    CREATE TABLE part0 PARTITION OF parts FOR VALUES IN (0);
    CREATE TABLE part1 PARTITION OF parts DEFAULT;
    INSERT INTO parts SELECT id, g FROM t; CREATE INDEX ON parts (id);
    CREATE FUNCTION twice(int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
        AS 'BEGIN RETURN 2 * $1 + (SELECT count(*) FROM parts WHERE id < 0); END';
    CREATE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int);
    CREATE AGGREGATE cknn_collect(int) (SFUNC = int4larger, STYPE = int);
    ANALYZE"""

QUERIES = [
    "SELECT count(*) FROM pg_class WHERE relname = 't'",
    "SELECT count(*) FROM t",
    "SELECT total(id), g FROM t GROUP BY g ORDER BY g",
    "SELECT total(twice(id)) FROM t WHERE id < twice(20)",
    "SELECT cknn_collect(id) FROM t",
    "SELECT min(id), max(id) FROM t",
    "SELECT sum(id), g FROM parts GROUP BY ROLLUP (g) ORDER BY g",
    "SELECT id, rank() OVER (PARTITION BY g ORDER BY id) FROM t ORDER BY id LIMIT 5",
    "SELECT id FROM t ORDER BY p <-> point(0, 0) LIMIT 1",
    "SELECT id FROM t ORDER BY c <=> '(5,1982)' LIMIT 1",
    "SELECT id FROM t ORDER BY s <-> md5('7') FETCH FIRST 1 ROW WITH TIES",
    "SELECT * FROM (SELECT id FROM t ORDER BY id <-> 9 LIMIT 3) near ORDER BY id DESC",
    "SELECT n.id FROM generate_series(1, 3) i,"
    " LATERAL (SELECT id FROM t ORDER BY p <-> point(i, i * 797 % 2003) LIMIT 1) n",
    "SELECT 1 / (count(*) - 2000) FROM t",
]

COMMANDS = [
    "BEGIN",
    "DECLARE near CURSOR FOR SELECT id FROM t ORDER BY p <-> point(0, 0) LIMIT 2 FOR UPDATE",
    "FETCH near",
    "UPDATE t SET g = 9 WHERE CURRENT OF near RETURNING id",
    "COMMIT",
    "WITH gone AS (DELETE FROM parts WHERE id > 1000) SELECT twice(1)",
    "CREATE MATERIALIZED VIEW counts AS SELECT count(*), g FROM parts GROUP BY g",
    "CREATE UNIQUE INDEX CONCURRENTLY ON counts (g)",
    "REFRESH MATERIALIZED VIEW CONCURRENTLY counts",
    "SELECT * FROM counts ORDER BY g",
    "ALTER TABLE parts ADD FOREIGN KEY (id) REFERENCES t",
    "ALTER TABLE t ADD half int GENERATED ALWAYS AS (id / 2) STORED, DROP s",
    "VACUUM (FULL, ANALYZE) t",
    "SELECT sum(half) FROM t",
    "DROP TABLE t, parts CASCADE",
]


@pytest.fixture(scope="module")
def servers():
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(extra_server(name, {
                "shared_preload_libraries": libraries, "autovacuum": "off", "cknn.probes": 4,
            }))
            for name, libraries in [("plain", ""), ("preloaded", "cknn")]
        ]


def outcome(db, statement):
    try:
        cursor = db.run(statement)
    except psycopg.Error as error:
        return error.sqlstate
    return cursor.fetchall() if cursor.description else cursor.statusmessage


def outcomes(server, state):
    """Return the plan and the result of each query, serial and parallel, and of each command."""
    with Database(server=server) as admin:
        admin.run("DROP DATABASE IF EXISTS other")
        admin.run("CREATE DATABASE other")
    with Database("other", server=server) as db:
        db.run(STATES[state])
        db.run(SETUP)
        found = {}
        for nworkers in 0, 2:
            db.use_workers(nworkers)
            for query in QUERIES:
                explain = f"EXPLAIN (COSTS OFF) {query}"
                plan = outcome(db, explain) if "pg_class" not in query else None
                found[query, nworkers] = plan, outcome(db, query)
        return found | {command: outcome(db, command) for command in COMMANDS}


@pytest.mark.parametrize("state", STATES)
def test_same_as_a_plain_server(servers, state):
    plain, preloaded = servers
    expected = outcomes(plain, "never created")
    assert expected["SELECT count(*) FROM t", 2][1] == [(2000,)]
    assert expected["SELECT sum(half) FROM t"] == [(1000 * 1000,)]
    assert [key for key, each in expected.items() if isinstance(key, tuple)
            and isinstance(each[1], str)] == [(QUERIES[-1], 0), (QUERIES[-1], 2)]
    assert outcomes(preloaded, state) == expected
