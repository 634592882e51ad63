"""Fixtures.  The tests use the server that PGHOST etc. name: see tools/with-server."""

import contextlib
import zlib

import numpy as np
import pytest

from database import KERNELS, Database, scratch_database, scratch_schema

pytest.register_assert_rewrite("indexed")


@pytest.fixture(scope="session")
def database_name():
    with scratch_database() as name:
        with Database(name) as db:
            db.run("CREATE EXTENSION cknn")
            db.run(f"ALTER DATABASE {name} SET search_path = scratch, shared, public")
            db.run(f"ALTER DATABASE {name} SET jit = off")
        yield name


@pytest.fixture(scope="module")
def module_db(database_name):
    """A connection for creating what all the tests of one module read."""
    with scratch_schema(database_name, "shared") as owner:
        yield owner


@pytest.fixture
def db(database_name):
    """A new connection.  What it creates is dropped after the test."""
    with scratch_schema(database_name, "scratch"), Database(database_name) as connection:
        yield connection


@pytest.fixture
def empty_database():
    """A function that connects to a new database, without the extension."""
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(Database(stack.enter_context(scratch_database())))


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so each test sees its own data, the same on every run."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(params=KERNELS)
def kernel(request, db):
    """Runs the test under each kernel."""
    if not db.use_kernel(request.param):
        pytest.skip("the CPU lacks this kernel")
    return request.param
