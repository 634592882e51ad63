"""The same work under this cknn and under its last release."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from database import Database
from speed import with_cknn
from speed.baseline import VERSION
from speed.bench import Bench
from speed.data import Labels
from speed.report import Target, within
from speed.timing import Contender, Outcome, Result

NAME = f"cknn {VERSION}"
TOLERANCE = 1.1  # the noise between two servers that run the same code
KERNELS = ["auto", "avx2"] if "avx2" in Path("/proc/cpuinfo").read_text().split() else ["auto"]


class Versions:
    """For each kernel, a contender of each version.  Both servers must hold the same tables."""

    def __init__(
        self, bench: Bench, work: str, run: Callable[[Database], Outcome], truth: Labels | None,
        kernels: Sequence[str] = KERNELS,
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
            for kernel in kernels
        }
        self.contenders = [each for pair in self.by_kernel.values() for each in pair]
        self.ours = self.contenders[0]

    def targets(self, results: Mapping[Contender, Result]) -> list[Target]:
        """This version must be no slower, and give the same answers if the work has any."""
        if len(self.by_kernel["auto"]) == 1:
            reason = "not measured: the history lacks it"
            return [Target(self.work, f"Compared with {NAME}", reason, False)]
        targets = [
            no_slower(_under(self.work, kernel), results[ours], results[old])
            for kernel, (ours, old) in self.by_kernel.items()
        ]
        if results[self.ours].labels is not None:
            targets.append(self._same_answers(results))
        return targets

    def _same_answers(self, results: Mapping[Contender, Result]) -> Target:
        first, *others = (np.asarray(results[each].labels) for each in self.contenders)
        same = all(np.array_equal(first, other, equal_nan=True) for other in others)
        measured = f"all {len(first):,} equal" if same else "some differ"
        return Target(self.work, f"The answers of {NAME}", measured, same)


def batch(bench: Bench, work: str, model: str, queries: str, truth: Labels | None) -> Versions:
    return Versions(bench, work, lambda db: with_cknn.classify_batch(db, model, queries), truth)


def no_slower(work: str, ours: Result, old: Result) -> Target:
    return replace(
        within(work, ours, old, TOLERANCE), goal=f"No slower than {NAME}, within {TOLERANCE}x"
    )


def _under(name: str, kernel: str) -> str:
    return name if kernel == "auto" else f"{name}, {kernel}"
