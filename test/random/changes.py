"""What may happen between queries.  A change yields wherever answers should be checked midway."""

import re
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass

import psycopg
import pytest

import sources
from columns import ENUM, OTHER_TASK, enum
from model_options import (
    alter, alter_features, alter_model, alter_target, choose_features, create_model, named_columns,
)
from session import ROLES, literal
from training import retrain, train_new, train_sql
from trial import Trial

Steps = Iterator[None]


@dataclass(frozen=True)
class Change:
    run: Callable[[Trial], Steps | None]
    weight: int = 1
    applies: Callable[[Trial], object] = lambda trial: True
    can_roll_back: bool = True


def _is_table(trial: Trial) -> bool:
    return trial.traits.relkind == "TABLE" and not trial.traits.is_sharded


def _some_rows(trial: Trial, one_in: int) -> str:
    return f"$n % {one_in} = {trial.random.randrange(one_in)}"


def insert(trial: Trial) -> None:
    trial.insert("$base", trial.random.choice([3, 30]))
    trial.refresh()


def update(trial: Trial) -> None:
    keys = [*trial.features, *trial.features, "y", "tenant", "grade", "sold", "w"]
    key = trial.random.choice(keys)
    value = None if key != "grade" and trial.chance(0.2) else trial.columns[key].draw(trial.random)
    trial.do(f"UPDATE $base SET ${key} = {literal(value)} WHERE {_some_rows(trial, 7)}")
    trial.refresh()


def delete(trial: Trial) -> None:
    trial.do(f"DELETE FROM $base WHERE {_some_rows(trial, 5)}")
    insert(trial)


def reload(trial: Trial) -> None:
    trial.do("TRUNCATE $base")
    trial.insert("$base", 80)
    trial.refresh()


def rename_column(trial: Trial, keys: Sequence[str] = ()) -> None:
    key, name = trial.random.choice(keys or list(trial.columns)), trial.new_name()
    for relation in dict.fromkeys(map(trial.sql, ["$base", "$source", "$queries"])):
        trial.do(f"ALTER TABLE {relation} RENAME ${key} TO {name}")
    trial.do_on_shards(f"ALTER TABLE remote.rows RENAME ${key} TO {name}")
    trial.state.names[key] = name


def rename_named_column(trial: Trial) -> None:
    rename_column(trial, named_columns(trial))


def _alter_enum(trial: Trial, action: str, labels: Sequence[str]) -> None:
    trial.do(f"ALTER TYPE {ENUM} {action}")
    trial.do_on_shards(f"ALTER TYPE {ENUM} {action}")
    trial.columns.update({key: enum(labels) for key, each in trial.columns.items() if each.labels})


def rename_label(trial: Trial) -> None:
    labels = trial.columns["mood"].labels
    old, new = trial.random.choice(labels), f"label {next(trial.serial)}"
    renamed = [new if label == old else label for label in labels]
    _alter_enum(trial, f"RENAME VALUE {literal(old)} TO '{new}'", renamed)


def add_label(trial: Trial) -> None:
    new = f"label {next(trial.serial)}"
    _alter_enum(trial, f"ADD VALUE '{new}'", [*trial.columns["mood"].labels, new])
    insert(trial)


def _uses_enum(trial: Trial) -> bool:
    return any(trial.columns[key].labels for key in [*trial.features, *named_columns(trial)])


def alter_source(trial: Trial) -> None:
    """The new source may be of any kind but shards.  It takes the id's columns by name."""
    state = trial.state
    source = trial.random.choice([s for s in sources.SOURCES.values() if not s.traits.is_sharded])
    given = []
    if "id" not in state.options and state.traits.has_key:
        state.options["id"] = "$n"
    if "id" not in state.options and not (source.traits.has_key or source.traits.has_ctid):
        state.options["id"], given = "$n", ["id"]
    state.names |= {"source": trial.new_name(), "base": trial.new_name()}
    state.traits, state.children = source.traits, {}
    source.create(trial, 90)
    if trial.chance(0.25):
        retrain(trial, given)
    else:
        alter(trial, state.options, given, source="$source")


def retrain_on_other_features(trial: Trial) -> None:
    choose_features(trial)
    retrain(trial)


def retarget(trial: Trial) -> Steps:
    """A trained model keeps things of its target's type, so one is made first."""
    if not trial.about_model("calibrated"):
        retrain(trial)
        yield
    trial.swap_columns("y", "y2")
    if trial.chance(0.7):
        retrain(trial)
    else:
        alter(trial, trial.state.options, [], target="$y")


def new_model(trial: Trial) -> None:
    (train_new if trial.chance(0.2) else create_model)(trial)


