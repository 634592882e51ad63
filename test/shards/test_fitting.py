"""Fitting and training give one server's results, and shards send only samples.

test/citus runs these too.
"""

import numpy as np
import psycopg
import pytest
from psycopg.types.json import Jsonb

MANY_ROWS = 80_000
COLUMNS = """id int, part int, tenant int, x float8[], size float8, digits text, color text,
             serial int, leak text, flat int, broken float8, y int, z float8"""


def load(db, count):
    """Classes 1 and 2 are rare.  Columns "serial" to "flat" make no features."""
    db.run(f"CREATE TABLE whole ({COLUMNS})")
    db.run(
        """INSERT INTO whole
           SELECT i, mod(i, 2), mod(i, 7), ARRAY[y + sin(i), cos(i) * mod(i, 2), 1e9 + sin(2 * i)],
                  nullif(mod(i, 11), 0) / 3.0, mod(i, 13), chr(97 + mod(i, 5)),
                  i + 5, 'class ' || y, 4, CASE WHEN i = 77 THEN 'NaN' ELSE sin(3 * i) END,
                  y, sin(i) + mod(i, 7)
           FROM generate_series(1, %s::int) i,
                LATERAL (SELECT CASE WHEN mod(i, 101) < 3 THEN mod(i, 101) ELSE 0 END) v (y)""",
        count,
    )
    db.spread(COLUMNS)


def both(db, statement):
    return [
        db.rows(statement.format(model=f"'{model}'", source=f"'{source}'"))
        for model, source in (("model", "train"), ("reference", "whole"))
    ]


def test_only_samples_and_results_are_sent(db):
    load(db, MANY_ROWS)
    steps = [
        """SELECT cknn_create_model({model}, 'classification', {source}, 'x, digits', 'y',
               id => 'id', dims => 2, method => 'pca', class_weights => 'balanced')""",
        "SELECT md5(projection::text) FROM cknn_models WHERE model = {model}::regclass",
        """SELECT cknn_alter_model({model}, '{{"objective": "balanced_accuracy"}}')""",
        "SELECT * FROM cknn_tune({model}, sample => 90, dims => '{{2}}')",
        "SELECT * FROM cknn_diagnose({model}, 100)",
        "SELECT * FROM cknn_importance({model})",
        "SELECT * FROM cknn_evaluate({model}, query_filter => 'id < 200')",
        "SELECT * FROM cknn_predict_batch(cknn_calibrate({model}), query_filter => 'id < 9')",
        """SELECT cknn_alter_model({model}, '{{"features": "x, size, color", "missing": "mean",
               "scale": "standard", "row_weights": "flat"}}')""",
        """SELECT fact FROM cknn_train({model} || '2', 'regression', {source}, '*', 'z',
               '{{"id": "id", "scope_by": "tenant", "groups": "serial", "k": 5, "dims": null}}')""",
    ]
    with db.rows_sent() as sent:
        for step in steps:
            sharded, whole = both(db, step)
            assert sharded == whole or "_model(" in step
    assert len(sent) > len(steps)
    # Training's one sample may have 200,000 rows, so here each shard sends most of its own.
    large = [sql for sql, count in sent if int(count) > MANY_ROWS / 5]
    assert len(large) == 2 and all("broken" in sql for sql in large)


def test_a_network_is_learned_and_applied_as_on_one_server(db):
    load(db, 300)
    db.create_models(method="network", weights="exp")
    sharded, whole = both(
        db, "SELECT * FROM cknn_neighbors_batch({model}, query_filter => 'id < 9') ORDER BY 1, 2"
    )
    assert sharded == whole and len(whole) == 40


