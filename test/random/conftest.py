"""The seeds and the servers.  The server of tools/with-server is the coordinator."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing

import pytest

from cluster import Server, extra_server
from session import Session
from sources import SHARDS

DEFAULT_SEEDS = 33


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seeds", type=int, default=DEFAULT_SEEDS, help="how many seeds to run")
    parser.addoption("--first-seed", type=int, default=0, help="the seed to start from")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "seed" in metafunc.fixturenames:
        first = metafunc.config.getoption("first_seed")
        metafunc.parametrize("seed", range(first, first + metafunc.config.getoption("seeds")))


@pytest.fixture(scope="session")
def shards() -> Iterator[list[Server]]:
    with ExitStack() as stack:
        shards = [
            stack.enter_context(extra_server(f"shard{number}", {"shared_buffers": "32MB"}))
            for number in range(SHARDS)
        ]
        with closing(Session(shards)) as session:
            session.install()
        yield shards


@pytest.fixture(scope="session")
def routes_by_seed() -> dict[int, Counter[str]]:
    """For each seed that has run, how many right answers came by each route."""
    return {}
