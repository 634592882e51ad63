"""How a model reads its feature columns: as they are, as categories, or with their gaps filled.

A hash seed cannot be known in advance, and a mean's last bit can decide a tie.  So those are read
from the model's fit, and checked against plain SQL.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pytest

from columns import ENUM
from fits import Pipeline, unpack
from session import literal
from trial import Trial

MIN_LISTED_ROWS = 5

# What a category's dimension holds, so that two categories are at distance 1
HEIGHTS = {"manhattan": "0.5", "chebyshev": "1", "minkowski(3)": "2 ^ (-1 / 3::float8)"}


@dataclass(frozen=True)
class Encoding:
    as_array: str  # a template, in which a category leaves {height} to be filled in
    width: int


def categories(trial: Trial, categorical: str) -> list[str]:
    return [
        key for key, column in trial.features.items()
        if not column.as_array or f"${key}" in categorical.split(", ")
    ]


def _definition(trial: Trial) -> str:
    [(definition,)] = trial.do("SELECT pg_get_viewdef('$model')")
    return str(definition)


def _pipeline(trial: Trial) -> Pipeline:
    [digest] = re.findall(r'"pipeline": "(.*?)"', _definition(trial))
    [(packed,)] = trial.do(
        f"SELECT string_agg(bytes, '' ORDER BY chunk) FROM {trial.about_model('fit::text')}"
        f" WHERE digest = '{digest}'"
    )
    return unpack(packed)


def _checked(numbers: Sequence[float], expected: Sequence[float] | None) -> str:
    if expected is not None:
        assert numbers == pytest.approx(expected, rel=1e-9, abs=1e-9)
    return f"'{{{','.join(map(repr, numbers))}}}'::float8[]"


def stored_scale(trial: Trial, name: str, expected: Sequence[float] | None = None) -> str:
    """Return SQL for the shift or the factor."""
    return _checked(getattr(_pipeline(trial), name), expected)


def _stored_encoding(trial: Trial, key: str) -> dict[str, Any]:
    """An enum's is in the view, and any other in the fit."""
    if not trial.columns[key].labels:
        return _pipeline(trial).encodings[list(trial.features).index(key)]
    column = re.escape(trial.state.names[key])
    relation = r'(?:(?:\w+|"(?:[^"]|"")+")\.)?'
    found = re.search(
        rf"cknn_category\({relation}{column}, '.*?'::[\w. ]+\[\], (?P<buckets>\d+), (?P<seed>\d+)",
        _definition(trial),
    )
    assert found, f"the model does not read {key} as a category"
    return found.groupdict()


def _fit_category(trial: Trial, key: str, rows: str, fills: bool) -> Encoding:
    column = trial.columns[key]
    counts = trial.do(
        f"SELECT ${key}::text AS value, count(*) FROM {rows} AND ${key} IS NOT NULL"
        f" GROUP BY ${key} ORDER BY 2 DESC, ${key}"
    )
    if column.labels:
        nlisted = len(column.labels)
        listed = f"(enum_range(NULL::{ENUM}))[:{nlisted}]"
    else:
        common = [literal(value) for value, count in counts if count >= MIN_LISTED_ROWS]
        nlisted, listed = len(common), f"ARRAY[{', '.join(common)}]::{column.type}[]"
    stored = _stored_encoding(trial, key)
    buckets, seed = stored["buckets"], stored["seed"]
    as_array = f"cknn_category(${key}, {listed}, {buckets}, {seed}, {{height}}, {fills})"

    [(ndistinct,)] = trial.do(
        f"SELECT count(DISTINCT {as_array.format(height=1)}) FROM {rows} AND ${key} IS NOT NULL"
    )
    assert ndistinct == len(counts), f"values of {key} that were there at fitting count as equal"
    return Encoding(as_array, nlisted + 1 + int(buckets))


def _fit_numbers(trial: Trial, key: str, rows: str, fills: bool) -> Encoding:
    """A vector that is the only feature is never filled."""
    column = trial.columns[key]
    as_array = column.as_array.format(f"${key}")
    if not fills or (len(trial.features) == 1 and column.width > 1):
        return Encoding(as_array, column.width)
    means = trial.do(
        f"SELECT (SELECT avg(({as_array})[i]) FROM {rows})"
        f" FROM generate_series(1, {column.width}) i ORDER BY i"
    )
    filling = _checked(_stored_encoding(trial, key)["means"], [mean for mean, in means])
    return Encoding(f"coalesce({as_array}, {filling})", column.width)


def fit_encodings(trial: Trial, is_labelled: str) -> list[Encoding]:
    options = trial.state.options
    as_categories = categories(trial, options.get("categorical", ""))
    return [
        (_fit_category if key in as_categories else _fit_numbers)(
            trial, key, f"$source WHERE {is_labelled}", "missing" in options
        )
        for key in trial.features
    ]


def features_sql(encodings: Sequence[Encoding], metric: str) -> str:
    """A row's float8[], or NULL."""
    height = HEIGHTS.get(metric, "sqrt(0.5::float8)")
    arrays = [encoding.as_array.replace("{height}", height) for encoding in encodings]
    return f"CASE WHEN num_nulls({', '.join(arrays)}) = 0 THEN {' || '.join(arrays)} END"
