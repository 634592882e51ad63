"""The kinds of source.  Each creates $source, and fills it with the given number of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from trial import Traits, Trial

SHARDS = 2


@dataclass(frozen=True)
class Source:
    create: Callable[[Trial, int], None]
    traits: Traits = Traits()


def add_child(trial: Trial, bounds: str) -> str:
    """Attach a table whose columns have other numbers than its parent's."""
    child = f"child_{next(trial.serial)}"
    trial.do(f"CREATE TABLE $schema.{child} (gone int, {trial.definitions(shuffled=True)})")
    trial.do(f"ALTER TABLE $schema.{child} DROP gone")
    trial.state.children[child] = bounds
    attach(trial, child)
    return child


def attach(trial: Trial, child: str) -> None:
    if bounds := trial.state.children[child]:
        trial.do(f"ALTER TABLE $base ATTACH PARTITION $schema.{child} {bounds}")
    else:
        trial.do(f"ALTER TABLE $schema.{child} INHERIT $base")


def detach(trial: Trial, child: str) -> None:
    if trial.state.children[child]:
        trial.do(f"ALTER TABLE $base DETACH PARTITION $schema.{child}")
    else:
        trial.do(f"ALTER TABLE $schema.{child} NO INHERIT $base")


def _plain(constraint: str, trial: Trial, nrows: int) -> None:
    trial.do(f"CREATE TABLE $base ({trial.definitions()}{constraint})")
    trial.insert("$base", nrows)


def _partitioned(by: str, bounds: Sequence[str], trial: Trial, nrows: int) -> None:
    trial.do(f"CREATE TABLE $base ({trial.definitions()}) PARTITION BY {by}")
    for each in bounds:
        add_child(trial, each)
    trial.insert("$base", nrows)


def _inherited(trial: Trial, nrows: int) -> None:
    _plain("", trial, nrows // 3)
    for _ in range(2):
        trial.insert(f"$schema.{add_child(trial, '')}", nrows // 3)


def _defined_on(create_base: Callable[[Trial, int], None], trial: Trial, nrows: int) -> None:
    create_base(trial, nrows)
    relkind, options = trial.traits.relkind, ""
    if relkind == "VIEW":
        options = f"WITH (security_invoker = true, security_barrier = {trial.chance(0.3)})"
    trial.do(
        f"CREATE {relkind} $source {options} AS"
        f" SELECT {trial.column_list()} FROM $base WHERE $grade <> 5"
    )


def _sharded(values: Sequence[str], trial: Trial, nrows: int) -> None:
    """The values are each shard's parts, and then any local partition's."""
    trial.do_on_shards("CREATE SCHEMA remote")
    trial.do_on_shards(f"CREATE TABLE remote.rows ({trial.definitions(shuffled=True)})")
    trial.do(f"CREATE TABLE $base ({trial.definitions()}) PARTITION BY LIST ($part)")
    for number in range(SHARDS):
        child, bounds = f"shard_{number}", f"FOR VALUES IN ({values[number]})"
        trial.state.children[child] = bounds
        trial.do(
            f"CREATE FOREIGN TABLE $schema.{child} PARTITION OF $base {bounds}"
            f" SERVER shard{number} OPTIONS (schema_name 'remote', table_name 'rows')"
        )
    for local in values[SHARDS:]:
        add_child(trial, f"FOR VALUES IN ({local})")
    trial.insert("$base", nrows)


_keyed = partial(_plain, ", PRIMARY KEY ($n)")
_by_list = partial(
    _partitioned, "LIST ($part)", ["FOR VALUES IN (0)", "FOR VALUES IN (1, 2)", "DEFAULT"]
)
_by_range = partial(
    _partitioned, "RANGE ($grade)",
    [f"FOR VALUES FROM ({low}) TO ({high})" for low, high in [(0, 1), (1, 6), (6, 10)]],
)
_by_hash = partial(
    _partitioned, "HASH ($name)", [f"FOR VALUES WITH (MODULUS 3, REMAINDER {n})" for n in range(3)]
)

SOURCES = {
    "table": Source(_keyed, Traits(has_key=True)),
    "table with no key": Source(partial(_plain, ""), Traits(has_ctid=True)),
    "list partitions": Source(_by_list),
    "range partitions": Source(_by_range),
    "hash partitions": Source(_by_hash),
    "inheritance": Source(_inherited),
    "view": Source(partial(_defined_on, _keyed), Traits(relkind="VIEW")),
    "view of partitions": Source(partial(_defined_on, _by_list), Traits(relkind="VIEW")),
    "materialized view": Source(
        partial(_defined_on, _keyed), Traits(has_ctid=True, relkind="MATERIALIZED VIEW")
    ),
    "shards": Source(partial(_sharded, ["0, 1", "2, 3"]), Traits(is_sharded=True)),
    "shards and a local partition": Source(
        partial(_sharded, ["0", "1", "2, 3"]), Traits(is_sharded=True)
    ),
}
