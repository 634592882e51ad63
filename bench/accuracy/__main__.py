"""Runs the sections, on the server of tools/with-server, and rewrites their parts of the page."""

import sys
import time

import page
from accuracy import arguments
from accuracy.datasets import Catalog
from paper import models

PATH = page.PATH.with_name("training-accuracy.md")


def main() -> None:
    given = arguments.parse()
    catalog = Catalog(given.folder, given.sets)
    targets = []
    # This creates the extension, before several processes could try to.
    with models.connect():
        for section in given.only:
            start = time.perf_counter()
            findings = arguments.SECTIONS[section](catalog)
            print(f"\n## {section}, in {time.perf_counter() - start:.0f} s")
            print(*findings.tables.values(), sep="\n\n", end="\n\n", flush=True)
            if catalog.is_whole:
                page.rewrite(findings.tables, PATH)
            targets += findings.targets
    print(page.target_table(targets))
    if not all(target.met for target in targets):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
