"""Data that quantizes badly, where cknn should be no slower than with BLAS."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speed import tables, with_baseline, with_cknn
from speed.bench import Bench
from speed.data import DIMS, K, Points
from speed.report import Report, side_by_side, within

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
    blas_db = bench.connect({"cknn.kernel": "blas"})
    groups, targets = [], []
    for number, (kind, distort) in enumerate(KINDS.items()):
        random = np.random.default_rng(SEED)
        vectors = distort(random.standard_normal((rows + queries, DIMS)), random)
        labels = random.integers(10, size=len(vectors)).astype(np.uint8)
        model, test = f"model_{number}", f"test_{number}"
        for db in bench.versions:
            with_cknn.load_model(db, model, Points(vectors[:rows], labels[:rows]))
            tables.create(db, test, Points(vectors[rows:], labels[rows:]))
        truth = with_cknn.classify_batch(blas_db, model, test).labels
        blas = with_cknn.batch("cknn, blas", blas_db, model, test, truth)
        cknn = with_baseline.batch(bench, f"Batch, {kind}", model, test, truth)
        results = bench.measure([blas, *cknn.contenders], pause=False)
        groups.append(side_by_side(results, results, kind))
        targets += [within(cknn.work, results[cknn.ours], results[blas], 1), *cknn.targets(results)]

    return Report(
        "Awkward data",
        f"Seeded random data, {rows:,} rows x {queries:,} queries, d={DIMS}, k={K}, under several"
        " settings of `cknn.kernel`. Accuracy here is agreement with `blas`.",
        groups,
        targets,
    )
