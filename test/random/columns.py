"""The kinds of column, and their values.  Features lie on a small grid, so distances tie."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

PARTS = 4
NULL_SHARE = 0.04
ENUM = "public.mood"
LABELS = ("sad", "fine", "it's, odd", "glad")


@dataclass(frozen=True)
class Column:
    type: str
    draw: Callable[[Random], object]  # a value, as its type reads it from text
    as_array: str = ""  # for a feature: SQL for its numbers as a float8[], with {} for the column
    width: int = 0  # how many those are; a category has no as_array, and counts as 1
    labels: Sequence[str] = ()  # of an enum
    values: Sequence[Any] = ()  # all that it may hold, if it can be another category


def _one_of(type: str, *values: object) -> Column:
    return Column(type, lambda random: random.choice(values))


def _number(type: str, *values: object, cast: str = "") -> Column:
    as_array = f"nullif(ARRAY[{{}}{cast}::float8], ARRAY[NULL::float8])"
    return Column(type, lambda random: random.choice(values), as_array, 1, values=values)


def _days(type: str, *values: str) -> Column:
    days = "nullif(ARRAY[extract(epoch FROM {})::float8 / 86400], ARRAY[NULL::float8])"
    return Column(type, lambda random: random.choice(values), days, 1)


def _category(type: str, common: Sequence[str | int], rare: str, as_array: str = "") -> Column:
    """Some rare values come only after the model."""
    def draw(random: Random) -> object:
        return rare.format(random.randrange(9)) if random.random() < 0.1 else random.choice(common)

    rares = [int(rare.format(n)) if type == "int" else rare.format(n) for n in range(9)]
    return Column(type, draw, as_array, 1, values=[*dict.fromkeys(common), *rares])


def enum(labels: Sequence[str]) -> Column:
    return Column(ENUM, lambda random: random.choice(labels), width=1, labels=labels)


def _vector(type: str, width: int, brackets: str, as_array: str, null: str = "") -> Column:
    def draw(random: Random) -> str:
        if null and random.random() < NULL_SHARE:
            return null
        numbers = ",".join(str(random.randrange(-1, 3)) for _ in range(width))
        return brackets[0] + numbers + brackets[1]

    return Column(type, draw, as_array, width)


CAST = "{}::float8[]"
INTEGER = "nullif(ARRAY[{}::float8], ARRAY[NULL::float8])"
TEXT = "string_to_array(nullif(btrim({}, ' []'), ''), ',')::float8[]"
PARSE = "translate(nullif({}::text, 'null'), '[]', '{{}}')::float8[]"

VECTORS = [_vector(f"cvector({width})", width, "[]", CAST) for width in (2, 3, 5, 18)]
FEATURES = [
    *VECTORS[:2],
    _vector("cvector", 2, "[]", CAST),
    _vector("real[]", 3, "{}", CAST),
    _vector("int[]", 2, "{}", CAST),
    _vector("text", 2, "[]", PARSE),
    _vector("text", 2, "[]", TEXT, null=" "),
    _vector("jsonb", 2, "[]", PARSE),
    _vector("jsonb", 2, "[]", PARSE, null="null"),
    _vector("json", 2, "[]", PARSE, null="null"),
    _number("int", 0, 1, 2, 3),
    _number("bigint", -1, 0, 2),
    _number("float8", -0.5, 0, 1, 1.5),
    _number("numeric", 0, 0.25, 1, 2),
    _number("boolean", True, False, cast="::int"),
    Column("text", lambda random: random.choice([0, 1, 1, " 2 ", 2.5, ""]), TEXT, 1),
    _days("date", "1969-12-31", "1970-01-02", "1970-01-03"),
    _days("date", "2024-02-28", "2024-02-29", "2024-03-01"),
    _days("timestamp", "2024-03-09 12:00", "2024-03-10 06:00", "2024-03-11 00:00"),
    _days("timestamptz", "1970-01-01 06:00+00", "1970-01-02 09:00+09", "1969-12-31 07:00-05"),
    _days("interval", "0", "12 hours", "1 day", "24 hours", "-2 days"),
]
CATEGORIES = [
    _category("text", ["red", "red", "Red", "a, \"b\"", "é"], "rare {}"),
    _category("varchar", ["yes", "no", "NULL"], "maybe {}"),
    _category("int", [1, 1, 2, 10], "2{}", INTEGER),  # numbers, unless "categorical" names it
    enum(LABELS),
]

# A calibrated model keeps its labels if it has just two.  Read as text, these are wild pointers.
TWO_LABELS = _one_of("int", 1000000000, 1000000001)
TEXT_LABELS = _one_of("text", "a", "a", "B", "é", "")

# The order of these labels is not that of their text, and NaN is a label like any other.
TARGETS = {
    "classification": [
        _one_of("int", -1, 9, 9, 9, 10, 100),
        TEXT_LABELS,
        _one_of("boolean", True, False, False),
        _one_of("float8", -0.5, 9, 10, "NaN"),
    ],
    "regression": [
        _one_of("int", *range(-5, 20)),
        _one_of("float8", *range(20), 0.125),
        *(
            _one_of(type, *range(20), "NaN", "Infinity", "-Infinity")
            for type in ("float8", "real", "numeric")
        ),
    ],
}

OTHER_TASK = {"classification": "regression", "regression": "classification"}

TENANTS = [_one_of("int", 0, 0, 0, 1, 1, 2), _one_of("text", "0", "0", "1", "1", "2")]
# Powers of two, so that the order of a vote's factors cannot matter
WEIGHTS = [_one_of("int", 0, 1, 1, 2), _one_of("numeric", 0.5, 1, 2), _one_of("real", 0, 0.25, 1)]
COLLATIONS = ["C", "und-x-icu"]

# These hold no NULLs.
KEYS = ("n", "name", "part", "grade")


def _draw_feature(random: Random) -> Column:
    return random.choice(CATEGORIES if random.random() < 0.3 else FEATURES)


def _draw_targets(random: Random, task: str) -> list[Column]:
    if task == "classification" and random.random() < 0.4:
        return [TWO_LABELS, TEXT_LABELS]
    return random.sample(TARGETS[task], 2)


def draw_columns(random: Random, task: str) -> dict[str, Column]:
    """Return a table's columns, by the names that templates use.  n and name are unique.

    A model starts with the features x0, x1 and so on, and the target y.  It can be altered to use
    z, and y2.  y3 and y4 are targets for the other task.
    """
    if random.random() < 0.35:
        features = [random.choice(VECTORS)]
    else:
        features = [_draw_feature(random) for _ in range(random.randint(1, 3))]
    return {
        "n": _one_of("int"),
        "name": _one_of(f'text COLLATE "{random.choice(COLLATIONS)}"'),
        "part": _one_of("int", *range(PARTS)),
        "grade": _one_of("int", *range(10)),
        "tenant": random.choice(TENANTS),
        "grades": _one_of("int[]", "{}", "{3}", "{0,1,2,2}", "{9,NULL,4}", "{8,6,4,2,0}"),
        "sold": _one_of("date", *(f"2024-01-{day:02}" for day in range(1, 21))),
        "mood": enum(LABELS),
        "w": random.choice(WEIGHTS),
        **{f"x{number}": feature for number, feature in enumerate(features)},
        "z": random.choice(VECTORS) if random.random() < 0.3 else _draw_feature(random),
        **dict(zip(["y", "y2"], _draw_targets(random, task))),
        **dict(zip(["y3", "y4"], _draw_targets(random, OTHER_TASK[task]))),
    }


def draw_row(random: Random, columns: dict[str, Column], n: int) -> Sequence[object]:
    unique = {"n": n, "name": f"{random.choice('aBcDé')}{n}"}

    def value(key: str, column: Column) -> object:
        return None if key not in KEYS and random.random() < NULL_SHARE else column.draw(random)

    return [unique[key] if key in unique else value(key, column) for key, column in columns.items()]
