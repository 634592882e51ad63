"""What each driver can send, as the table in docs/clients.md has it."""

import asyncio
import struct

import asyncpg
import numpy as np
import psycopg
import pytest
from pgvector import Vector
from pgvector.psycopg import register_vector
from pgvector.psycopg.vector import register_vector_info
from psycopg.types import TypeInfo

from cknn_numpy import register_cvector

pytestmark = pytest.mark.usefixtures("fruit")

QUERY = [6.0, 8.0, 0.5]

# Statements for one transaction, with ? for QUERY, and the text of each one's first value
USES = {
    "SELECT id FROM fruit ORDER BY x <-> ? LIMIT 1": "3",
    "SELECT pg_stat_get_xact_numscans('by_length'::regclass)": "1",
    "SELECT id FROM fruit ORDER BY x <=> ? LIMIT 1": "3",
    "SELECT pg_stat_get_xact_numscans('by_angle'::regclass)": "1",
    "SELECT cknn_predict_label('kind', ?)": "lemon",
    "INSERT INTO fruit VALUES (5, ?) RETURNING x": "[6,8,0.5]",
}
WITH_K = "SELECT cknn_predict_label('kind', '[6,8,0.5]', k => ?)"

NODE = """
    const [vector, ...statements] = process.argv.slice(1);
    const client = new (require("pg").Client)();
    (async () => {
      await client.connect();
      await client.query("BEGIN");
      for (const text of statements) {
        const values = text.includes("$1") ? [eval(vector)] : [];
        console.log(String((await client.query({ text, values, rowMode: "array" })).rows[0][0]));
      }
    })().finally(() => client.end());"""


@pytest.fixture(params=["force_custom_plan", "force_generic_plan"])
def either_plan(request, conn, database):
    conn.execute(f"ALTER DATABASE {database} SET plan_cache_mode = {request.param}")


def with_asyncpg(url, use):
    async def connect_and_use():
        conn = await asyncpg.connect(url)
        try:
            async with conn.transaction():
                return await use(conn)
        finally:
            await conn.close()

    return asyncio.run(connect_and_use())


@pytest.mark.parametrize("vector", [QUERY, str(QUERY)])
def test_psycopg(url, either_plan, vector):
    with psycopg.connect(url, prepare_threshold=0) as conn:
        for use, expected in USES.items():
            rows = conn.execute(use.replace("?", "%s"), [vector] * use.count("?"))
            assert str(rows.fetchone()[0]) == expected


def test_psycopg_refuses_a_mixed_list(conn):
    with pytest.raises(psycopg.DataError, match="mixed types"):
        conn.execute("SELECT cknn_dims(%s)", [[6, 8, 0.5]])


def test_psycopg_with_a_64_bit_k(conn):
    with pytest.raises(psycopg.errors.UndefinedFunction):
        conn.execute(WITH_K.replace("?", "%s"), [np.int64(3)])
    assert conn.execute(WITH_K.replace("?", "%s::int"), [np.int64(3)]).fetchone() == ("apple",)
    assert conn.execute(WITH_K.replace("?", "%s"), [3]).fetchone() == ("apple",)


def test_numpy_prints_too_little(conn):
    rounded = conn.execute("SELECT cknn_vector(%s)", [str(np.array([0.1, 0.001234567891]))])
    assert rounded.fetchone() == ("[0.1,0.00123457]",)
    with pytest.raises(psycopg.DataError):
        conn.execute("SELECT cknn_vector(%s)", [str(np.ones(1001))])


def test_only_a_list_keeps_its_digits(conn):
    register_cvector(conn)
    sent = [2.0**24 + 1]  # the first whole number that a float32 lacks
    shifted = "SELECT cknn_scale(%s, '{16777216}', '{1}')"

    assert conn.execute(shifted, [sent]).fetchone() == ([1],)
    assert conn.execute(shifted, [np.array(sent)]).fetchone() == ([0],)


@pytest.mark.parametrize("parameter, vector", [("$1::float8[]", QUERY), ("$1", str(QUERY))])
def test_asyncpg(url, either_plan, parameter, vector):
    async def use_all(conn):
        return [
            str(await conn.fetchval(use.replace("?", parameter), *[vector] * use.count("?")))
            for use in USES
        ]

    assert with_asyncpg(url, use_all) == list(USES.values())


@pytest.mark.parametrize("use", [use for use in USES if "?" in use])
def test_asyncpg_refuses_a_list_with_no_cast(url, use):
    with pytest.raises(asyncpg.DataError, match="expected str, got list"):
        with_asyncpg(url, lambda conn: conn.fetchval(use.replace("?", "$1"), QUERY))


def test_asyncpg_with_a_64_bit_k(url):
    statement = WITH_K.replace("?", "$1")
    assert with_asyncpg(url, lambda conn: conn.fetchval(statement, np.int64(3))) == "apple"


@pytest.mark.parametrize("java_type", ["String", "float[]", "double[]"])
def test_jdbc(java, either_plan, java_type):
    assert java("Query", java_type, *USES) == list(USES.values())


def test_jdbc_with_a_64_bit_k(java):
    with pytest.raises(ChildProcessError, match="k => bigint.*does not exist"):
        java("Query", "long", WITH_K)
    assert java("Query", "long", WITH_K.replace("?", "?::int")) == ["apple"]


@pytest.mark.parametrize("vector", [str(QUERY), f"'{QUERY}'"])
def test_node_postgres(run, vector):
    statements = [use.replace("?", "$1") for use in USES]
    assert run("node", "-e", NODE, vector, *statements) == list(USES.values())


def test_node_postgres_reads_an_array(run):
    assert run("node", "-e", NODE, "", "SELECT x::real[] FROM fruit WHERE id = 3") == ["6,8,0"]


def test_node_postgres_sends_a_typed_array_as_bytes(run):
    sent = run("node", "-e", NODE, "Float32Array.of(1)", "SELECT encode($1, 'hex')")
    assert sent == [struct.pack("f", 1).hex()]


def test_pgvector_registers_its_own_type_alone(conn):
    with pytest.raises(psycopg.ProgrammingError, match="vector type not found"):
        register_vector(conn)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("dims", [1, 65535])
def test_pgvector_codecs_in_psycopg(conn, dims, binary):
    register_vector_info(conn, TypeInfo.fetch(conn, "cvector"))
    sent = np.arange(dims) + 0.5

    statement = "SELECT %b" if binary else "SELECT %t"
    [received] = conn.execute(statement, [sent], binary=binary).fetchone()

    assert received.tolist() == sent.tolist()


def test_pgvector_codecs_in_asyncpg(url):
    async def copy_and_read(conn):
        await conn.set_type_codec(
            "cvector", encoder=Vector.to_binary, decoder=Vector.from_binary, format="binary"
        )
        await conn.copy_records_to_table("fruit", records=[(5, Vector(QUERY), "lemon")])
        return await conn.fetchrow("SELECT x, x::text FROM fruit WHERE id = 5")

    assert tuple(with_asyncpg(url, copy_and_read)) == (Vector(QUERY), "[6,8,0.5]")
