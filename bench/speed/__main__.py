"""Runs the chosen sections.  Markdown goes to stdout, and progress to stderr."""

import os
import platform
import re
import sys
from contextlib import closing
from pathlib import Path

from speed import options, plot, report, server
from speed.bench import Bench, Skipped
from speed.sections import SECTIONS


def describe_cpu() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs"


def main() -> None:
    chosen = options.parse()
    server.prepare()
    setup = {"CPU": describe_cpu(), **server.describe()}
    reports = []
    for name in chosen.only:
        print(f"Running {name}...", file=sys.stderr)
        with closing(Bench(chosen.rounds, chosen.quick, chosen.data)) as bench:
            try:
                reports.append(SECTIONS[name](bench))
            except Skipped as reason:
                setup[f"Section `{name}`"] = f"**Skipped**: {reason}"
                print(f"Skipped {name}: {reason}.", file=sys.stderr)
                continue
            setup.update(bench.setup)
        print(report.section(reports[-1]), flush=True)

    setup["Times"] = f"Medians of {chosen.rounds} interleaved rounds, after one that warms up"
    print(report.summary(reports, setup))
    if reports:
        plot.save(reports, chosen.plot)
        print(f"Wrote {chosen.plot}", file=sys.stderr)


if __name__ == "__main__":
    main()
