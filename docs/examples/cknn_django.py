"""cvector, its index and its distance for Django.  See docs/clients.md."""

from collections.abc import Iterable
from typing import Any

from django.contrib.postgres.indexes import PostgresIndex
from django.db.models import Field, FloatField, Func, Value


class CVectorField(Field):
    """Takes a list or a NumPy array, and returns a list."""

    empty_strings_allowed = False

    def __init__(self, *args: Any, dims: int | None = None, **kwargs: Any) -> None:
        self.dims = dims
        super().__init__(*args, **kwargs)

    def deconstruct(self) -> tuple[str, str, list[Any], dict[str, Any]]:
        name, path, args, kwargs = super().deconstruct()
        return name, path, args, kwargs | {"dims": self.dims}

    def db_type(self, connection: Any) -> str:
        return "cvector" if self.dims is None else f"cvector({self.dims:d})"

    def get_prep_value(self, vector: Iterable[float] | None) -> str | None:
        return None if vector is None else str([float(element) for element in vector])

    def from_db_value(self, text: str | None, *_: Any) -> list[float] | None:
        return None if text is None else [float(element) for element in text[1:-1].split(",")]


class CknnIndex(PostgresIndex):
    suffix = "cknn"


class Distance(Func):
    """The Euclidean distance from a field to a vector."""

    template = "(%(expressions)s)"
    arg_joiner = " <-> "
    output_field = FloatField()

    def __init__(self, field: str, vector: Iterable[float]) -> None:
        super().__init__(field, Value(CVectorField().get_prep_value(vector)))
