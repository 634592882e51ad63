"""NumPy arrays as cvector, for psycopg 3.  See docs/clients.md."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import Connection
from psycopg.adapt import Buffer, Dumper, Loader
from psycopg.pq import Format
from psycopg.types import TypeInfo

# The low half of the number of elements, then the high half.
HEADER = struct.Struct(">HH")


class BinaryDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: NDArray[Any]) -> bytes:
        if obj.ndim != 1:
            raise ValueError(f"a vector must be one-dimensional, not of shape {obj.shape}")
        high, low = divmod(len(obj), 65536)
        return HEADER.pack(low, high) + obj.astype(">f4", casting="same_kind").tobytes()


class BinaryLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> NDArray[np.float32]:
        return np.frombuffer(data, ">f4", offset=HEADER.size).astype(np.float32)


class TextLoader(Loader):
    def load(self, data: Buffer) -> NDArray[np.float32]:
        return np.array(bytes(data)[1:-1].split(b","), np.float32)


def register_cvector(conn: Connection[Any]) -> None:
    """On this connection, send each array as a cvector, and read each cvector as an array."""
    info = TypeInfo.fetch(conn, "cvector")
    if info is None:
        raise LookupError("no type cvector: run CREATE EXTENSION cknn, or check search_path")
    info.register(conn)
    type_oid = info.oid

    class VectorDumper(BinaryDumper):
        oid = type_oid

    conn.adapters.register_dumper(np.ndarray, VectorDumper)
    conn.adapters.register_loader(type_oid, BinaryLoader)
    conn.adapters.register_loader(type_oid, TextLoader)
