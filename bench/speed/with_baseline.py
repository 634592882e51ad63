"""The same work under this cknn and under 0.1.0."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from database import Database
from speed import with_cknn
from speed.baseline import VERSION
from speed.bench import Bench
from speed.data import Labels
from speed.report import Target, faster, within
from speed.timing import Contender, Outcome, Result

NAME = f"cknn {VERSION}"
TOLERANCE = 1.05
KERNELS = ["auto", "avx2"] if "avx2" in Path("/proc/cpuinfo").read_text().split() else ["auto"]


class Versions:
    """For each kernel, a contender of each version.  Both servers must hold the same tables."""

    def __init__(
        self, bench: Bench, work: str, run: Callable[[Database], Outcome], truth: Labels | None
    ) -> None:
        self.work = work
        self.by_kernel = {
            kernel: [
                Contender(
                    _under(name, kernel),
                    partial(run, bench.connect({"cknn.kernel": kernel}, db.server)),
                    truth,
                )
                for name, db in zip(["cknn", NAME], bench.versions)
            ]
            for kernel in KERNELS
        }
        self.contenders = [each for pair in self.by_kernel.values() for each in pair]
        self.ours = self.contenders[0]

    def targets(
        self, results: Mapping[Contender, Result], speedup: float | None = None
    ) -> list[Target]:
        """Without a speedup, and under AVX2, it is enough to be no slower."""
        if len(self.by_kernel["auto"]) == 1:
            return [not_compared(self.work, "the history lacks it")]
        targets = []
        for kernel, pair in self.by_kernel.items():
            ours, old = (results[contender] for contender in pair)
            if speedup and kernel == "auto":
                targets.append(faster(self.work, ours, old, speedup))
            else:
                targets.append(within(_under(self.work, kernel), ours, old, TOLERANCE))
        return [*targets, self._same_answers(results)]

    def _same_answers(self, results: Mapping[Contender, Result]) -> Target:
        first, *others = (np.asarray(results[each].labels) for each in self.contenders)
        same = all(np.array_equal(first, other, equal_nan=True) for other in others)
        measured = f"all {len(first):,} equal" if same else "some differ"
        return Target(self.work, f"The answers of {NAME}", measured, same)


def batch(bench: Bench, work: str, model: str, queries: str, truth: Labels | None) -> Versions:
    return Versions(bench, work, lambda db: with_cknn.classify_batch(db, model, queries), truth)


def not_compared(work: str, reason: str) -> Target:
    return Target(work, f"Compared with {NAME}", f"not measured: {reason}", False)


def _under(name: str, kernel: str) -> str:
    return name if kernel == "auto" else f"{name}, {kernel}"
