"""The command line.  Run as a script, it only checks its arguments and the data's folder."""

import argparse
import os
from pathlib import Path

from accuracy.datasets import Catalog
from speed.sections import SECTIONS

DEFAULT_PLOT = Path(__file__).resolve().parents[2] / "build" / "bench.svg"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def image_file(text: str) -> Path:
    if Path(text).suffix not in (".svg", ".png"):
        raise argparse.ArgumentTypeError("must end in .svg or .png")
    return Path(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/bench", description="Times cknn beside its peers, and prints Markdown."
    )
    parser.add_argument(
        "--rounds", type=positive, default=5, metavar="N",
        help="timed runs of each contender (default: %(default)s)",
    )
    parser.add_argument(
        "--only", nargs="+", choices=SECTIONS, default=list(SECTIONS), metavar="SECTION",
        help="any of: %(choices)s",
    )
    parser.add_argument(
        "--plot", type=image_file, default=DEFAULT_PLOT, metavar="FILE",
        help="an .svg or .png to write (default: build/bench.svg)",
    )
    parser.add_argument(
        "--data", default=os.environ.get("DATA"), metavar="FOLDER",
        help="the files that docs/training-accuracy.md lists; some sections are skipped without",
    )
    parser.add_argument(
        "--quick", action="store_true",
        help="use a twentieth of the data, which only shows that the benchmark works",
    )
    return parser.parse_args()


if __name__ == "__main__":
    if folder := parse().data:
        Catalog(folder)
