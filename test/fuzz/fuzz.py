"""Feeds mutated input to each decoder, which must accept it or raise an ordinary error."""

import argparse
import sys
from pathlib import Path
from random import Random
from typing import Any

import psycopg

from database import Database
from target import Target
from targets import all_targets

MAX_CORPUS = 200
MAX_FAILURES = 3


def is_ordinary(error: psycopg.Error) -> bool:
    """Not a lost connection, an internal error, or an attempt at a huge allocation"""
    return error.sqlstate is not None and not error.sqlstate.startswith(("XX", "53"))


def accepts(db: Database, target: Target, data: Any) -> bool:
    try:
        target.run(db, data)
    except psycopg.Error as error:
        is_alive = error.sqlstate and not db.connection.closed
        if is_ordinary(error) or target.is_corruption and is_alive:
            return False
        raise
    return True


def fuzz(db: Database, target: Target, seed: int, count: int) -> bool:
    rng = Random(f"{seed} {target.name}")
    corpus = list(target.seeds)
    naccepted = nfailed = 0

    for data in target.seeds:
        target.run(db, data)
    for data in target.invalid:
        assert not accepts(db, target, data), f"{target.name} accepts {data!r}"
    for _ in range(count):
        data = rng.choice(rng.choice([target.seeds, corpus]))
        for _ in range(rng.choice([1, 1, 1, 2, 2, 4])):
            data = target.mutate(rng, data)[:target.max_length]
        try:
            # What was accepted leads deeper than what was not.
            if accepts(db, target, data):
                naccepted += 1
                corpus = corpus[-MAX_CORPUS:] + [data]
        except (psycopg.Error, AssertionError) as error:
            print(f"{target.name}: FAILED on {data!r}\n  {error!r}")
            nfailed += 1
            if db.connection.closed or nfailed == MAX_FAILURES:
                return False
    print(f"{target.name}: {naccepted} of {count} accepted", flush=True)
    return nfailed == 0 and (naccepted == count if target.takes_all else 0 < naccepted < count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=1000, help="inputs for each cheap target")
    parser.add_argument("--only", default="", help="a part of the targets' names")
    options = parser.parse_args()

    failed = []
    print(f"Seed {options.seed}")
    with Database() as db:
        db.run(Path(__file__).with_name("setup.sql").read_text())
        targets = [target for target in all_targets(db) if options.only in target.name]
        if not targets:
            sys.exit(f"No target's name has {options.only!r} in it.")
        for target in targets:
            if not fuzz(db, target, options.seed, options.count // target.cost):
                failed.append(target.name)
            if db.connection.closed:
                break
    if failed:
        sys.exit(f"Failed with --seed {options.seed} --count {options.count}: {', '.join(failed)}")


if __name__ == "__main__":
    main()
