"""Random small changes to bytes, text and JSON, biased towards the edges of ranges."""

import json
import math
import re
import struct
from random import Random
from typing import Any

INTEGERS = [
    0, 1, 2, 3, 4, 5, -1, 63, 64, 65, 127, 255, 256, 1000, 1001, 32767, 32768, 65535, 65536,
    100_000, 100_001, 100_002, 1_000_000, 1_000_001, 2**23, 2**27, 2**29, 2**30, 2**31 - 1,
    -2**31, 2**32 - 1, 2**32, 2**63 - 1, -2**63, 2**64,
]
FLOAT4S = [0.0, -0.0, 0.5, 1.0, -1.0, 1.5, 1e-9, 1e-45, 1e-38, 3.4e38, -3.4e38]
FLOAT8S = FLOAT4S + [3.5e38, 1e-50, 5e-324, 1e-308, 1e154, 1.7e308, -1.7e308]
NOT_FINITE = [math.nan, math.inf, -math.inf]
NUMBERS = [str(x) for x in INTEGERS + FLOAT8S] + [
    "1e999", "1e-999", "0x1p3", "NaN", "-Infinity", "+1", ".5", "5.", "1e", "1_0", "9" * 400
]
TOKENS = list("[]{}(),;.:-+eE\"'\\% \t\n\x01é−😀") + ["...", "null", "true", "%s%n", "matrix("]
WORDS = [
    "", "classification", "regression", "gaussian", "sparse", "pca", "cosine", "correlation",
    "manhattan", "chebyshev", "minkowski(3)", "uniform", "distance", "balanced", "standard",
    "{3,2,1}", "[1,2,3]", "gaussian(3,2,1)", "id > 3",
]
KEYS = [
    "format", "task", "k", "input_dims", "metric", "weights", "candidates", "max_distance",
    "sample_seed", "shift", "factor", "class_sizes", "projection", "dims", "seed", "method",
    "class_weights", "scale", "filter", "id", "scope_by", "a", "b", "x",
]
NUMBER = re.compile(r"-?\d+(\.\d*)?(e[-+]?\d+)?")


def _span(rng: Random, length: int) -> tuple[int, int]:
    start = rng.randint(0, length)
    return start, min(length, start + rng.choice([0, 1, 1, 2, 4, 8, length]))


def mutate_bytes(rng: Random, data: bytes) -> bytes:
    start, end = _span(rng, len(data))
    order = rng.choice("<>")
    match rng.randrange(8):
        case 0:
            return data[:start] + rng.randbytes(rng.randrange(5)) + data[end:]
        case 1:
            return data[:end] + data[start:]
        case 2:
            patch = bytes(byte ^ 1 << rng.randrange(8) for byte in data[start:start + 1])
        case 3:
            patch = struct.pack(order + "f", rng.choice(FLOAT4S + NOT_FINITE))
        case 4:
            patch = struct.pack(order + "d", rng.choice(FLOAT8S + NOT_FINITE))
        case _:
            code, nbits = rng.choice([("H", 16), ("I", 32), ("I", 32), ("Q", 64)])
            patch = struct.pack(order + code, rng.choice(INTEGERS) % 2**nbits)
    if rng.random() < 0.5:
        start -= start % 4
    return data[:start] + patch + data[start + len(patch):]


def mutate_text(rng: Random, text: str) -> str:
    start, end = _span(rng, len(text))
    numbers = list(NUMBER.finditer(text))
    match rng.randrange(6):
        case 0:
            patch = ""
        case 1:
            patch = text[start:end] * rng.choice([2, 2, 3, 50])
        case 2 | 3 if numbers:
            start, end = rng.choice(numbers).span()
            patch = rng.choice(NUMBERS)
        case _:
            patch = rng.choice(TOKENS)
    return text[:start] + patch + text[end:]


def _any_value(rng: Random) -> Any:
    numbers = [rng.choice(FLOAT8S) for _ in range(rng.randrange(5))]
    scalars: list[Any] = [None, True, rng.choice(INTEGERS), rng.choice(FLOAT8S), rng.choice(WORDS)]
    return rng.choice(scalars + [numbers, [numbers], {"k": numbers}])


def _mutate_value(rng: Random, value: Any) -> Any:
    roll = rng.random()
    if roll < 0.05 or not value and roll < 0.5:
        return _any_value(rng)
    if isinstance(value, dict):
        key = rng.choice(list(value) if value and roll < 0.75 else KEYS)
        if roll < 0.15:
            return {name: member for name, member in value.items() if name != key}
        return {**value, key: _mutate_value(rng, value.get(key))}
    if isinstance(value, list) and value:
        i = rng.randrange(len(value))
        copies = rng.choice([0, 1, 1, 1, 2])
        return value[:i] + [_mutate_value(rng, value[i])] * copies + value[i + 1:]
    if isinstance(value, str):
        return mutate_text(rng, value) if roll < 0.7 else rng.choice(WORDS)
    if isinstance(value, (int, float)) and roll < 0.8:
        return rng.choice(INTEGERS) if isinstance(value, int) else rng.choice(FLOAT8S)
    return _any_value(rng)


def mutate_json(rng: Random, text: str) -> str:
    """Mostly keep the syntax valid, or only PostgreSQL's own parser would be tested."""
    if rng.random() < 0.1:
        return mutate_text(rng, text)
    try:
        return json.dumps(_mutate_value(rng, json.loads(text)), ensure_ascii=False)
    except ValueError:
        return mutate_text(rng, text)
