"""The option ties, on rows that are all at a few distances."""

import pytest

import symbols
from trained import create, train


def id_hash(fields):
    result = 0
    for field in fields:
        for byte in field.encode() if isinstance(field, str) else b"":
            result = symbols.mix(result ^ byte)
        result = symbols.mix(result ^ (0 if isinstance(field, str) else field & symbols.MASK))
    return result


@pytest.mark.parametrize("key", ["id", "name, id"])
def test_shuffled_ties_go_by_a_hash_on_every_route(db, key):
    db.create_table("train", "id int, name text, x cvector(1), y int",
                    ((i, f"é{i % 7}", [i % 3], i) for i in range(-300, 600)))
    db.run("CREATE TABLE queries AS SELECT id, '[1]'::cvector AS x FROM generate_series(1, 99) id")
    db.create_model(task="regression", id=key, k=20)
    db.alter_model(ties="shuffled")
    tied = sorted(db.rows(f"SELECT y, {key} FROM train WHERE x = '[1]'"),
                  key=lambda r: id_hash(r[1:]))
    expected = [str(row.y) for row in tied[:20]]

    def check():
        assert db.column("SELECT target FROM cknn_neighbors('model', '[1]')") == expected
        assert db.column("""SELECT target
                            FROM cknn_neighbors_batch('model', 'queries', id_column => 'id')
                            WHERE query_id = '50' ORDER BY rank""") == expected

    check()
    db.use_workers(2)
    check()
    db.run("CREATE INDEX ON train USING cknn (x); SET enable_seqscan = off")
    check()
    assert db.stats().route == "index"


def test_training_is_not_misled_by_the_order_of_the_rows(db):
    """Twelve combinations, a tenth of whose labels are wrong, numbered in order of label."""
    create(db, "i % 3 AS a, i / 3 % 4 AS b, (i % 3 = 0) <> (random() < 0.1) AS y", 3000)
    db.run("""CREATE TABLE sorted AS SELECT row_number() OVER (ORDER BY y) AS id, a, b, y
              FROM train;
              ALTER TABLE sorted ADD PRIMARY KEY (id)""")
    report = train(db, features="*", source="sorted")
    assert float(report["score"]) == pytest.approx(0.9, abs=0.03)
