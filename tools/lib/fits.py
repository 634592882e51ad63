"""Reads packed pipelines, and writes their parts, as docs/formats.md says."""

import io
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

SCALE, CENTER, PROJECT = range(3)
FILL, CATEGORY, VALUES, WORDS, AMOUNT, TIME = range(1, 7)
FOLDS = 4
ARRAY_HEADER_NBYTES = 20


@dataclass
class Pipeline:
    shift: list[float] = field(default_factory=list)
    factor: list[float] = field(default_factory=list)
    encodings: list[dict[str, Any]] = field(default_factory=list)


def piece(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data


def doubles(numbers: Sequence[float]) -> bytes:
    """A piece that holds a float8[]"""
    header = struct.pack(">5i", 1, 0, 701, len(numbers), 1)
    return piece(header + b"".join(piece(struct.pack(">d", number)) for number in numbers))


def _take(stream: io.BytesIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))


def _take_piece(stream: io.BytesIO) -> bytes:
    return stream.read(_take(stream, ">i")[0])


def _take_doubles(stream: io.BytesIO) -> list[float]:
    elements = _take_piece(stream)[ARRAY_HEADER_NBYTES:]
    return [value for _, value in struct.iter_unpack(">id", elements)]


def unpack(packed: bytes) -> Pipeline:
    stream = io.BytesIO(packed)
    pipeline = Pipeline()
    number, _, _, nlayers = _take(stream, ">2i16sB")
    assert number == 2
    for _ in range(nlayers):
        [kind] = _take(stream, "B")
        if kind == SCALE:
            pipeline.shift, pipeline.factor = _take_doubles(stream), _take_doubles(stream)
        elif kind == PROJECT:
            _take_piece(stream)

    while kinds := stream.read(1):
        encoding: dict[str, Any] = {}
        if kinds[0] == FILL:
            encoding = {"means": _take_doubles(stream), "fills_null": _take(stream, "?")[0]}
        elif kinds[0] == CATEGORY:
            _take(stream, ">i")
            encoding = {"listed": _take_piece(stream).decode()}
            encoding.update(zip(["buckets", "seed", "height", "flags"], _take(stream, ">2idB")))
        elif kinds[0] == VALUES:
            if _take(stream, ">iB")[1] & FOLDS:
                _take_piece(stream)
            encoding = {"keys": list(_take(stream, f">{_take(stream, '>di')[1]}Q"))}
        elif kinds[0] in (AMOUNT, TIME):
            if kinds[0] == TIME:
                encoding = {
                    "zone": _take_piece(stream).decode(), "last_day": _take(stream, ">d")[0],
                }
            count = _take(stream, "?")[0] * (4 if encoding.get("zone") else 1)
            encoding["means"] = list(_take(stream, f">{count}d"))
        else:
            assert kinds[0] == 0
        pipeline.encodings.append(encoding)
    return pipeline
