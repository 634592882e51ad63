"""Fixtures.  The server of tools/with-server is the coordinator."""

from contextlib import ExitStack

import pytest

from cluster import extra_server
from sharded import SETTINGS, Sharded


@pytest.fixture(scope="session")
def shards():
    with extra_server("shard0", SETTINGS) as first, extra_server("shard1", SETTINGS) as second:
        yield [first, second]


@pytest.fixture
def db(shards):
    """A new connection to the coordinator.  What it creates on any server is dropped."""
    with ExitStack() as stack:
        db = stack.enter_context(Sharded(shards))
        stack.callback(db.drop_everything)
        db.install()
        yield db
