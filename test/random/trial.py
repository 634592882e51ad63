"""What one seed has built so far, and how it talks to the server."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from random import Random
from string import Template
from typing import Any

from columns import Column, draw_row
from database import Row
from session import Session, literal

RELATIONS = ("source", "base", "model", "queries")


@dataclass(frozen=True)
class Traits:
    """What a kind of source allows."""

    has_key: bool = False  # a model needs no id: it has a primary key,
    has_ctid: bool = False  # or falls back to ctid
    relkind: str = "TABLE"  # anything else is defined on the table $base
    is_sharded: bool = False


@dataclass
class State:
    """Whatever a ROLLBACK undoes."""

    task: str
    names: dict[str, str]  # the present name of each column and relation, and of the schema
    columns: dict[str, Column]
    features: list[str]
    traits: Traits
    options: dict[str, Any] = field(default_factory=dict)
    fitted: dict[str, Any] = field(default_factory=dict)  # by option
    children: dict[str, str] = field(default_factory=dict)  # bounds, or "" for plain inheritance
    settings: dict[str, str] = field(default_factory=dict)  # of the main connection
    role: str | None = None
    in_transaction: bool = False


class Trial:
    """SQL is a template, where $model, $y and so on stand for those objects' present names."""

    def __init__(
        self, session: Session, random: Random, task: str, columns: dict[str, Column],
        traits: Traits,
    ) -> None:
        self.session = session
        self.random = random
        names = {key: key for key in [*columns, *RELATIONS]} | {"schema": "trial"}
        features = [key for key in columns if key[0] == "x"]
        self.state = State(task, names, columns, features, traits)
        self.serial = count()  # for new rows and names

    @property
    def task(self) -> str:
        return self.state.task

    @property
    def columns(self) -> dict[str, Column]:
        return self.state.columns

    @property
    def traits(self) -> Traits:
        return self.state.traits

    @property
    def features(self) -> dict[str, Column]:
        return {key: self.columns[key] for key in self.state.features}

    @property
    def width(self) -> int:
        """A category counts as 1, since only fitting tells its width."""
        return sum(column.width for column in self.features.values())

    def sql(self, template: str) -> str:
        names = self.state.names
        qualified = {key: f"{names['schema']}.{names[key]}" for key in RELATIONS}
        if self.traits.relkind == "TABLE":
            qualified["base"] = qualified["source"]
        return Template(template).substitute(names | qualified)

    def ask(self, template: str) -> list[Row]:
        """Run on the main connection, as its present role."""
        return self.session.run(self.sql(template))

    def do(self, template: str) -> list[Row]:
        """Run as the owner, on either connection."""
        if self.state.in_transaction or (self.state.role is None and self.chance(0.5)):
            return self.ask(template)
        return self.session.run_elsewhere(self.sql(template))

    def do_on_shards(self, template: str) -> None:
        if self.traits.is_sharded:
            self.session.run_on_shards(self.sql(template))

    def set(self, name: str, value: str) -> None:
        self.ask(f"SET {name} = {value}")
        self.state.settings[name] = value

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def new_name(self) -> str:
        return self.random.choice(["renamed_{}", '"Odd, ""name"" {}"']).format(next(self.serial))

    def swap_columns(self, first: str, second: str) -> None:
        """Exchange what two keys stand for.  The tables do not change."""
        names, columns = self.state.names, self.columns
        names[first], names[second] = names[second], names[first]
        columns[first], columns[second] = columns[second], columns[first]

    def definitions(self, shuffled: bool = False) -> str:
        columns = [f"${key} {column.type}" for key, column in self.columns.items()]
        return ", ".join(self.random.sample(columns, len(columns)) if shuffled else columns)

    def column_list(self) -> str:
        return ", ".join(f"${key}" for key in self.columns)

    def insert(self, table: str, nrows: int) -> None:
        """Rows are stored out of the order of their ids."""
        ids = [next(self.serial) for _ in range(nrows)]
        self.random.shuffle(ids)
        rows = ", ".join(_row_sql(draw_row(self.random, self.columns, n)) for n in ids)
        self.do(f"INSERT INTO {table} ({self.column_list()}) VALUES {rows}")

    def refresh(self) -> None:
        if self.traits.relkind == "MATERIALIZED VIEW":
            self.do("REFRESH MATERIALIZED VIEW $source")

    def about_model(self, column: str) -> Any:
        [(value,)] = self.do(f"SELECT {column} FROM cknn_models WHERE model = '$model'::regclass")
        return value


def _row_sql(values: Sequence[object]) -> str:
    return f"({', '.join(map(literal, values))})"
