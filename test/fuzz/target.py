"""What the fuzzer needs to know of a decoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from database import Database


@dataclass
class Target:
    name: str
    seeds: list[Any]
    mutate: Callable[[Random, Any], Any]
    run: Callable[[Database, Any], None]
    cost: int = 1  # it gets this many times fewer inputs
    invalid: Sequence[Any] = ()  # inputs that must be refused
    max_length: int = 2000
    takes_all: bool = False  # no input is invalid
    is_corruption: bool = False  # any error will do, as long as the backend lives