@pytest.mark.parametrize("options", [{"dims": None}, {"method": "network"}], ids=str)
def test_text_and_times_are_read_as_on_one_server(db, options):
    columns = "id int, part int, tenant int, note text, tags text[], at timestamptz, y int"
    db.run(f"""CREATE TABLE whole ({columns});
               INSERT INTO whole
               SELECT i, mod(i, 2), 0, 'Größe ' || mod(i, 3) || ' of a thing ' || i,
                      ARRAY['t' || mod(i, 5)], '2024-01-01'::date + i * interval '7 h', mod(i, 3)
               FROM generate_series(1, 120) i""")
    db.spread(columns)
    for model, source in ("model", "train"), ("reference", "whole"):
        db.call("cknn_train", model, "classification", source, "note, tags, at", "y",
                Jsonb({"id": "id", "k": 3, **options}))
    sharded, whole = both(
        db, "SELECT * FROM cknn_neighbors_batch({model}, query_filter => 'id < 9') ORDER BY 1, 2"
    )
    assert sharded == whole and len(whole) == 24
    sharded, whole = both(db, """SELECT * FROM cknn_predict({model},
                                 '{{"note": "ich weiß nicht", "tags": ["t1"], "at": null}}')""")
    assert sharded == whole and whole[0].unknown == ["note", "at"]


def test_scale_and_means_are_those_of_all_rows(db):
    load(db, 1000)
    db.create_models(scale="standard")
    db.alter_model(features="x, size", missing="mean")
    rows = np.array(db.column("SELECT array_append(x, size) FROM whole"), float)
    filled = np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows)
    query = [1.0, 2.0, 1e9 + 3, 4.0]
    expected = (query - filled.mean(axis=0)) / filled.std(axis=0)
    assert db.value("SELECT cknn_transform('model', %s::float8[])::real[]", query) == pytest.approx(
        expected.tolist(), rel=1e-5
    )


@pytest.mark.parametrize("task, target", [("classification", "y"), ("regression", "z")])
def test_the_same_columns_are_left_out(db, task, target):
    load(db, 3000)
    for table in ("whole", "train"):
        db.run(f"UPDATE {table} SET digits = 'n/a' WHERE id = 8")
        db.run(f"UPDATE {table} SET size = 2 * z")
        db.run(f"UPDATE {table} SET x = '{{1}}' WHERE id = 9")
    sharded, whole = both(
        db,
        f"""SELECT * FROM cknn_train({{model}}, '{task}', {{source}}, '*', '{target}',
                '{{{{"id": "id", "k": 5, "scale": null, "dims": null}}}}')
            WHERE fact ~ 'features|left'""",
    )
    assert sharded == whole
    report = str(sharded)
    for reason in "numbers the rows", "a constant", "dimensions", '"n/a"', "copy of the target":
        assert reason in report


@pytest.mark.parametrize("change, options, message", [
    ("x = '{1,2}'", {"scale": "standard"}, "row with id 901 has 2 dimensions"),
    ("x = '{1,2,NaN}'", {"scale": "standard"}, "row with id 901: "),
    ("x = '{1,2}'", {"missing": "mean"}, 'row with id 901, column "x": value has 2 dimensions'),
    ("digits = 'n/a'", {"features": "digits"}, 'such as "0", and other text, such as "n/a"'),
])
def test_a_bad_value_is_named(db, change, options, message):
    load(db, 1000)
    db.create_models()
    db.run(f"UPDATE train SET {change} WHERE id = 901")
    with pytest.raises(psycopg.Error, match=message):
        db.alter_model(**options)


@pytest.mark.parametrize("count, change", [
    (1000, "id = 1 WHERE id = 2"),  # between shards, where all are in the sample
    (30_000, "id = 1 WHERE id = 3"),  # within one
    (30_000, "id = NULL WHERE id = 3"),
    (30_000, "id = (id + 1) / 2"),  # each shard numbers its own rows
])
def test_bad_ids_are_found(db, count, change):
    load(db, count)
    db.run(f"UPDATE train SET {change}")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="id must be unique"):
        db.create_model(id="id")


@pytest.mark.parametrize("function, options", [
    ("cknn_row_hash_utf8", {"dims": 2, "method": "pca"}),
    ("cknn_offer_value", {"scale": "standard"}),
])
def test_a_shard_without_the_new_functions_is_a_clear_error(db, function, options):
    load(db, 30_000)
    db.create_models()
    rename = "SET citus.enable_ddl_propagation = off; ALTER FUNCTION {} RENAME TO {}"
    db.on_shards(rename.format(function, "hidden"))
    try:
        with pytest.raises(psycopg.errors.UndefinedFunction, match="ALTER EXTENSION cknn UPDATE"):
            db.alter_model(**options)
    finally:
        db.on_shards(rename.format("hidden", function))