def replace_model(trial: Trial) -> None:
    """Another model takes the name."""
    trial.do("DROP VIEW $model")
    new_model(trial)


def change_task(trial: Trial) -> Steps:
    """Training in place refuses to, and must leave the model as it was."""
    task = OTHER_TASK[trial.task]
    if not trial.state.in_transaction:
        with pytest.raises(psycopg.Error, match=f"is a {trial.task} model"):
            trial.do(train_sql(trial, task, "$y3", {"replace": True}))
        yield
    trial.state.task = task
    trial.swap_columns("y", "y3")
    trial.swap_columns("y2", "y4")
    replace_model(trial)


def rename_relation(trial: Trial) -> None:
    """An empty table takes the old name, for stale SQL to read."""
    key, name = trial.random.choice(["source", "source", "model", "queries"]), trial.new_name()
    trial.do(f"ALTER TABLE ${key} RENAME TO {name}; CREATE TABLE ${key} ({trial.definitions()})")
    trial.state.names[key] = name


def rename_schema(trial: Trial) -> None:
    name = trial.new_name()
    trial.do(f"ALTER SCHEMA $schema RENAME TO {name}")
    trial.state.names["schema"] = name


def add_and_drop_column(trial: Trial) -> Steps:
    """A volatile default rewrites the table."""
    default = trial.random.choice(["1", "random()"])
    trial.do_on_shards("ALTER TABLE remote.rows ADD extra float8")
    trial.do(f"ALTER TABLE $base ADD extra float8 DEFAULT {default}")
    yield
    trial.do("ALTER TABLE $base DROP extra")
    trial.do_on_shards("ALTER TABLE remote.rows DROP extra")


def materialize(trial: Trial) -> None:
    """A model that has no column can keep its vectors in an index alone."""
    is_private = trial.chance(0.5) and trial.about_model("index_definition IS NOT NULL")
    trial.do(f"SELECT cknn_materialize('$model', public => {not is_private})")


def materialize_on_shards(trial: Trial) -> None:
    """The shards need the column first, which a refused attempt defines."""
    call = f"SELECT cknn_materialize('$model', 'stored_{next(trial.serial)}', true)"
    with pytest.raises(psycopg.errors.UndefinedColumn) as refusal:
        trial.do(call)
    [definition] = re.findall(r"stored_\d+ .* STORED", refusal.value.diag.context or "")
    trial.do_on_shards(f"ALTER TABLE remote.rows ADD {definition}")
    trial.do(call)


def drop_expression(trial: Trial) -> Steps:
    """From then on, writes leave the stored column behind."""
    trial.do("SELECT cknn_materialize('$model', public => true)")
    column = trial.about_model("quote_ident(vector_column)")
    create_index(trial)
    yield
    trial.do(f"ALTER TABLE $base ALTER {column} DROP EXPRESSION")
    insert(trial)
    update(trial)


def create_index(trial: Trial) -> None:
    if definition := trial.about_model("index_definition"):
        trial.do(definition)
    elif trial.traits.relkind == "VIEW" and trial.columns["x0"].type.startswith("cvector"):
        trial.do("CREATE INDEX ON $base USING cknn ($x0)")
    # Without this, tables so small would seldom be searched by their index.
    if trial.chance(0.85):
        trial.set("enable_seqscan", "off")


def drop_indexes(trial: Trial) -> None:
    for index, in trial.do(
        "SELECT (pg_identify_object(c.tableoid, c.oid, 0)).identity"
        " FROM pg_class c JOIN pg_am ON pg_am.oid = relam"
        " WHERE amname = 'cknn' AND NOT relispartition ORDER BY c.oid"
    ):
        trial.do(f"DROP INDEX {index}")


def detach_and_attach(trial: Trial) -> Steps:
    child = trial.random.choice(list(trial.state.children))
    sources.detach(trial, child)
    yield
    trial.do(f"DELETE FROM $schema.{child} WHERE {_some_rows(trial, 5)}")
    sources.attach(trial, child)


def gain_a_child(trial: Trial) -> Steps:
    child = f"$schema.child_{next(trial.serial)}"
    trial.do(f"CREATE TABLE {child} () INHERITS ($base)")
    trial.insert(child, 30)
    yield
    trial.do(f"DROP TABLE {child}")


POLICIES = [
    "$grade < 6",
    "$n % 20 = 0",
    "($n % 2 = 0) = (current_user = 'alice')",
    "$grade >= coalesce(nullif(current_setting('trial.grade', true), ''), '2')::int",
    "$grade IN (SELECT $grade FROM $queries WHERE $n % 4 = 0)",
]


