"""How a model reads its feature columns: as they are, as categories, or with their gaps filled.

A mean's last bit can decide a tie.  So means are read from the model's fit, and checked against
plain SQL.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pytest

import symbols
from columns import ENUM
from fits import Pipeline, unpack
from session import literal
from trial import Trial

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


def _fit_enum(trial: Trial, key: str, fills: bool) -> Encoding:
    nlisted = len(trial.columns[key].labels)
    listed = f"(enum_range(NULL::{ENUM}))[:{nlisted}]"
    stored = _stored_encoding(trial, key)
    buckets, seed = stored["buckets"], stored["seed"]
    as_array = f"cknn_category(${key}, {listed}, {buckets}, {seed}, {{height}}, {fills})"
    return Encoding(as_array, nlisted + 1 + int(buckets))


def _fit_category(trial: Trial, key: str, rows: str, fills: bool) -> Encoding:
    """Spells out the features of every value that the column may hold."""
    column = trial.columns[key]
    if column.labels:
        return _fit_enum(trial, key, fills)
    counts = trial.do(
        f"SELECT ${key} AS value, count(*) FROM {rows} AND ${key} IS NOT NULL GROUP BY ${key}"
    )
    listed = symbols.listed_keys({value: count for value, count in counts})
    assert _stored_encoding(trial, key)["keys"] == listed

    def spelled(value: symbols.Value | None) -> str:
        indicators, code = symbols.category(listed, value)
        elements = [f"{number} * h" for number in indicators]
        elements += [f"'{number!r}'::float8 * (h * h * h / 2)" for number in code]
        return f"ARRAY[{', '.join(elements)}]"

    cases = [f"WHEN ${key} = {literal(value)} THEN {spelled(value)}" for value in column.values]
    if fills:
        cases.append(f"WHEN ${key} IS NULL THEN {spelled(None)}")
    as_array = f"(SELECT CASE {' '.join(cases)} END FROM float8({{height}}) h)"
    return Encoding(as_array, len(listed) + 2 + symbols.CODE_DIMS)


def _with_parts(trial: Trial, key: str, rows: str, days: str) -> str | None:
    """A time has parts once its model has been trained, and keeps them when that is altered."""
    type = trial.columns[key].type
    if not type.startswith(("date", "timestamp")) or '"pipeline"' not in _definition(trial):
        return None
    stored = _stored_encoding(trial, key)
    if "zone" not in stored:
        return None
    [(last_day,)] = trial.do(f"SELECT max(({days})[1]) FROM {rows}")
    clock = f"(${key} AT TIME ZONE '{stored['zone']}')" if type == "timestamptz" \
        else f"${key}::timestamp"
    return (
        f"CASE WHEN ${key} IS NOT NULL THEN ARRAY[least(({days})[1], '{last_day!r}'),"
        f" extract(epoch FROM {clock}::time)::float8 / 3600, extract(isodow FROM {clock}),"
        f" extract(doy FROM {clock})]::float8[] END"
    )


def _fit_numbers(trial: Trial, key: str, rows: str, fills: bool) -> Encoding:
    """A vector that is the only feature is never filled."""
    column = trial.columns[key]
    as_array = column.as_array.format(f"${key}")
    parts = _with_parts(trial, key, rows, as_array)
    as_array, width = (parts, 4) if parts else (as_array, column.width)
    if not fills or (len(trial.features) == 1 and column.width > 1):
        return Encoding(as_array, width)
    means = trial.do(
        f"SELECT (SELECT avg(({as_array})[i]) FROM {rows})"
        f" FROM generate_series(1, {width}) i ORDER BY i"
    )
    filling = _checked(_stored_encoding(trial, key)["means"], [mean for mean, in means])
    return Encoding(f"coalesce({as_array}, {filling})", width)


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
