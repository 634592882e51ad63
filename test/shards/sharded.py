"""A coordinator's connection, with the same rows on its shards and in a table of its own."""

import re
from contextlib import contextmanager

import numpy as np
import psycopg
import pytest

from database import Database

DIMS = 12
ROWS = 240
QUERIES = 20
COLUMNS = (
    f"id int, name text, part int, tenant int, x cvector({DIMS}), wide float8[], y int, z float8"
)
SETTINGS = {
    "shared_buffers": "32MB",
    "shared_preload_libraries": "auto_explain",
    "auto_explain.log_analyze": "on",
    "auto_explain.log_timing": "off",
    "log_statement": "all",
    "log_parameter_max_length": 0,
}
TWO_SHARDS = {"shard0": "IN (0)", "shard1": "IN (1)"}


def make_rows(count, parts, seed):
    """Few distinct values make ties, within and between shards.  Some rows have no label."""
    rng = np.random.default_rng(seed)
    for id in rng.permutation(count).tolist():
        x = rng.integers(2, size=DIMS).tolist()
        y = None if id % 17 == 0 else int(rng.integers(3))
        part, tenant = int(rng.integers(parts)), int(rng.integers(4))
        yield id, f"{'aBé'[id % 3]}{id}", part, tenant, x, rng.normal(size=DIMS).tolist(), y, id / 7


class Twins(Database):
    """The model "model" reads "train", which is sharded; "reference" reads "whole"."""

    def __init__(self, shards, coordinator=None):
        super().__init__(server=coordinator)
        self.shards = shards
        self.hints = []
        self.connection.add_notice_handler(lambda notice: self.hints.append(notice.message_hint))

    def create_models(self, source="train", reference="whole", **options):
        self.create_model("model", source=source, **{"id": "id", **options})
        self.create_model("reference", source=reference, **{"id": "id", **options})
        self.notices.clear()
        self.hints.clear()

    def same(self, statement):
        """Check that both models give the same rows, and return the sharded one's route."""
        expected = self.rows(statement.format(model="'reference'"))
        assert expected
        assert repr(self.rows(statement.format(model="'model'"))) == repr(expected)
        return self.stats().route

    def on_shards(self, statement):
        for shard in self.shards:
            with Database(server=shard) as db:
                db.run(statement)

    @contextmanager
    def logged(self, pattern):
        """Yields a list, which at the end holds each match in what the shards logged."""
        starts = [shard.log.stat().st_size for shard in self.shards]
        found = []
        yield found
        for shard, start in zip(self.shards, starts):
            found += re.findall(pattern, shard.log.read_bytes()[start:].decode())

    def remote_sql(self):
        return self.logged(self.LOGGED_SELECT)

    @contextmanager
    def rows_sent(self):
        """Yields a list, which at the end holds each statement on a shard, and its rows."""
        self.on_shards("ALTER SYSTEM SET auto_explain.log_min_duration = 0")
        self.on_shards("SELECT pg_reload_conf()")
        try:
            with self.logged(r"(?s)Query Text: (.*?)\(actual rows=(\d+)") as found:
                yield found
        finally:
            self.on_shards("ALTER SYSTEM RESET auto_explain.log_min_duration")
            self.on_shards("SELECT pg_reload_conf()")


class Sharded(Twins):
    LOGGED_SELECT = r"CURSOR FOR\s+(SELECT .*)"

    def everywhere(self, statement):
        self.run(statement)
        self.on_shards(statement)

    def drop_everything(self):
        self.everywhere("DROP SCHEMA public CASCADE; CREATE SCHEMA public")

    def install(self):
        self.everywhere("CREATE EXTENSION cknn")
        self.run("CREATE EXTENSION postgres_fdw")
        for number, shard in enumerate(self.shards):
            self.create_foreign_server(f"shard{number}", shard, batch_size=1000)

    def load(self, layout=TWO_SHARDS, parts=2, by="LIST (part)", columns=COLUMNS, count=ROWS):
        """The layout gives the bounds of each server's partition, and of any "local" one."""
        self.create_table("whole", columns, make_rows(count, parts, seed=1))
        self.create_table("queries", columns, make_rows(QUERIES, parts, seed=2))
        self.spread(columns, layout, by)

    def spread(self, columns, layout=TWO_SHARDS, by="LIST (part)"):
        """Copy "whole" to "train"."""
        self.on_shards(f"CREATE TABLE train ({columns})")
        self.run(f"CREATE TABLE train ({columns}) PARTITION BY {by}")
        for place, bounds in layout.items():
            partition = f"TABLE train_{place} PARTITION OF train FOR VALUES {bounds}"
            self.run(
                f"CREATE {partition}" if place == "local"
                else f"CREATE FOREIGN {partition} SERVER {place} OPTIONS (table_name 'train')"
            )
        self.run("INSERT INTO train TABLE whole")

    def column_for_shards(self, *name):
        """The definition that cknn_materialize gives while the shards lack the column."""
        with pytest.raises(psycopg.errors.UndefinedColumn) as raised:
            self.call("cknn_materialize", "model", *name, public=True)
        return re.search("every shard has the column (.*)", raised.value.diag.context)[1]

    def materialize(self):
        self.call("cknn_materialize", "reference", "stored", True)
        self.on_shards(f"ALTER TABLE train ADD {self.column_for_shards('stored')}")
        self.call("cknn_materialize", "model", "stored", True)
