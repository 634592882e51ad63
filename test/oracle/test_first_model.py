"""The guide from data to a trigger runs, and prints what it shows."""

import pytest

from test_guides import follow, read_guide


@pytest.mark.slow
def test_from_data_to_a_trigger(empty_database, monkeypatch):
    db = empty_database()
    monkeypatch.setenv("PGDATABASE", db.name)
    follow(read_guide("first-model"))

    score = float(db.value("SELECT value FROM report WHERE fact = 'score'"))
    assert score == pytest.approx(0.89, abs=0.015)
