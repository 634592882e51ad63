"""The extension's arithmetic, in NumPy, with the same order of operations."""

import numpy as np

LANES = 16
LN2 = 0.6931471805599453


def gaussian_matrix(input_dims, output_dims, seed):
    """Return the float4 matrix of gaussian(input_dims,output_dims,seed), a component to a row."""
    keys = _entry_keys(input_dims, output_dims, seed)
    return (_standard_normal(keys) / np.sqrt(output_dims)).astype(np.float32)


def sparse_matrix(input_dims, output_dims, seed, density):
    """Likewise for sparse(input_dims,output_dims,seed,density)."""
    bits = _mix(_entry_keys(input_dims, output_dims, seed))
    is_kept = (bits >> np.uint64(11)) / 2.0**53 < density
    signs = np.where(bits & np.uint64(1), -1, 1)
    return (signs * is_kept / np.sqrt(density * output_dims)).astype(np.float32)


def project(vectors, matrix):
    """Sum in float8, feature by feature, and round once."""
    sums = np.zeros((len(vectors), len(matrix)))
    for feature, weights in zip(_widen(vectors).T, _widen(matrix).T):
        sums += np.outer(feature, weights)
    return sums.astype(np.float32)


def euclidean(vectors, query):
    return np.sqrt(_lane_sum((_widen(vectors) - _widen(query)) ** 2))


def manhattan(vectors, query):
    return _lane_sum(np.abs(_widen(vectors) - _widen(query)))


def chebyshev(vectors, query):
    return np.abs(_widen(vectors) - _widen(query)).max(axis=1)


def cosine(vectors, query):
    a, b = _widen(vectors), _widen(query)[None]
    norms = np.sqrt(_lane_sum(a * a) * _lane_sum(b * b))
    cosines = np.divide(_lane_sum(a * b), norms, out=np.zeros(len(a)), where=norms > 0)
    return np.clip(1 - cosines, 0, 2)


def minkowski(vectors, query, power):
    """For a power other than 1 and 2."""
    gaps = np.abs(_widen(vectors) - _widen(query))
    largest, scale_exponent = np.frexp(gaps.max(axis=1))
    terms = _raise_to(np.ldexp(gaps, -scale_exponent[:, None]), power)
    total = np.cumsum(terms, axis=1)[:, -1]
    mantissa, exponent = np.frexp(total)
    root = _exp2((scale_exponent * power + exponent + _log(mantissa) / LN2) / power)
    root = root + root * (total / _raise_to(np.ldexp(root, -scale_exponent), power) - 1) / power
    return np.where(largest == 0, 0, root)


def neighbors(vectors, queries, k, distance=euclidean):
    """Return (query id, rank, id, distance) for each neighbor, with indexes for ids."""
    found = []
    for query_id, query in enumerate(queries):
        distances = distance(vectors, query)
        for rank, index in enumerate(np.argsort(distances, kind="stable")[:k], start=1):
            found.append((str(query_id), rank, str(index), distances[index]))
    return found


def _widen(vectors):
    return vectors.astype(np.float32).astype(np.float64)


def _lane_sum(terms):
    """Add term i of each row to lane i % LANES, then fold the lanes in halves."""
    lanes = np.zeros((len(terms), LANES))
    for first in range(0, terms.shape[1], LANES):
        block = terms[:, first:first + LANES]
        lanes[:, :block.shape[1]] += block
    while lanes.shape[1] > 1:
        lanes = np.add(*np.hsplit(lanes, 2))
    return lanes[:, 0]


def _entry_keys(input_dims, output_dims, seed):
    seed_key = _mix(np.array([seed % 2**64], np.uint64))
    feature_keys = _mix(seed_key + np.arange(input_dims, dtype=np.uint64))
    return _mix(feature_keys + np.arange(output_dims, dtype=np.uint64)[:, None])


def _mix(x):
    """One step of SplitMix64."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def _log(x):
    mantissa, exponent = np.frexp(x)
    small = mantissa < 0.75
    mantissa, exponent = np.where(small, 2 * mantissa, mantissa), exponent - small
    t = (mantissa - 1) / (mantissa + 1)
    series = 0
    for n in range(19, 0, -2):
        series = series * (t * t) + 1 / n
    return 2 * t * series + exponent * LN2


def _exp2(x):
    whole = np.floor(x + 0.5)
    t = (x - whole) * LN2
    series = 1
    for n in range(13, 0, -1):
        series = 1 + series * t * (1 / n)
    return np.ldexp(series, whole.astype(int))


def _raise_to(x, power):
    if power != int(power):
        return np.where(x == 0, 0, _exp2(power * _log(x) / LN2))
    result = np.ones_like(x)
    for bit in reversed(f"{int(power):b}"):
        result, x = result * x if bit == "1" else result, x * x
    return result


def _standard_normal(keys):
    """Marsaglia's polar method.  A key that misses the unit disc tries key + 1."""
    bits = _mix(keys)
    u = ((bits >> np.uint64(32)) + 0.5) / 2**31 - 1
    v = ((bits & np.uint64(0xFFFFFFFF)) + 0.5) / 2**31 - 1
    s = u * u + v * v
    hit = s < 1
    normals = np.empty(keys.shape)
    normals[hit] = u[hit] * np.sqrt(-2 * _log(s[hit]) / s[hit])
    if not hit.all():
        normals[~hit] = _standard_normal(keys[~hit] + np.uint64(1))
    return normals
