"""Notices of progress.  Each call does far more than a millisecond's work in its search."""

import re

import psycopg
import pytest

NROWS = 1500
# While a call reads its queries, a notice names their table.
NOTICE = re.compile(r'progress on "(?:model|train|slow)" after \d+\.\d s: (.+)')
SELF_TEST = 'model "model" is tested on its own training rows'
CALLS = {
    "cknn_classify_batch('model')": f"of {NROWS} queries answered",
    "cknn_evaluate('model', 'train')": f"of {NROWS} queries answered",
    "cknn_diagnose('model')": "of 2 searches done",
    "cknn_tune('model', '{3}', '{4}')": "of 4 distances scored",
}


@pytest.fixture(scope="module", autouse=True)
def model(module_db):
    module_db.run(
        "CREATE TABLE train AS SELECT id, ARRAY[sin(id), cos(id), sin(2 * id), id % 7] AS x,"
        f" id % 3 AS y FROM generate_series(1, {NROWS}) id"
    )
    module_db.create_model(id="id", dims=3)


def reports(db, call, interval):
    db.set("cknn.kernel", "portable")
    db.set("cknn.progress_interval", interval)
    db.notices.clear()
    db.run(f"SELECT count(*) FROM {call}")
    return [NOTICE.fullmatch(notice)[1] for notice in db.notices if notice != SELF_TEST]


@pytest.mark.parametrize("call", CALLS)
def test_count_rises_toward_its_total(db, call):
    matches = [re.match(rf"(\d+) {CALLS[call]}", text) for text in reports(db, call, "1ms")]
    done = [int(match[1]) for match in matches if match]

    assert done and done == sorted(done)
    assert done[-1] <= int(CALLS[call].split()[1])


@pytest.mark.parametrize("call", CALLS)
def test_zero_is_silent(db, call):
    assert reports(db, call, 0) == []


def test_call_that_ends_within_the_interval_is_silent(db):
    assert reports(db, "cknn_evaluate('model')", "1d") == []


def test_count_of_one_is_singular(db):
    db.run(
        "CREATE TEMP VIEW slow AS SELECT * FROM train WHERE id = 1 AND pg_sleep(0.01) IS NOT NULL"
    )

    found = reports(db, "cknn_classify_batch('model', 'slow', id_column => 'id')", "1ms")

    assert "at least 1 row read" in found


def test_error_leaves_no_count_open(db):
    with pytest.raises(psycopg.DataError):
        reports(db, "cknn_evaluate('model', 'train', query_filter => '1 / (id - 9) = 0')", "1ms")

    found = reports(db, "cknn_evaluate('model')", "1ms")

    assert found and all(text.count("rows read") <= 1 for text in found)
