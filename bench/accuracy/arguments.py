"""The command line.  Run as a script, this only checks it, and that the files are there."""

import argparse
from collections.abc import Callable

from accuracy import confidence, cost, datasets, honesty, mixed, novelty, reported, scores, suite
from accuracy.datasets import Catalog
from page import Findings

SECTIONS: dict[str, Callable[[Catalog], Findings]] = {
    "suite": suite.run,
    "mixed": mixed.run,
    "sentences": mixed.run_calls,
    "scores": scores.run,
    "high-dim": scores.run_high_dim,
    "reported": reported.run,
    "honesty": honesty.run,
    "explain": honesty.run_explain,
    "growth": cost.run_growth,
    "confidence": confidence.run,
    "novelty": novelty.run,
    "stripes": novelty.run_stripes,
    "late": novelty.run_late,
    "batch": cost.run_batch,
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/accuracy")
    parser.add_argument("folder", help="the data, as docs/training-accuracy.md lists it")
    parser.add_argument(
        "--only", nargs="+", choices=SECTIONS, default=list(SECTIONS), metavar="SECTION",
        help=f"run and rewrite only some of: {', '.join(SECTIONS)}",
    )
    parser.add_argument(
        "--sets", nargs="+", choices=datasets.KEYS, metavar="SET",
        help=f"leave the manual alone, and use only some of: {', '.join(datasets.KEYS)}",
    )
    return parser.parse_args()


if __name__ == "__main__":
    Catalog(parse().folder)
