"""A role with no grants learns nothing that was fitted to rows, and a fit does not vanish."""

import contextlib
import struct
import subprocess
import uuid

import numpy as np
import psycopg
import pytest
from psycopg.types.json import Jsonb

import symbols
from cluster import main_server
from database import Database, scratch_database

CATALOGS = """SELECT oid::regclass::text FROM pg_class
              WHERE relkind IN ('r', 'v') AND has_table_privilege(oid, 'SELECT')"""
DEFINITIONS = """SELECT pg_get_viewdef(oid) FROM pg_class WHERE relkind = 'v' AND oid >= 16384
                 UNION ALL SELECT pg_get_indexdef(indexrelid) FROM pg_index
                 UNION ALL SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef"""
FUNCTIONS = """SELECT proname, proargtypes::regtype[]::text[] AS types
               FROM pg_proc WHERE starts_with(proname, 'cknn_') AND prokind = 'f'"""


@pytest.fixture
def db(empty_database):
    """A database of its own, so that its catalogs hold nothing else."""
    owner = empty_database()
    owner.run("CREATE EXTENSION cknn")
    return owner


@pytest.fixture
def stranger(db):
    """A connection of a role that has no grants"""
    role = f"stranger_{uuid.uuid4().hex}"
    db.run(f"CREATE ROLE {role}")
    with Database(db.name) as connection:
        connection.run(f"SET SESSION AUTHORIZATION {role}")
        yield connection
    db.run(f"DROP OWNED BY {role}; DROP ROLE {role}")


def protect(db, columns, rows):
    db.create_table(
        "train", f"id int PRIMARY KEY, {columns}", [(i, *row) for i, row in enumerate(rows)]
    )
    db.run("ALTER TABLE train ENABLE ROW LEVEL SECURITY")


def train(db, task="classification", **options):
    db.call("cknn_train", "model", task, "train", "*", "y", Jsonb(options))


def attempt(stranger, statement):
    """Its rows or its error, as text"""
    try:
        return str(stranger.rows(f"SELECT r::text FROM ({statement}) r"))
    except psycopg.DatabaseError as error:
        assert not stranger.connection.closed
        return f"{error} {error.diag.context}"


def read_catalogs(stranger):
    tables = [
        f"TABLE {name}" for name in stranger.column(CATALOGS) if not name.startswith("inform")
    ]
    return "\n".join(attempt(stranger, statement) for statement in [DEFINITIONS, *tables])


def spellings(value):
    """How a value could appear: in a definition, in bytea, or among a constant's bytes"""
    if isinstance(value, str):
        forms, texts = [value.encode()], [value]
    else:
        forms, texts = [struct.pack(f"{order}d", value) for order in "<>"], [f"{value:.12f}"[:9]]
    signed = [" ".join(map(str, struct.unpack(f"{len(form)}b", form))) for form in forms]
    return [*texts, *(form.hex() for form in forms), *signed]


def find(values, text):
    return [spelling for value in values for spelling in spellings(value) if spelling in text]


def call_everything(stranger):
    """Each function gets the model, its fit, its index, and the names in their definitions."""
    key = stranger.value("SELECT substring(index_definition FROM '(public.cknn_fit_input.*)\\)')"
                         " FROM cknn_models")
    digest = key.split("'")[3]
    row = "FROM (SELECT 'a'::text AS email, 1::float8 AS amount) t"
    values = {
        "text": "'email'", "integer": "1", "bigint": "1::bigint", "double precision": "0.9",
        "boolean": "true", "jsonb": """'["email"]'::jsonb""", "uuid": f"'{digest}'::uuid",
        '"any"': "t", "anycompatible": "1", "cvector": "'[1]'::cvector", "cknn_input": key,
        "bytea": f"uuid_send('{digest}') || uuid_send('{digest}')",
    }
    statements = [f"SELECT cknn_row_vector('[1,2]', {values['bytea']}, NULL, {key}, 1) {row}"]
    for function in stranger.rows(FUNCTIONS):
        for relation in "model", "model_fit", "model_cknn":
            given = values | dict.fromkeys(["regclass", "oid"], f"'{relation}'::regclass")
            arguments = [given.get(name, f"NULL::{name}") for name in function.types]
            for count in range(len(arguments) + 1):
                statements.append(
                    f"SELECT {function.proname}({', '.join(arguments[:count])}) {row}"
                )
    assert len(statements) > 1000
    return "\n".join(attempt(stranger, statement) for statement in statements)


