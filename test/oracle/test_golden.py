"""The hashes that the unit tests expect on every CPU are those of NumPy's results."""

import re
import zlib
from pathlib import Path

import numpy as np

import reference

SOURCE = Path(__file__).parent.parent / "unit" / "test_golden.c"
DIMS = [1, 15, 16, 17, 130, 784]
NROWS = 20


def crc(arrays):
    return zlib.crc32(b"".join(array.tobytes() for array in arrays))


def ragged_rows(ndims):
    values = reference.gaussian_matrix(NROWS, ndims, ndims).T.ravel()
    return np.ldexp(values, np.arange(len(values)) * 7 % 25 - 12).reshape(NROWS, ndims)


def distances_crc(distance):
    return crc(distance(rows, query) for rows in map(ragged_rows, DIMS) for query in rows)


def expected_hashes():
    return {
        "GAUSSIAN": crc(reference.gaussian_matrix(784, 128, seed).T for seed in [42, -2**63]),
        "SPARSE": crc(reference.sparse_matrix(784, 128, 42, d).T for d in [1, 1 / 3, 0.01]),
        "PROJECTION": crc(
            reference.project(ragged_rows(p), reference.gaussian_matrix(p, d, 42))
            for p in DIMS for d in DIMS[:-1]
        ),
        "EUCLIDEAN": distances_crc(reference.euclidean),
        "COSINE": distances_crc(reference.cosine),
        "MANHATTAN": distances_crc(reference.manhattan),
        "CHEBYSHEV": distances_crc(reference.chebyshev),
        "MINKOWSKI_WHOLE": distances_crc(lambda a, b: reference.minkowski(a, b, 3)),
        "MINKOWSKI_FRACTION": distances_crc(lambda a, b: reference.minkowski(a, b, 1.5)),
    }


def test_golden_hashes_are_numpys():
    written = dict(re.findall(r"#define GOLDEN_(\w+) (\w+)", SOURCE.read_text()))
    assert written == {name: f"0x{value:08X}" for name, value in expected_hashes().items()}
