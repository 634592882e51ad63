"""What a section is given: options, data, an empty schema, and cleaning up."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import fashion_mnist
import timing
from data import Points
from database import SCHEMA, Database
from timing import Contender, Result

QUICK_DIVISOR = 20


class Bench:
    def __init__(self, rounds: int, quick: bool) -> None:
        self.rounds = rounds
        self.quick = quick
        self.setup: dict[str, str] = {}  # lines for the report's account of the software
        self.resources = ExitStack()
        self.db = self.connect()
        self.db.run("CREATE SCHEMA {}", [SCHEMA])

    def close(self) -> None:
        self.resources.close()
        with Database() as db:
            db.run("DROP SCHEMA {} CASCADE", [SCHEMA])

    def connect(self, settings: Mapping[str, object] = {}) -> Database:
        return self.resources.enter_context(Database(settings))

    def size(self, full_size: int) -> int:
        return full_size // QUICK_DIVISOR if self.quick else full_size

    def images(self, split: fashion_mnist.Split) -> Points:
        points = Points(*fashion_mnist.read(split))
        return points.first(self.size(len(points)))

    def measure(
        self, contenders: Sequence[Contender], pause: bool = True
    ) -> dict[Contender, Result]:
        """Contenders that all run inside the server need no pause between them."""
        self.db.settle()
        return timing.measure(contenders, self.rounds, pause)
