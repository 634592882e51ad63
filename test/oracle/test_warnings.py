"""cknn_train says so when its model would mislead."""

import pytest
from psycopg.types.json import Jsonb

from trained import create


def warnings(db, task="classification", features="*"):
    report = db.call("cknn_train", "model", task, "train", features, "y", Jsonb({}))
    found = [value for fact, value in report if fact == "warning"]
    assert set(found) <= set(db.notices)
    return found


@pytest.mark.parametrize("leak", [
    "CASE WHEN i > 120 THEN (ARRAY['price', 'moved', 'died'])[1 + i % 3] END",
    "i * 1.5::float8",
], ids=["filled afterwards", "row number"])
def test_a_column_that_gives_the_target_away(db, leak):
    create(db, f"random() AS age, {leak} AS leak, i > 120 AS y", 600)
    assert warnings(db) == ['column "leak" alone gives a perfect score']


@pytest.mark.parametrize("task, target", [
    ("classification", "random() < 0.3"), ("regression", "random()"),
])
def test_nothing_to_learn(db, task, target):
    create(db, f"random() AS a, random() AS b, {target} AS y", 190)
    assert warnings(db, task) == ['model "model" does not predict "y" clearly better than a guess']


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_constant_target(db, task):
    create(db, "random() AS a, 7 AS y", 60)
    assert warnings(db, task) == ['target "y" has one value in the rows that were scored']


def test_labels_that_differ_in_spelling(db):
    create(db, "i % 5 + random() / 2 AS a,"
               " (ARRAY['Yes', 'yes', 'Yes ', '', 'No'])[1 + i % 5] AS y", 100)
    [warning] = warnings(db)
    assert warning.endswith('spelling: "", "Yes", "Yes ", "yes"')


def test_an_array_as_the_target(db):
    create(db, "i % 2 + random() / 2 AS a, ARRAY[1, i % 2] AS y", 100)
    assert warnings(db) == ['target "y" is an array']


def test_a_sound_table_has_none(db):
    """Two columns decide, without error."""
    create(db, "i % 2 AS a, i % 3 AS b, i % 2 = 0 AND i % 3 = 0 AS y", 180)
    assert warnings(db) == []