def row_security(trial: Trial) -> Steps:
    """The role comes first, so that it has plans from before the policy."""
    _set_role(trial, trial.random.choice(ROLES))
    yield
    trial.do(
        "ALTER TABLE $base ENABLE ROW LEVEL SECURITY; DROP POLICY IF EXISTS some_rows ON $base;"
        f" CREATE POLICY some_rows ON $base USING ({trial.random.choice(POLICIES)})"
    )
    yield
    trial.set("trial.grade", str(trial.random.randrange(8)))
    yield
    _set_role(trial, trial.random.choice([role for role in ROLES if role != trial.state.role]))
    yield
    trial.do(trial.random.choice([
        f"ALTER POLICY some_rows ON $base USING ({trial.random.choice(POLICIES)})",
        "ALTER TABLE $base DISABLE ROW LEVEL SECURITY",
    ]))


def _set_role(trial: Trial, role: str | None) -> None:
    trial.ask(f"SET ROLE {role or 'NONE'}")
    trial.state.role = role


def switch_role(trial: Trial) -> None:
    _set_role(trial, None if trial.state.role else trial.random.choice(ROLES))


# A cost of 0 forces workers.
SETTINGS = {
    "parallel_setup_cost": ["0", "0", "DEFAULT"],
    "cknn.work_mem": ["'64kB'", "'64kB'", "DEFAULT"],
    "cknn.kernel": ["portable", "blas"],
    "enable_seqscan": ["on"],
    "enable_partitionwise_aggregate": ["on"],
    "plan_cache_mode": ["force_generic_plan"],
    "TimeZone": ["'America/New_York'"],
    "search_path": ["$schema, public"],
}


def change_setting(trial: Trial) -> None:
    name, value = trial.random.choice(
        [(name, value) for name, values in SETTINGS.items() for value in values]
    )
    trial.set(name, value)


def roll_back(trial: Trial) -> Steps:
    """Make another change in a transaction, and abandon it."""
    _set_role(trial, None)
    before = deepcopy(trial.state)
    trial.ask("BEGIN")
    trial.state.in_transaction = True
    yield from make_a_change(trial)
    trial.ask("ROLLBACK")
    trial.state = before


def _runs(template: str) -> Callable[[Trial], None]:
    def run(trial: Trial) -> None:
        trial.do(template)

    return run


CHANGES = {
    "insert": Change(insert, 2),
    "update": Change(update, 2),
    "delete": Change(delete),
    "reload": Change(reload),
    "rename a column": Change(rename_column, 3),
    "rename a column that an option names": Change(rename_named_column, 3, named_columns),
    "rename an enum's label": Change(rename_label, 6, _uses_enum),
    "add an enum's label": Change(add_label, 4, _uses_enum, can_roll_back=False),
    "rename a relation": Change(rename_relation, 2),
    "rename the schema": Change(rename_schema),
    "add and drop a column": Change(add_and_drop_column),
    "alter the model": Change(alter_model, 5),
    "alter the source": Change(alter_source, 2),
    "alter the features": Change(alter_features, 3),
    "alter the target": Change(alter_target, 2),
    "retrain": Change(retrain, 2),
    "retrain on other features": Change(retrain_on_other_features),
    "retarget a trained model": Change(retarget, 2),
    "replace the model": Change(replace_model),
    "change the task": Change(change_task),
    "materialize": Change(materialize, 2, _is_table),
    "materialize on shards": Change(materialize_on_shards, 4, lambda t: t.traits.is_sharded),
    "drop the expression": Change(drop_expression, 4, _is_table),
    "create an index": Change(create_index, 4),
    "drop the indexes": Change(drop_indexes),
    "create a B-tree": Change(_runs("CREATE INDEX ON $base ($tenant)"), 1, _is_table),
    "detach and attach": Change(detach_and_attach, 3, lambda trial: trial.state.children),
    "gain a child": Change(gain_a_child, 2, lambda trial: trial.traits.has_key),
    "row security": Change(row_security, 2, can_roll_back=False),
    "switch role": Change(switch_role, can_roll_back=False),
    "change a setting": Change(change_setting, 3),
    "analyze": Change(_runs("ANALYZE $base")),
    "vacuum": Change(_runs("VACUUM $base"), can_roll_back=False),
    "vacuum full": Change(_runs("VACUUM FULL $base"), can_roll_back=False),
    "roll back": Change(roll_back, 3, lambda trial: not trial.traits.is_sharded, False),
}


def make_a_change(trial: Trial) -> Steps:
    names = [
        name for name, change in CHANGES.items()
        if change.applies(trial) and (change.can_roll_back or not trial.state.in_transaction)
    ]
    [name] = trial.random.choices(names, [CHANGES[name].weight for name in names])
    trial.session.note(f"Change: {name}")
    yield from CHANGES[name].run(trial) or ()
    yield
