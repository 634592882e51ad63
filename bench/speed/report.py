"""What a section found, and its Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import page
from speed.timing import Contender, Result


@dataclass(frozen=True)
class Target:
    work: str
    goal: str
    measured: str
    met: bool


@dataclass(frozen=True)
class Report:
    """Each result's ratio is to the first of its group."""

    title: str
    description: str
    groups: Sequence[Iterable[Result]]
    targets: Sequence[Target]
    # For each kind of work and each contender, its seconds by the number of cores
    curves: Mapping[str, Mapping[str, Mapping[int, float]]] = field(default_factory=dict)


def side_by_side(
    results: Mapping[Contender, Result], contenders: Iterable[Contender], work: str
) -> list[Result]:
    """Return a group whose names also tell the work, for a report that has several."""
    return [replace(results[each], name=f"{each.name}: {work}") for each in contenders]


def faster(work: str, ours: Result, peer: Result, factor: float) -> Target:
    ratio = peer.median / ours.median
    return Target(work, f"{factor:g}x as fast as {peer.name}", f"{ratio:.2f}x", ratio >= factor)


def within(work: str, ours: Result, base: Result, factor: float) -> Target:
    ratio = ours.median / base.median
    goal = f"At most {factor:g}x the time of {base.name}"
    return Target(work, goal, f"{ratio:.2f}x", ratio <= factor)


def duration(seconds: float) -> str:
    if seconds < 1e-4:
        return f"{seconds * 1000:.3f} ms"
    value, unit = (seconds, "s") if seconds >= 1 else (seconds * 1000, "ms")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def section(report: Report) -> str:
    rows = []
    for group in report.groups:
        first, *others = group
        rows += [_result_row(result, first) for result in (first, *others)]
    results = page.table(["Contender", "Median", "Range", "Ratio", "Accuracy", "Notes"], rows)
    return f"## {report.title}\n\n{report.description}\n\n{results}\n"


def summary(reports: Sequence[Report], setup: Mapping[str, str]) -> str:
    targets = page.table(
        ["Work", "Target", "Measured", "Met"],
        (
            [target.work, target.goal, target.measured, "yes" if target.met else "**no**"]
            for report in reports
            for target in report.targets
        ),
    )
    parts = page.table(["Part", "Details"], setup.items())
    return f"## Targets\n\n{targets}\n\n## Setup\n\n{parts}\n"


def _result_row(result: Result, base: Result) -> list[str]:
    return [
        result.name,
        duration(result.median),
        f"{duration(min(result.seconds))} to {duration(max(result.seconds))}",
        f"{result.median / base.median:.2f}",
        "" if result.accuracy is None else f"{result.accuracy:.4f}",
        result.note,
    ]
