"""Runs every experiment, on the server of tools/with-server, and rewrites the page."""

import sys

import page
from paper import high_dim, inputs, mnist, models, rates


def main() -> None:
    given = inputs.read(sys.argv[1])
    with models.connect() as db:
        findings = [
            mnist.run(db, given.mnist), high_dim.run(db, given.high_dim), rates.run(db)
        ]
    targets = [target for finding in findings for target in finding.targets]
    page.rewrite({name: text for finding in findings for name, text in finding.tables.items()})
    print(page.target_table(targets))
    print(f"Wrote {page.PATH}", file=sys.stderr)
    if not all(target.met for target in targets):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
