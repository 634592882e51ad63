"""cvector for SQLAlchemy 2.  Import it before reflecting a table.  See docs/clients.md."""

from collections.abc import Callable, Iterable
from typing import Any

from sqlalchemy.dialects.postgresql.base import ischema_names
from sqlalchemy.types import UserDefinedType


def _to_text(vector: Iterable[float] | None) -> str | None:
    return None if vector is None else str([float(element) for element in vector])


def _from_text(text: str | None) -> list[float] | None:
    return None if text is None else [float(element) for element in text[1:-1].split(",")]


class CVector(UserDefinedType[list[float]]):
    """Takes a list or a NumPy array, and returns a list."""

    cache_ok = True

    def __init__(self, dims: int | None = None) -> None:
        self.dims = dims

    def get_col_spec(self, **_: Any) -> str:
        return "cvector" if self.dims is None else f"cvector({self.dims:d})"

    def bind_processor(self, dialect: Any) -> Callable[[Any], str | None]:
        return _to_text

    def result_processor(self, dialect: Any, coltype: Any) -> Callable[[Any], list[float] | None]:
        return _from_text

    def compare_values(self, x: Any, y: Any) -> bool:
        """The ORM asks whether a value changed, and == on an array has no single answer."""
        return _to_text(x) == _to_text(y)


ischema_names["cvector"] = CVector
