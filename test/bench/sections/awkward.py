"""Data that quantizes badly, where the chosen kernel should be no slower than BLAS."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import with_cknn
from bench import Bench
from data import DIMS, K, Points
from report import Report, within

ROWS = 20_000
QUERIES = 2_000
SEED = 42

# Each turns standard normal vectors into its kind of data.
KINDS: dict[str, Callable[[NDArray[np.float64], np.random.Generator], Any]] = {
    "one huge feature": lambda x, _: x * np.array([1e6] + [1] * (DIMS - 1)),
    "far-apart clusters": lambda x, random: x + 1e4 * x[random.integers(10, size=len(x))],
    "many duplicates": lambda x, random: x[random.integers(20, size=len(x))],
    "values near 1e38": lambda x, _: np.clip(x, -3, 3) * 1e38,
    "values near 1e-38": lambda x, _: x * 1e-38,
}


def run(bench: Bench) -> Report:
    rows, queries = bench.size(ROWS), bench.size(QUERIES)
    connections = {name: bench.connect({"cknn.kernel": name}) for name in ("blas", "auto")}
    pairs = {}
    for number, (kind, distort) in enumerate(KINDS.items()):
        random = np.random.default_rng(SEED)
        vectors = distort(random.standard_normal((rows + queries, DIMS)), random)
        labels = random.integers(10, size=len(vectors)).astype(np.uint8)
        model, test = f"model_{number}", f"test_{number}"
        with_cknn.load_model(bench.db, model, Points(vectors[:rows], labels[:rows]))
        bench.db.create_table(test, Points(vectors[rows:], labels[rows:]))
        truth = with_cknn.classify_batch(connections["blas"], model, test).labels
        pairs[kind] = [
            with_cknn.batch(f"cknn {kernel}, {kind}", db, model, test, truth)
            for kernel, db in connections.items()
        ]

    results = bench.measure([contender for pair in pairs.values() for contender in pair])
    return Report(
        "Awkward data",
        f"Seeded random data, {rows:,} rows x {queries:,} queries, d={DIMS}, k={K}, under two"
        " settings of `cknn.kernel`. Accuracy here is agreement with `blas`.",
        [[results[contender] for contender in pair] for pair in pairs.values()],
        [
            within(f"Batch, {kind}", results[auto], results[blas], 1)
            for kind, (blas, auto) in pairs.items()
        ],
    )
