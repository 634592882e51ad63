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
VECTOR = np.dtype([("dims", ">u2"), ("unused", ">u2"), ("values", ">f4", PIXELS)])
COPY_ROW = np.dtype([
    ("nfields", ">i2"),
    ("id_nbytes", ">i4"), ("id", ">i4"),
    ("pixels_nbytes", ">i4"), ("pixels", VECTOR),
    ("label_nbytes", ">i4"), ("label", ">i4"),
])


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


def _read_idx(name: str, header_nbytes: int) -> Bytes:
    data = gzip.decompress((FOLDER / name).read_bytes())
    return np.frombuffer(data, np.uint8, offset=header_nbytes)


def _load_split(cursor: psycopg.Cursor[Any], split: Split) -> None:
    table = sql.Identifier(split)
    cursor.execute(sql.SQL(
        "CREATE TABLE {} (id int PRIMARY KEY, pixels cvector({}), label int)"
    ).format(table, PIXELS))
    # FREEZE spares the first scan from rewriting every page.
    statement = sql.SQL("COPY {} FROM STDIN (FORMAT binary, FREEZE)").format(table)
    with cursor.copy(statement) as copy:
        copy.write(COPY_HEADER)
        copy.write(_copy_rows(*read(split)))
        copy.write(COPY_TRAILER)
    cursor.execute(sql.SQL("ANALYZE {}").format(table))


def _copy_rows(images: Bytes, labels: Bytes) -> bytes:
    rows = np.zeros(len(images), COPY_ROW)
    rows["nfields"] = 3
    for field in ("id", "pixels", "label"):
        rows[f"{field}_nbytes"] = COPY_ROW[field].itemsize
    rows["id"] = np.arange(len(images))
    rows["pixels"]["dims"] = PIXELS
    rows["pixels"]["values"] = images
    rows["label"] = labels
    return rows.tobytes()


if __name__ == "__main__":
    with psycopg.connect() as connection:
        load(connection)
