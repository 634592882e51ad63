"""A shard whose table is not as the coordinator declares it gives no wrong answer."""

import struct

import psycopg
import pytest

from sharded import COLUMNS

STATEMENTS = [
    "SELECT p.* FROM queries, cknn_neighbors({model}, x, scope => {scope}) p",
    "SELECT * FROM cknn_neighbors_batch({model}, 'queries')",
]

UPDATE = "ALTER EXTENSION cknn UPDATE.* on every node"


def routes(db, scope="NULL"):
    return {db.same(statement.replace("{scope}", scope)) for statement in STATEMENTS}


@pytest.mark.parametrize("column, remote, options", [
    ("y", "text", {}),
    ("y", "real", {}),
    ("z", "bigint", {"task": "regression", "target": "z"}),
    ("z", "numeric", {"task": "regression", "target": "z"}),
    ("id", "text", {}),
    ("id", "bigint", {"dims": 4, "candidates": 9}),
    ("tenant", "real", {"scope_by": "tenant"}),
    ("tenant", "smallint", {"scope_by": "tenant"}),
    ("name", 'text COLLATE "en-x-icu"', {"id": "name"}),
])
def test_other_type_has_the_rows_fetched(db, column, remote, options):
    db.load()
    db.run("UPDATE whole SET z = id; UPDATE train SET z = id")
    db.create_models(**options)
    db.on_shards(f"ALTER TABLE train ALTER {column} TYPE {remote}")

    assert routes(db, options.get("scope_by", "NULL")) <= {"scan", "cache"}
    assert db.notices == 2 * [
        f'model "model" fetches its rows, because a shard\'s column "{column}"'
        " differs from its declaration"
    ]


@pytest.mark.parametrize("declared, remote, expected", [
    ("numeric(9, 1)", "numeric", {"scan", "cache"}),
    ("numeric(9, 1)", "numeric(9, 1)", {"shards"}),
    ("numeric", "numeric(9, 1)", {"shards"}),
])
def test_declaration_that_rounds_has_the_rows_fetched(db, declared, remote, expected):
    db.load(columns=COLUMNS.replace("z float8", f"z {declared}"))
    db.run("UPDATE whole SET z = id + 0.5; UPDATE train SET z = id + 0.5")
    db.create_models(task="regression", target="z")
    db.on_shards(f"ALTER TABLE train ALTER z TYPE {remote}; UPDATE train SET z = z + 0.04")
    assert routes(db) <= expected


def test_one_foreign_table(db):
    db.load({"shard0": "IN (0, 1)"})
    db.create_models("train_shard0")
    assert routes(db) == {"shards"}
    db.on_shards("ALTER TABLE train ALTER y TYPE text")
    assert routes(db) == {"cache", "scan"}


@pytest.mark.parametrize("column, remote", [
    ("name", "varchar(20)"), ("name", 'text COLLATE "POSIX"'), ("y", "varchar"), ("y", "grade"),
    ("tenant", "number"),
])
def test_types_that_cross_alike_keep_the_route(db, column, remote):
    columns = COLUMNS.replace("y int", "y text").replace("name text", 'name text COLLATE "C"')
    db.load(columns=columns)
    db.create_models(id="name", scope_by="tenant")
    db.on_shards(f"""CREATE TYPE grade AS ENUM ('2', '0', '1'); CREATE DOMAIN number AS int;
                     ALTER TABLE train ALTER {column} TYPE {remote}
                     USING {column}::{remote.split()[0]}""")
    assert routes(db, "tenant") == {"shards"}
    assert db.notices == []


@pytest.mark.parametrize("column, options", [
    ("tenant", {"scope_by": "tenant"}),
    ("id", {"dims": 4, "candidates": 9}),
    ("z", {"task": "regression", "target": "z"}),
])
def test_condition_that_a_shard_cannot_parse_names_the_column(db, column, options):
    db.load()
    db.create_models(**options)
    db.on_shards(f"ALTER TABLE train ALTER {column} TYPE text")
    with pytest.raises(psycopg.Error, match=f'column "{column}" must have its declared type'):
        db.neighbors()


@pytest.mark.parametrize("options", ["ADD fetch_size '100'", "DROP extensions"])
def test_stored_column_that_a_shard_no_longer_fills(db, options):
    db.load()
    db.create_models(dims=4)
    db.materialize()
    db.run(f"ALTER SERVER shard0 OPTIONS ({options}); ALTER SERVER shard1 OPTIONS ({options})")
    db.on_shards("ALTER TABLE train ALTER stored DROP EXPRESSION")
    for table in ("whole", "train"):
        db.run(f"INSERT INTO {table} (id, part, x, y) SELECT -1 - id, part, x, 9 FROM queries")

    routes(db)
    assert 2 == db.notices.count(
        'model "model" computes its vectors anew, because column "stored" is NULL in a shard\'s row'
    )


def test_request_of_another_version(db):
    """As from a coordinator that runs 0.1.0."""
    request = struct.pack("=I6idf", 0x636B7101, 1, 1, 0, 1, 0, 0, 0, 1)
    with pytest.raises(psycopg.errors.InvalidBinaryRepresentation, match=UPDATE):
        db.value("SELECT cknn_search(%s, '[4]', 7, 8)", request)


def test_shard_whose_extension_is_not_updated(db):
    db.load()
    db.create_models()
    db.on_shards("""UPDATE pg_extension SET extversion = '0.2.0' WHERE extname = 'cknn';
                    ALTER FUNCTION cknn_dims(text) COST 2""")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match=UPDATE):
        db.neighbors()


def test_shard_that_cannot_read_the_request(db):
    """The shards' aggregate is replaced by one that refuses as 0.1.0 does."""
    db.load()
    db.create_models()
    db.on_shards("""
        CREATE FUNCTION refuse(bytea, bytea, cvector, int, int) RETURNS bytea LANGUAGE plpgsql AS
        $$BEGIN RAISE invalid_binary_representation USING MESSAGE = 'invalid search request'; END$$;
        CREATE AGGREGATE cknn_search(bytea, cvector, int, int) (STYPE = bytea, SFUNC = refuse)""")
    with pytest.raises(psycopg.errors.InvalidBinaryRepresentation, match=UPDATE):
        db.neighbors()


def test_long_lists_reach_the_shards_in_pieces(db):
    """Long values make the lists long in bytes."""
    db.load()
    for table in ("whole", "train", "queries"):
        db.run(f"UPDATE {table} SET name = rpad(name, 30000, 'x')")
    db.create_models(id="name", dims=4, candidates=50)
    with db.remote_sql() as selects:
        db.same(STATEMENTS[1])
    fetches = [select for select in selects if "cknn_search" not in select]
    assert len(fetches) > 2 and all("(name = " in select for select in fetches)


def test_id_that_prints_otherwise_cannot_be_sampled(db):
    db.load()
    db.create_models(id="z", filter="id > 0")
    db.on_shards("ALTER TABLE train ALTER z TYPE real")
    with pytest.raises(psycopg.errors.DatatypeMismatch, match="another type on a shard"):
        db.alter_model(scale="learned")


def test_category_may_be_varchar_for_text(db):
    db.load()
    db.on_shards("ALTER TABLE train ALTER name TYPE varchar(9)")
    db.create_models(features="x, name")
    assert db.same("SELECT * FROM cknn_neighbors_batch({model}, 'queries')") == "shards"
