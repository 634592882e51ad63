"""A model's plans are kept between calls, and are never used once they would be wrong."""

import uuid

import psycopg
import pytest

from database import Database


@pytest.fixture
def line(db):
    """Row i lies at i, and has the label i."""
    db.run("""CREATE TABLE train (id int PRIMARY KEY, x cvector(1), y int, tenant int);
              INSERT INTO train SELECT i, ARRAY[i], i, i % 2 FROM generate_series(0, 9) i""")


@pytest.fixture
def role(db):
    name = f"reader_{uuid.uuid4().hex}"
    db.run(f"CREATE ROLE {name} IN ROLE pg_read_all_data; CREATE ROLE {name}_group")
    yield name
    db.run(f"RESET ROLE; DROP OWNED BY {name}, {name}_group; DROP ROLE {name}, {name}_group")


def predict(db, x=0, scope="NULL"):
    return db.value(f"SELECT cknn_predict_label('model', {x}, scope => {scope})::int")


def count_plans(db, action):
    """How many of cknn's own statements are planned during the action"""
    plans = []

    def note(notice):
        if notice.message_primary == "plan:":
            plans.append(notice.message_detail)

    db.connection.add_notice_handler(note)
    action()
    db.connection.remove_notice_handler(note)
    return sum(":aliasname train" in " ".join(plan.split()) for plan in plans)


def log_plans(db):
    db.run("SET debug_print_plan = on; SET client_min_messages = log")


@pytest.mark.parametrize("options, indexed", [
    ({}, False), ({}, True), ({"scope_by": "tenant"}, False), ({"scope_by": "tenant"}, True),
    ({"dims": 1, "candidates": 3}, False), ({"scale": "standard", "filter": "y < 8"}, False),
])
def test_second_call_plans_nothing(db, line, options, indexed):
    db.create_model(k=1, **options)
    if indexed:
        db.run("CREATE INDEX ON train USING cknn (x); SET enable_seqscan = off")
    scope = 1 if "scope_by" in options else "NULL"
    log_plans(db)
    assert count_plans(db, lambda: predict(db, 3, scope)) > 0
    assert count_plans(db, lambda: predict(db, 5, scope)) == 0
    assert predict(db, 7, scope) == 7
    assert db.stats().route == ("index" if indexed else "scan")


def test_rare_scopes_share_a_plan(db, line):
    db.run("INSERT INTO train SELECT i, ARRAY[i], i, i FROM generate_series(10, 500) i")
    db.run("ANALYZE train")
    db.create_model(k=1, scope_by="tenant")
    log_plans(db)
    assert predict(db, scope=10) == 10
    answers = []
    assert count_plans(db, lambda: answers.extend(predict(db, scope=i) for i in (11, 99, -1))) == 0
    assert answers == [11, 99, None]


def test_planner_settings_change_the_route(db, line):
    db.run("CREATE INDEX ON train USING cknn (x)")
    db.create_model(k=1)
    for settings, route in 2 * [
        ("enable_seqscan = on", "scan"), ("enable_seqscan = off", "index"),
        ("enable_indexscan = off; SET enable_seqscan = on", "scan"),
        ("enable_indexscan = on; SET enable_seqscan = off", "index"),
    ]:
        db.run(f"SET {settings}")
        assert (predict(db, 4), db.stats().route) == (4, route)
    db.set("enable_seqscan", "on")
    db.run("ALTER TABLE train SET (parallel_workers = 4)")
    for count in (2, 0, 3, 2):
        db.use_workers(count)
        assert (predict(db, 4), db.stats().workers) == (4, count)


def test_table_that_grows_without_analyze(db, line):
    db.run("ALTER TABLE train SET (autovacuum_enabled = off)")
    db.create_model(k=1)
    db.set("parallel_setup_cost", 10)
    db.set("parallel_leader_participation", "off")
    assert (predict(db), db.stats().workers) == (0, 0)
    db.run("INSERT INTO train SELECT i, ARRAY[i], i FROM generate_series(10, 20000) i")
    assert predict(db, 15000) == 15000
    assert db.stats().workers > 0


def test_changes_by_another_connection(db):
    db.run("""CREATE TABLE train (id int, x cvector(1), y int) PARTITION BY RANGE (id);
              CREATE TABLE old PARTITION OF train FOR VALUES FROM (0) TO (100)
                  PARTITION BY RANGE (id);
              CREATE TABLE old_1 PARTITION OF old FOR VALUES FROM (0) TO (10);
              INSERT INTO train VALUES (9, '[9]', 9), (8, '[8]', 8);
              CREATE FUNCTION keep(y int) RETURNS bool LANGUAGE sql IMMUTABLE AS 'SELECT true'""")
    db.create_model(k=1, id="id", filter="keep(y)")
    with Database(db.name) as other:
        for change, label in [
            ("SELECT", 8),
            ("CREATE TABLE old_2 AS SELECT 15 AS id, '[5]'::cvector(1) AS x, 5 AS y", 8),
            ("ALTER TABLE old ATTACH PARTITION old_2 FOR VALUES FROM (10) TO (20)", 5),
            ("ALTER TABLE train RENAME x TO z; ALTER TABLE train RENAME TO renamed", 5),
            ("ALTER TABLE old DETACH PARTITION old_2", 8),
            ("CREATE OR REPLACE FUNCTION keep(y int) RETURNS bool LANGUAGE sql IMMUTABLE"
             " AS 'SELECT y > 8'", 9),
            ("TRUNCATE old_1", None),
            ("DROP TABLE old", None),
        ]:
            other.run(change)
            assert predict(db) == predict(db) == label, change


