"""What an experiment found, and its place in the manual."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

PATH = Path(__file__).resolve().parents[1] / "docs" / "accuracy.md"

# Text stays text, which keeps an SVG small, and a rerun writes the same bytes.
STYLE = {
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "cknn",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 4,
}


@dataclass(frozen=True)
class Target:
    experiment: str
    goal: str
    measured: str
    met: bool


@dataclass(frozen=True)
class Findings:
    tables: dict[str, str]
    targets: list[Target]


def announce(step: str) -> None:
    print(f"{step}...", file=sys.stderr)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def target_table(targets: Iterable[Target]) -> str:
    return table(
        ["Experiment", "Target", "Measured", "Met"],
        ([t.experiment, t.goal, t.measured, "yes" if t.met else "**no**"] for t in targets),
    )


@contextmanager
def plot(name: str) -> Iterator[Any]:
    """Provide the axes of docs/plots/<name>.svg."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(6, 3.2), layout="constrained")
        axes = figure.add_subplot()
        yield axes
        axes.minorticks_off()
        axes.legend()
        path = PATH.parent / "plots" / f"{name}.svg"
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def rewrite(tables: Mapping[str, str], path: Path = PATH) -> None:
    """Put each table between <!-- begin NAME --> and <!-- end -->."""
    text = path.read_text()
    for name, markdown in tables.items():
        begin = f"<!-- begin {name} -->"
        block = re.search(f"{begin}(.*?)<!-- end -->", text, re.DOTALL)
        if block is None:
            sys.exit(f"{path} has lost its marker {begin}")
        text = f"{text[:block.start(1)]}\n\n{markdown}\n\n{text[block.end(1):]}"
    path.write_text(text)
