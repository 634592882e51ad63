"""Fixtures.  The server of tools/with-server is not part of the cluster."""

import os
import secrets
from contextlib import ExitStack

import pytest

import sharded
from cluster import LOOPBACK, extra_server, main_server
from database import Database
from distributed import Distributed

PASSWORD = secrets.token_hex()  # of the role "reader"

SETTINGS = {
    **sharded.SETTINGS,
    "shared_preload_libraries": "citus, auto_explain",
    "citus.local_hostname": LOOPBACK,
    "citus.node_conninfo": "sslmode=disable",
    "citus.shard_count": 4,
    "citus.enable_alter_role_propagation": "off",  # each node has its own password
}


def write_passwords(path, nodes):
    """Every node connects to the others."""
    owner = path.parent.stat()
    path.touch(0o600)
    os.chown(path, owner.st_uid, owner.st_gid)
    lines = [f"{LOOPBACK}:{node.port}:*:*:{node.password}\n" for node in nodes]
    path.write_text(f"{LOOPBACK}:*:*:reader:{PASSWORD}\n" + "".join(lines))


@pytest.fixture(scope="session")
def nodes():
    """The coordinator comes first."""
    passwords = main_server().folder / "passwords"
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("PGPASSFILE", str(passwords))
        started = [stack.enter_context(extra_server(f"node{i}", SETTINGS)) for i in range(3)]
        write_passwords(passwords, started)
        for node in started:
            with Database(server=node) as db:
                db.run("CREATE EXTENSION citus")
        with Database(server=started[0]) as db:
            db.call("citus_set_coordinator_host", LOOPBACK, started[0].port)
            for worker in started[1:]:
                db.call("citus_add_node", LOOPBACK, worker.port)
            db.run("CREATE EXTENSION cknn")
            db.run(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'")
        yield started


@pytest.fixture
def db(nodes):
    """A new connection to the coordinator.  What it creates is dropped."""
    with Distributed(nodes) as db:
        db.run("CREATE SCHEMA trial; SET search_path = trial, public")
        db.run("GRANT USAGE ON SCHEMA trial TO reader")
        yield db
    with Database(server=nodes[0]) as db:
        db.run("DROP SCHEMA trial CASCADE")