def test_scoped_prediction_waits_for_no_other_partition(db):
    db.run("""CREATE TABLE train (id int, tenant int, x cvector(1), y int)
                  PARTITION BY LIST (tenant);
              CREATE TABLE wanted (y int, x cvector(1), tenant int, id int);
              ALTER TABLE train ATTACH PARTITION wanted FOR VALUES IN (0);
              CREATE TABLE busy PARTITION OF train FOR VALUES IN (1);
              INSERT INTO train VALUES (1, 0, '[1]', 7)""")
    db.create_model(k=1, id="id", scale="[2]", scope_by="tenant")
    db.run("SELECT cknn_materialize('model', 'stored')")
    with Database(db.name) as other:
        db.run("BEGIN; LOCK busy")
        other.set("lock_timeout", "5s")
        assert predict(other, scope=0) == 7
        db.run("COMMIT")
    assert db.value("SELECT vector_column FROM cknn_models") == "stored"


def test_changes_to_policies_and_roles(db, line, role):
    db.create_model(k=1)
    with Database(db.name) as admin:
        db.run(f"SET ROLE {role}")
        for change, label in [
            ("SELECT", 0),
            ("ALTER TABLE train ENABLE ROW LEVEL SECURITY", None),
            ("CREATE POLICY few ON train USING (id > 7)", 8),
            (f"CREATE POLICY more ON train TO {role}_group USING (id > 2)", 8),
            (f"GRANT {role}_group TO {role}", 3),
            (f"ALTER ROLE {role} BYPASSRLS", 0),
            (f"ALTER ROLE {role} NOBYPASSRLS", 3),
            (f"REVOKE {role}_group FROM {role}", 8),
            ("ALTER POLICY few ON train USING (id > 8)", 9),
        ]:
            admin.run(change)
            assert predict(db) == predict(db) == label, change
        db.run("RESET ROLE")
        assert predict(db) == 0
        admin.run(f"GRANT USAGE ON SCHEMA scratch TO {role}; GRANT SELECT ON model TO {role}")
        db.run(f"SET ROLE {role}")
        assert predict(db) == 9
        admin.run(f"REVOKE pg_read_all_data FROM {role}")
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="train"):
            predict(db)


def test_setting_behind_a_function_that_claims_to_be_immutable(db, line):
    db.run("""CREATE FUNCTION tenant() RETURNS int IMMUTABLE LANGUAGE plpgsql
              AS 'BEGIN RETURN current_setting(''app.tenant''); END'; SET app.tenant = 0""")
    db.create_model(k=1, filter="tenant = tenant()")
    for tenant in (0, 1, 0):
        db.set("app.tenant", tenant)
        assert predict(db) == tenant


def test_table_behind_a_policy_that_claims_to_be_immutable(db, line, role):
    db.run("""CREATE TABLE current AS SELECT 0 AS tenant;
              CREATE FUNCTION tenant() RETURNS int IMMUTABLE LANGUAGE plpgsql
              AS 'BEGIN RETURN (SELECT tenant FROM current); END';
              CREATE POLICY own ON train USING (tenant = tenant());
              ALTER TABLE train ENABLE ROW LEVEL SECURITY;
              GRANT UPDATE ON current TO PUBLIC""")
    db.create_model(k=1)
    db.run(f"SET ROLE {role}")
    for tenant in (0, 1, 0):
        db.run(f"UPDATE current SET tenant = {tenant}")
        assert predict(db) == tenant


def test_filter_that_predicts_from_its_own_model(db, line):
    """The inner call runs the same plan, and outdates it and the model while they are in use."""
    db.run("""CREATE FUNCTION keep(y int) RETURNS bool STABLE LANGUAGE plpgsql AS $$
              BEGIN
                  IF current_setting('app.depth') = '0' THEN
                      RETURN y = nested();
                  END IF;
                  RETURN true;
              END $$;
              CREATE FUNCTION nested() RETURNS int LANGUAGE plpgsql SET app.depth = 1 AS $$
              BEGIN
                  PERFORM cknn_predict_label('model', 1);
                  ALTER FUNCTION keep COST 99;
                  RETURN cknn_predict_label('model', 6);
              END $$;
              SET app.depth = 1""")
    db.create_model(k=1, filter="keep(y)")
    db.set("app.depth", 0)
    assert predict(db) == predict(db) == 6
