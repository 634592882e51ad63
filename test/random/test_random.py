"""Each seed builds a source and a model, then alternates changes with checks of the answers.

| To add a      | Put an entry in                                              |
| ------------- | ------------------------------------------------------------ |
| Column type   | FEATURES, CATEGORIES or TARGETS, in columns.py               |
| Source        | SOURCES, in sources.py                                       |
| Option        | model_options.py, with any rule in its _is_valid or REFITS;  |
|               | and CHOSEN, KEPT or LOST, in training.py                     |
| Way of asking | CALLS, in calls.py                                           |
| Change        | CHANGES, in changes.py                                       |
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from calls import CALLS, QUERIES, check
from changes import change_setting, create_index, make_a_change, new_model
from cluster import Server
from columns import ENUM, LABELS, TARGETS, draw_columns
from session import Session, literal
from sources import SOURCES
from trial import Trial

SCRIPTS = Path(__file__).resolve().parents[2] / "build" / "random"
ROWS = [60, 60, 150, 150, 400, 2500]
CHANGES_PER_SEED = 6
SEEDS_FOR_ALL_ROUTES = 30
ROUTES = {"scan", "scan with workers", "index", "cache", "shards"}


@pytest.fixture
def session(shards: list[Server]) -> Iterator[Session]:
    with closing(Session(shards)) as session:
        yield session
    with closing(Session(shards)) as cleaner:
        for schema, in cleaner.run(
            "SELECT oid::regnamespace::text FROM pg_namespace"
            " WHERE nspname !~ '^(pg_|public|information_schema)'"
        ):
            cleaner.run(f"DROP SCHEMA {schema} CASCADE")
        cleaner.run_on_shards("DROP SCHEMA IF EXISTS remote CASCADE")
        cleaner.run(f"DROP TYPE IF EXISTS {ENUM}")
        cleaner.run_on_shards(f"DROP TYPE IF EXISTS {ENUM}")


def start(session: Session, seed: int) -> Trial:
    """Seeds take the sources in turn, so that even a short run has them all."""
    random, name = Random(seed), list(SOURCES)[seed % len(SOURCES)]
    task = random.choice(list(TARGETS))
    trial = Trial(session, random, task, draw_columns(random, task), SOURCES[name].traits)
    session.note(f"Seed {seed}: {name}")
    trial.do("CREATE SCHEMA $schema")
    for do in (trial.do, trial.do_on_shards):
        do(f"CREATE TYPE {ENUM} AS ENUM ({', '.join(map(literal, LABELS))})")
    trial.do(f"CREATE TABLE $queries ({trial.definitions(shuffled=True)}, PRIMARY KEY ($n))")
    trial.insert("$queries", QUERIES)
    SOURCES[name].create(trial, random.choice(ROWS))
    # A scope that no training row has
    trial.do("UPDATE $queries SET $tenant = '7' WHERE $n = 3")
    new_model(trial)
    change_setting(trial)
    if trial.chance(0.5):
        create_index(trial)
    return trial


def run(trial: Trial, routes: Counter[str]) -> None:
    """A seed keeps to two ways of asking, so that each change meets what those have cached."""
    indexable = trial.random.choice(["single calls", "single calls", "small batch"])
    other = trial.random.choice([name for name in CALLS if name != indexable] + ["row by row"])
    check(trial, indexable, routes)
    check(trial, other, routes)
    for _ in range(CHANGES_PER_SEED):
        for _ in make_a_change(trial):
            check(trial, indexable, routes)
        check(trial, other, routes)


def test_seed(session: Session, seed: int, routes_by_seed: dict[int, Counter[str]]) -> None:
    routes = routes_by_seed[seed] = Counter()
    try:
        run(start(session, seed), routes)
    except Exception:
        script = SCRIPTS / f"{seed}.sql"
        SCRIPTS.mkdir(parents=True, exist_ok=True)
        script.write_text("\n".join(session.script) + "\n")
        print(*(line for line in session.script if line.startswith("--")), sep="\n")
        print(f"Its SQL is in {script}.  To run it alone: --first-seed {seed} --seeds 1")
        raise


def test_every_route_was_taken(routes_by_seed: dict[int, Counter[str]]) -> None:
    if len(routes_by_seed) < SEEDS_FOR_ALL_ROUTES:
        pytest.skip("too few seeds ran")
    routes = sum(routes_by_seed.values(), Counter[str]())
    print(f"Right answers by route: {dict(routes)}")
    assert set(routes) >= ROUTES
