"""Times contenders in turn, so that a change in the machine's load hits them all."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.uint8]


@dataclass(frozen=True)
class Contender:
    name: str
    predict: Callable[[], Labels]


@dataclass(frozen=True)
class Result:
    name: str
    accuracy: float
    seconds: list[float]


def measure(contenders: Sequence[Contender], truth: Labels, rounds: int) -> list[Result]:
    """Score one untimed run of each contender, which warms its caches, then time it."""
    results = [Result(c.name, float(np.mean(c.predict() == truth)), []) for c in contenders]
    for _ in range(rounds):
        for contender, result in zip(contenders, results):
            start = time.perf_counter()
            contender.predict()
            result.seconds.append(time.perf_counter() - start)
    return results


def print_table(results: Sequence[Result]) -> None:
    """Print a row for each result, with its median as a multiple of the first one's."""
    baseline = statistics.median(results[0].seconds)
    print(f"{'':26}{'accuracy':>10}{'median s':>10}{'min s':>8}{'max s':>8}{'ratio':>8}")
    for result in results:
        median = statistics.median(result.seconds)
        print(
            f"{result.name:26}{result.accuracy:10.4f}{median:10.3f}"
            f"{min(result.seconds):8.3f}{max(result.seconds):8.3f}{median / baseline:8.2f}"
        )
