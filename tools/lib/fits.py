"""A reader of packed pipelines, written from docs/formats.md."""

import io
import struct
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


def _take(stream: io.BytesIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))


def _piece(stream: io.BytesIO) -> bytes:
    return stream.read(_take(stream, ">i")[0])


def _doubles(stream: io.BytesIO) -> list[float]:
    return [value for _, value in struct.iter_unpack(">id", _piece(stream)[ARRAY_HEADER_NBYTES:])]


def unpack(packed: bytes) -> Pipeline:
    stream = io.BytesIO(packed)
    pipeline = Pipeline()
    number, _, _, nlayers = _take(stream, ">2i16sB")
    assert number == 2
    for _ in range(nlayers):
        [kind] = _take(stream, "B")
        if kind == SCALE:
            pipeline.shift, pipeline.factor = _doubles(stream), _doubles(stream)
        elif kind == PROJECT:
            _piece(stream)

    while kinds := stream.read(1):
        encoding: dict[str, Any] = {}
        if kinds[0] == FILL:
            encoding = {"means": _doubles(stream), "fills_null": _take(stream, "?")[0]}
        elif kinds[0] == CATEGORY:
            _take(stream, ">i")
            encoding = {"listed": _piece(stream).decode()}
            encoding.update(zip(["buckets", "seed", "height", "flags"], _take(stream, ">2idB")))
        elif kinds[0] == VALUES:
            if _take(stream, ">iB")[1] & FOLDS:
                _piece(stream)
            encoding = {"keys": list(_take(stream, f">{_take(stream, '>di')[1]}Q"))}
        elif kinds[0] in (AMOUNT, TIME):
            if kinds[0] == TIME:
                encoding = {"zone": _piece(stream).decode(), "last_day": _take(stream, ">d")[0]}
            count = _take(stream, "?")[0] * (4 if encoding.get("zone") else 1)
            encoding["means"] = list(_take(stream, f">{count}d"))
        else:
            assert kinds[0] == 0
        pipeline.encodings.append(encoding)
    return pipeline
