"""The guides run, and print what they show.

A guide's sql blocks go to psql, and its python blocks share one namespace.  A text block
is how the output of the block before it ends.
"""

import contextlib
import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def reader(empty_database, tmp_path, monkeypatch):
    """A connection to the database in which the guide runs, in a copy of the examples."""
    monkeypatch.chdir(shutil.copytree(DOCS / "examples", tmp_path / "examples"))
    monkeypatch.syspath_prepend(DOCS / "examples")
    db = empty_database()
    db.run("CREATE EXTENSION cknn")
    monkeypatch.setenv("PGDATABASE", db.name)
    return db


def run_block(language, code, namespace):
    if language == "sql":
        return subprocess.check_output(
            ["psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--pset=footer=off"],
            input=code, text=True,
        )
    assert language == "python"
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, namespace)
    return printed.getvalue()


def lines(text):
    return [line.rstrip() for line in text.rstrip().splitlines()]


def follow(guide):
    """Return the names that the guide's Python defined."""
    namespace = {}
    try:
        for language, code in re.findall(r"^```(\w*)\n(.*?)^```", guide, re.DOTALL | re.MULTILINE):
            if language != "text":
                printed = run_block(language, code, namespace)
            else:
                assert lines(printed)[-len(lines(code)):] == lines(code)
    finally:
        if "conn" in namespace:
            namespace["conn"].close()
    return namespace


def read_guide(name):
    return (DOCS / f"{name}.md").read_text()


def test_ticket_routing(reader):
    role = f"{reader.name}_helpdesk"  # roles outlive the database
    guide = read_guide("ticket-routing").replace("helpdesk", role)
    try:
        follow(guide)
    finally:
        if reader.value("SELECT to_regrole(%s)", role):
            reader.run(f"DROP OWNED BY {role}; DROP ROLE {role}")


def test_first_model(reader):
    follow(read_guide("first-model"))
    assert float(reader.value("SELECT value FROM report WHERE fact = 'score'")) > 0.9
    assert reader.column("SELECT value FROM report WHERE fact = 'warning'") == []


@pytest.mark.slow
def test_ranking_loans(reader, rng):
    """Made-up loans stand in for the real ones.  Only the rate bears on their outcome."""
    rate = rng.uniform(5, 25, 2000).round(2)
    pd.DataFrame({
        0: rng.integers(1, 40, 2000) * 1000, 1: rng.choice(["term_36", "term_60"], 2000), 2: rate,
        22: np.where(rng.random(2000) < 0.01 + 0.3 * (rate > 22), "bad", "good"),
    }).reindex(columns=range(23)).to_csv("loans.csv", index=False)
    follow(read_guide("ranking-loans"))

    riskiest = "FROM applications a WHERE id IN (SELECT id FROM ranked ORDER BY risk DESC LIMIT 30)"
    assert reader.value(f"SELECT min(int_rate) {riskiest}") > 21
    assert reader.column(f"""SELECT DISTINCT (SELECT feature FROM cknn_explain(
        'risk', a, options => '{{"label": "bad"}}') LIMIT 1) {riskiest}""") == ["int_rate"]


@pytest.mark.slow
def test_model_life(reader):
    follow(read_guide("model-life"))
    answer = """SELECT label FROM cknn_predict('returns', '{"amount": 10, "country": "FR"}')"""
    assert reader.value(answer) == "returned"


def test_loading(reader):
    follow(read_guide("loading"))


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("dims", [1, 65536, 70001])
def test_numpy_round_trip(reader, rng, dims, binary):
    from cknn_numpy import register_cvector

    register_cvector(reader.connection)
    sent = rng.normal(size=(dims, 2))[:, 0]
    [received] = reader.connection.execute("SELECT %s", [sent], binary=binary).fetchone()

    assert received.dtype == np.float32
    assert received.tolist() == sent.astype(np.float32).tolist()
    with pytest.raises(ValueError, match="one-dimensional"):
        reader.run("SELECT %s", np.eye(2))
