"""Fixtures.  Every client is given the server that tools/with-server started."""

import os
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest
from psycopg.rows import tuple_row

from cluster import main_server
from database import Database, scratch_database

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "docs/examples"
JDBC_DRIVER = "/usr/share/java/postgresql.jar"
SERVER = {"host": main_server().folder, "port": main_server().port, "user": os.environ["PGUSER"]}


@pytest.fixture
def database(monkeypatch):
    """The name of a new, empty database, whose planner takes an index wherever it can."""
    with scratch_database() as name:
        with Database() as admin:
            admin.run(f"ALTER DATABASE {name} SET enable_seqscan = off")
        monkeypatch.setenv("PGDATABASE", name)
        yield name


@pytest.fixture
def url(database):
    return f"postgresql:///{database}?{urlencode(SERVER)}"


@pytest.fixture
def conn(database):
    """A connection of psycopg's, with its default rows."""
    with Database(database, row_factory=tuple_row) as db:
        yield db.connection


@pytest.fixture
def fruit(conn):
    """From [6, 8, 0.5], the nearest row is 3 by both metrics, and the nearest three vote apple."""
    conn.execute("""
        CREATE EXTENSION cknn;
        CREATE TABLE fruit (id int PRIMARY KEY, x cvector(3), kind text);
        INSERT INTO fruit VALUES (1, '[7,7,1]', 'apple'), (2, '[8,7,1]', 'apple'),
                                 (3, '[6,8,0]', 'lemon'), (4, '[1,9,0]', 'lemon');
        CREATE INDEX by_length ON fruit USING cknn (x);
        CREATE INDEX by_angle ON fruit USING cknn (x cvector_cosine_ops);
        SELECT cknn_create_model('kind', 'classification', 'fruit', 'x', 'kind', k => 1)""")


@pytest.fixture
def run(database):
    """A function that runs a command among the examples, and returns the lines that it prints."""
    def run_command(*command):
        done = subprocess.run(command, cwd=EXAMPLES, capture_output=True, text=True)
        if done.returncode:
            raise ChildProcessError(done.stderr)
        return done.stdout.splitlines()

    return run_command


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    subprocess.check_call(["javac", "-d", folder, *HERE.glob("*.java")])
    return folder


@pytest.fixture
def java(run, classes, database):
    """A function that runs a program with a JDBC URL as its first argument."""
    options = urlencode({
        "user": SERVER["user"],
        "sslmode": "disable",
        "socketFactory": "UnixSockets",
        "socketFactoryArg": f"{SERVER['host']}/.s.PGSQL.{SERVER['port']}",
    })
    url = f"jdbc:postgresql://unused.invalid/{database}?{options}"
    return lambda program, *arguments: run(
        "java", "-cp", f"{JDBC_DRIVER}:{classes}", program, url, *arguments
    )