def test_marked_values_are_nowhere(db, stranger):
    """The amounts lie evenly about their mean, so that is known."""
    emails = [f"marked{i}@example.com" for i in range(6)]
    labels = ["marked_yes", "marked_no"]
    mean = 73519.28125
    protect(db, "email text, amount float8, y text",
            [(emails[i % 6], mean + (i // 2) * (-1) ** i, labels[i % 6 < 2]) for i in range(600)])
    log = main_server().log
    start = log.stat().st_size
    db.run("LOAD 'auto_explain'")
    for name, value in [
        ("log_min_duration", 0), ("log_nested_statements", "on"), ("log_verbose", "on")
    ]:
        db.set(f"auto_explain.{name}", value)
    with contextlib.suppress(psycopg.errors.InvalidName):
        db.set("auto_explain.log_parameter_max_length", 0)

    train(db, class_weights="balanced", scale="standard", method="supervised", dims=2)
    db.call("cknn_materialize", "model")
    db.run(db.value("SELECT index_definition FROM cknn_models"))
    db.call("cknn_predict_batch", "model", "train", query_filter="id < 3")
    logged = log.read_bytes()[start:].decode()
    keys = [symbols.value_key(email).to_bytes(8, "big").hex() for email in emails]
    marks = [*keys, *labels, mean]

    # The search would find each of them, in the one place where they are.
    private = db.value("SELECT string_agg(bytes, '' ORDER BY digest, chunk)::text FROM model_fit")
    assert all(find([mark], private) for mark in marks)
    marks += emails
    assert "cknn_row_vector" in logged and find(marks, logged) == []
    told = []
    stranger.connection.add_notice_handler(lambda notice: told.extend(
        [notice.message_primary, notice.message_detail, notice.message_hint, notice.context]
    ))
    seen = read_catalogs(stranger) + call_everything(stranger) + str(told)
    assert find(marks, seen) == []


def test_rows_cannot_be_solved_for(db, stranger, rng):
    """With more features than rows, a matrix spans the rows that it was learned from."""
    protect(db, "x real[], y int", [(rng.normal(size=1000).tolist(), i % 2) for i in range(40)])
    train(db, method="pca", dims=16)

    assert db.value("SELECT length(projection::text) FROM cknn_models") > 100_000
    listed = stranger.row("SELECT * FROM cknn_models")
    assert (listed.projection, listed.options["projection"], listed.dims) == (None, None, 16)
    assert (listed.score, listed.trained_rows, listed.trained_at) == (None, None, None)
    assert len(stranger.value("SELECT pg_get_viewdef('model')")) < 1000


def test_calibration_shows_no_target(db, stranger, rng):
    claims = np.where(rng.random(500) < 0.05, rng.uniform(1e6, 9e6, 500).round(2), 0)
    protect(db, "x float8, y float8", zip(rng.normal(size=500).tolist(), claims.tolist()))
    train(db, "regression", k=1)

    calibration = db.fit()[2]["calibration"]
    assert max(calibration["scores"]) > 0
    numbers = [number for numbers in calibration.values() for number in numbers if number % 1 != 0]
    assert find([*numbers, *claims[claims > 0]], attempt(stranger, DEFINITIONS)
                + attempt(stranger, "TABLE cknn_models")) == []


def test_a_guess_cannot_be_confirmed(db, stranger):
    """What a stranger sees is the same with a rare value or without, but for random digests."""
    protect(db, "town text, y int", [(f"t{i % 3}", i % 3 + i % 2) for i in range(90)])

    def seen():
        train(db, replace=True, method="supervised", scale=None, metric="euclidean", k=5,
              weights="softmax")
        shown = stranger.value("SELECT to_jsonb(m) - 'index_definition' FROM cknn_models m")
        return shown, db.fit()[0]

    without = seen()
    digests = db.column("SELECT digest FROM model_fit")
    db.run("TRUNCATE model_fit")
    assert seen() == without and not set(digests) & set(db.column("SELECT digest FROM model_fit"))
    db.run("INSERT INTO train VALUES (90, 'rare', 0), (91, 'rarer', 0)")
    assert seen() == without


@pytest.mark.parametrize("public", [False, True])
def test_nothing_temporary_backs_a_permanent_model(db, rng, public):
    db.create_points("rows", rng.normal(size=(200, 40)), rng.integers(3, size=200))
    db.run("CREATE TEMP TABLE brief (LIKE rows INCLUDING ALL); INSERT INTO brief TABLE rows")
    db.create_model("early", source="brief", dims=4, method="pca")
    db.call("cknn_materialize", "early", public=public)
    db.run("CREATE TABLE train (LIKE brief INCLUDING ALL); INSERT INTO train TABLE rows")
    db.create_model(dims=4, method="pca")
    db.call("cknn_materialize", "model", public=public)
    expected = db.neighbors(queries=None)

    db.run("DISCARD TEMP")

    with Database(db.name) as later:
        assert later.neighbors(queries=None) == expected
        assert later.rows("SELECT name, materialized FROM cknn_models") == [("model", True)]


@pytest.mark.parametrize("public", [False, True])
@pytest.mark.parametrize("kind", ["text", "char(12)", "citext"])
def test_a_dump_in_another_encoding_gives_the_same_model(
    empty_database, rng, tmp_path, kind, public
):
    def state(db):
        db.call("cknn_calibrate", "model")
        return db.rows("SELECT id, vector::text FROM model ORDER BY id"), db.fit()[1:]

    restored = empty_database()
    with scratch_database("LATIN1") as name, Database(name) as original:
        original.run("CREATE EXTENSION cknn; CREATE EXTENSION citext")
        original.create_table(
            "train", f"id text PRIMARY KEY, town {kind}, family {kind}, size float8, y float8",
            [(f"é{i}", f"Zürich{i % 90}", f"å{i % 150}" if i % 2 else None, *rng.normal(size=2))
             for i in range(300)],
        )
        original.run("""SELECT cknn_train('model', 'regression', 'train', 'town, size', 'y',
                        '{"groups": "family", "scale": "learned", "dims": null}')""")
        original.call("cknn_materialize", "model", public=public)
        subprocess.run(
            ["pg_dump", "--format=custom", "--file", tmp_path / "dump", name], check=True
        )
        expected = state(original)
    subprocess.run(
        ["pg_restore", "--exit-on-error", "--dbname", restored.name, tmp_path / "dump"], check=True
    )

    assert state(restored) == expected
    assert restored.value("SELECT materialized FROM cknn_models")
