"""Usage: python predict_asyncpg.py postgresql://HOST/DATABASE.  See docs/clients.md."""

import asyncio
import sys

import asyncpg

SCHEMA = """
    CREATE EXTENSION IF NOT EXISTS cknn;
    CREATE TABLE fruit (id int PRIMARY KEY, features cvector(3) NOT NULL, kind text);
    CREATE INDEX fruit_nearest ON fruit USING cknn (features);
    SELECT cknn_create_model('fruit_kind', 'classification', 'fruit', 'features', 'kind', k => 3)"""


async def main(url: str) -> None:
    conn = await asyncpg.connect(url)
    await conn.execute(SCHEMA)

    # asyncpg asks the server for each parameter's type, so a list needs ::float8[].
    await conn.executemany("INSERT INTO fruit VALUES ($1, $2::float8[], $3)", [
        (1, [7, 7.25, 0.75], "apple"),
        (2, [7.5, 7.5, 0.75], "apple"),
        (3, [6, 8, 0.25], "lemon"),
        (4, [6, 8.5, 0.25], "lemon"),
    ])

    query = [6.1, 8.0, 0.3]
    print(await conn.fetchval("SELECT cknn_predict_label('fruit_kind', $1::float8[])", query))
    print(await conn.fetchval(
        "SELECT features::real[] FROM fruit ORDER BY features <-> $1::float8[] LIMIT 1", query
    ))
    await conn.close()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
