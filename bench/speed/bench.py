"""What a section is given: options, data, an empty schema, and cleaning up."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property

import fashion_mnist
from accuracy.datasets import Catalog
from cluster import Server
from database import Database
from speed import baseline, tables, timing
from speed.data import Points
from speed.server import SCHEMA, connect
from speed.timing import Contender, Result

QUICK_DIVISOR = 20


class Skipped(Exception):
    """A section cannot run, for the reason given."""


class Bench:
    def __init__(self, rounds: int, quick: bool, data: str | None) -> None:
        self.rounds = rounds
        self.quick = quick
        self.data = data
        self.setup: dict[str, str] = {}  # lines for the report's account of the software
        self.resources = ExitStack()
        self.db = self.connect()
        self.to_settle = [self.db]
        self.db.run(f"CREATE SCHEMA {SCHEMA}")

    def close(self) -> None:
        self.resources.close()
        with Database() as db:
            db.run(f"DROP SCHEMA {SCHEMA} CASCADE")

    def connect(
        self, settings: Mapping[str, object] = {}, server: Server | None = None
    ) -> Database:
        return self.resources.enter_context(connect(settings, server))

    @cached_property
    def versions(self) -> list[Database]:
        """This version's server, then the last release's if there is one.  First use starts it."""
        second = baseline.start(self.resources)
        self.setup[f"cknn {baseline.VERSION}"] = (
            "Built from the history, on a second server with the same settings" if second
            else "**Left out**, because this checkout's history lacks it"
        )
        if second:
            self.to_settle.append(self.connect(server=second))
        return self.to_settle

    def catalog(self) -> Catalog:
        if not self.data:
            raise Skipped("it needs files. Pass `--data FOLDER`, or run `make bench DATA=FOLDER`")
        return Catalog(self.data)

    def size(self, full_size: int) -> int:
        return full_size // QUICK_DIVISOR if self.quick else full_size

    def images(self, split: fashion_mnist.Split) -> Points:
        points = Points(*fashion_mnist.read(split))
        return points.first(self.size(len(points)))

    def measure(
        self, contenders: Sequence[Contender], pause: bool = True
    ) -> dict[Contender, Result]:
        """Contenders that all run inside the server need no pause between them."""
        for db in self.to_settle:
            tables.settle(db)
        return timing.measure(contenders, self.rounds, pause)
