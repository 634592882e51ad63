"""The examples print what docs/clients.md shows, and the types to copy do what it says."""

import os
import re
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from django.core.management import call_command
from django.db import connection
from sqlalchemy.orm import Session

import predict_django
import predict_sqlalchemy
from cknn_django import Distance
from cknn_sqlalchemy import CVector

GUIDE = (Path(__file__).parents[2] / "docs/clients.md").read_text()


def blocks(heading, language):
    """Return the lines of that section's blocks."""
    section = GUIDE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", section, re.S | re.M)).splitlines()


def sqlalchemy_url(url):
    return url.replace("postgresql:", "postgresql+psycopg:")


def wait_for_scans(conn, count):
    """A backend reports its counts as it exits, which may be after its client has."""
    scans = "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = 'fruit_nearest'"
    deadline = time.monotonic() + 10
    while conn.execute(scans).fetchone()[0] < count:
        assert time.monotonic() < deadline, "the index was not used"
        time.sleep(0.01)


@pytest.mark.parametrize("client", ["asyncpg", "django", "jdbc", "sqlalchemy"])
def test_example(client, database, url, conn, run, java):
    arguments = {
        "asyncpg": [url],
        "django": [os.environ["PGHOST"], database],
        "sqlalchemy": [sqlalchemy_url(url)],
    }
    if client == "jdbc":
        printed = java("Predict.java")
    else:
        printed = run(sys.executable, f"predict_{client}.py", *arguments[client])

    assert printed == blocks("Examples", "text")
    wait_for_scans(conn, 2)  # the prediction and the ORDER BY


@pytest.mark.parametrize("heading", ["psycopg 3 and NumPy", "pgvector's codecs"])
def test_python_in_the_guide(conn, run, heading):
    conn.execute("CREATE EXTENSION cknn")

    printed = run(sys.executable, "-c", "\n".join(blocks(heading, "python")))

    assert printed == blocks(heading, "text")


def test_node_postgres(run):
    assert run("node", "predict.cjs") == blocks("node-postgres", "text")


@pytest.fixture
def session(url):
    engine = sa.create_engine(sqlalchemy_url(url))
    with Session(engine) as opened:
        predict_sqlalchemy.migrate(opened)
        yield opened
    engine.dispose()


@pytest.mark.parametrize("declared, dims", [("cvector", None), ("cvector(2)", 2)])
def test_sqlalchemy_reflects(session, declared, dims):
    session.execute(sa.text(f"CREATE TABLE found (id int, x {declared})"))

    found = sa.Table("found", sa.MetaData(), autoload_with=session.connection())
    session.execute(found.insert(), [{"id": 1, "x": np.float32([1, 2.5])}, {"id": 2, "x": None}])

    assert isinstance(found.c.x.type, CVector)
    assert found.c.x.type.dims == dims
    assert session.execute(found.select().order_by("id")).all() == [(1, [1, 2.5]), (2, None)]


def test_sqlalchemy_updates_with_an_array(session):
    row = predict_sqlalchemy.Fruit(features=np.array([1, 2, 3]))
    session.add(row)
    session.flush()

    row.features = np.array([1, 2, 4])
    session.commit()

    assert row.features == [1, 2, 4]


def test_django_migrates_both_ways(conn, database):
    predict_django.configure(os.environ["PGHOST"], database)
    from fruit.models import Fruit

    call_command("migrate")
    call_command("makemigrations", check=True, dry_run=True)  # exits if models.py differs
    row = Fruit.objects.create(features=[1, 2, 3])
    row.features = np.float32([1, 2, 4.5])
    row.save()
    found = Fruit.objects.values_list("features", Distance("features", np.array([4, 6, 4.5])))
    assert list(found) == [([1, 2, 4.5], 5)]

    call_command("migrate", "fruit", "zero")
    connection.close()
    assert conn.execute("SELECT to_regclass('fruit'), to_regtype('cvector')").fetchone() == (
        None, None
    )
