"""Fashion-MNIST, from Debian's dataset-fashion-mnist package.

Run as a script, it loads the data into the database that PGHOST etc. name.
"""

import gzip
import struct
from pathlib import Path
from typing import Any, Literal

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg import sql

Split = Literal["train", "test"]
Bytes = NDArray[np.uint8]

FOLDER = Path("/usr/share/datasets/fashion-mnist")
FILE_PREFIXES: dict[Split, str] = {"train": "train", "test": "t10k"}
PIXELS = 784

COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + struct.pack(">ii", 0, 0)
COPY_TRAILER = struct.pack(">h", -1)
# libpq moves what is left of its buffer after each send, so one big write is quadratic.
COPY_CHUNK_NBYTES = 128 * 1024


def read(split: Split) -> tuple[Bytes, Bytes]:
    """Return a split's images, one to a row, and their labels."""
    prefix = FILE_PREFIXES[split]
    images = _read_idx(f"{prefix}-images-idx3-ubyte.gz", header_nbytes=16)
    labels = _read_idx(f"{prefix}-labels-idx1-ubyte.gz", header_nbytes=8)
    return images.reshape(-1, PIXELS), labels


def load(conn: psycopg.Connection[Any]) -> None:
    """Create the tables train and test.  A row's id is its index in read()."""
    with conn.transaction(), conn.cursor() as cursor:
        cursor.execute("CREATE EXTENSION IF NOT EXISTS cknn")
        for split in FILE_PREFIXES:
            _load_split(cursor, split)


def copy_vectors(
    cursor: psycopg.Cursor[Any], table: str, vectors: NDArray[Any], labels: NDArray[Any]
) -> None:
    """Fill a table of (int, vector, int) with each vector's index, itself and its label.

    The vector column may be a cvector or pgvector's.  Labels that are floats need a real
    column.  The table must have been created in this transaction, because FREEZE spares
    the first scan from rewriting every page.
    """
    statement = sql.SQL("COPY {} FROM STDIN (FORMAT binary, FREEZE)")
    step = max(1, COPY_CHUNK_NBYTES // (4 * vectors.shape[1]))
    with cursor.copy(statement.format(sql.Identifier(table))) as copy:
        copy.write(COPY_HEADER)
        for start in range(0, len(vectors), step):
            chunk = slice(start, start + step)
            copy.write(_copy_rows(start, vectors[chunk], labels[chunk]))
        copy.write(COPY_TRAILER)


def _read_idx(name: str, header_nbytes: int) -> Bytes:
    data = gzip.decompress((FOLDER / name).read_bytes())
    return np.frombuffer(data, np.uint8, offset=header_nbytes)


def _load_split(cursor: psycopg.Cursor[Any], split: Split) -> None:
    table = sql.Identifier(split)
    cursor.execute(sql.SQL(
        "CREATE TABLE {} (id int PRIMARY KEY, pixels cvector({}), label int)"
    ).format(table, PIXELS))
    copy_vectors(cursor, split, *read(split))
    cursor.execute(sql.SQL("ANALYZE {}").format(table))


def _copy_rows(first_id: int, vectors: NDArray[Any], labels: NDArray[Any]) -> bytes:
    count, dims = vectors.shape
    vector = np.dtype([("dims", ">u2"), ("unused", ">u2"), ("values", ">f4", (dims,))])
    row = np.dtype([
        ("nfields", ">i2"),
        ("id_nbytes", ">i4"), ("id", ">i4"),
        ("vector_nbytes", ">i4"), ("vector", vector),
        ("label_nbytes", ">i4"), ("label", ">f4" if labels.dtype.kind == "f" else ">i4"),
    ])
    rows = np.zeros(count, row)
    rows["nfields"] = 3
    for field in ("id", "vector", "label"):
        rows[f"{field}_nbytes"] = row[field].itemsize
    rows["id"] = np.arange(first_id, first_id + count)
    rows["vector"]["dims"] = dims
    rows["vector"]["values"] = vectors
    rows["label"] = labels
    return rows.tobytes()


if __name__ == "__main__":
    with psycopg.connect() as connection:
        load(connection)
