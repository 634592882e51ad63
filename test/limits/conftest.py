"""Fixtures.  A backend's peak memory only rises, so each test gets a new one."""

from collections.abc import Iterator

import pytest

from database import Database, scratch_schema

OPTIONS = "-c search_path=scratch,public -c jit=off -c max_parallel_workers_per_gather=0"


@pytest.fixture(scope="module")
def module_db() -> Iterator[Database]:
    """A connection for creating what the tests of one module read."""
    with scratch_schema(None, "scratch") as owner:
        owner.run("CREATE EXTENSION IF NOT EXISTS cknn SCHEMA public")
        yield owner


@pytest.fixture
def db(module_db: Database) -> Iterator[Database]:
    """A new backend, which has cknn loaded and does all its work itself."""
    with Database(options=OPTIONS) as connection:
        connection.run("SELECT cknn_dims(0)")
        yield connection
