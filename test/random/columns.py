"""The kinds of column, and their values.  Features lie on a small grid, so distances tie."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

PARTS = 4
NULL_SHARE = 0.04


@dataclass(frozen=True)
class Column:
    type: str
    draw: Callable[[Random], object]  # a value, as its type reads it from text
    as_array: str = ""  # for a feature: SQL for its numbers as a float8[], with {} for the column
    width: int = 0  # how many those are


def _one_of(type: str, *values: object) -> Column:
    return Column(type, lambda random: random.choice(values))


def _number(type: str, *values: object, cast: str = "") -> Column:
    as_array = f"nullif(ARRAY[{{}}{cast}::float8], ARRAY[NULL::float8])"
    return Column(type, lambda random: random.choice(values), as_array, 1)


def _vector(type: str, width: int, brackets: str, as_array: str, null: str = "") -> Column:
    def draw(random: Random) -> str:
        if null and random.random() < NULL_SHARE:
            return null
        numbers = ",".join(str(random.randrange(-1, 3)) for _ in range(width))
        return brackets[0] + numbers + brackets[1]

    return Column(type, draw, as_array, width)


CAST = "{}::float8[]"
PARSE = "translate(nullif({}::text, 'null'), '[]', '{{}}')::float8[]"

VECTORS = [_vector(f"cvector({width})", width, "[]", CAST) for width in (2, 3, 5, 18)]
FEATURES = [
    *VECTORS[:2],
    _vector("cvector", 2, "[]", CAST),
    _vector("real[]", 3, "{}", CAST),
    _vector("int[]", 2, "{}", CAST),
    _vector("text", 2, "[]", PARSE),
    _vector("jsonb", 2, "[]", PARSE),
    _vector("jsonb", 2, "[]", PARSE, null="null"),
    _vector("json", 2, "[]", PARSE, null="null"),
    _number("int", 0, 1, 2, 3),
    _number("bigint", -1, 0, 2),
    _number("float8", -0.5, 0, 1, 1.5),
    _number("numeric", 0, 0.25, 1, 2),
    _number("boolean", True, False, cast="::int"),
]

# The order of these labels is not that of their text, and NaN is a label like any other.
TARGETS = {
    "classification": [
        _one_of("int", -1, 9, 9, 9, 10, 100),
        _one_of("text", "a", "a", "B", "é", ""),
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

TENANTS = [_one_of("int", 0, 0, 0, 1, 1, 2), _one_of("text", "0", "0", "1", "1", "2")]
COLLATIONS = ["C", "und-x-icu"]

# These hold no NULLs.
KEYS = ("n", "name", "part", "grade")


def draw_columns(random: Random, task: str) -> dict[str, Column]:
    """Return a table's columns, by the names that templates use.  n and name are unique."""
    if random.random() < 0.4:
        features = [random.choice(VECTORS)]
    else:
        features = random.choices(FEATURES, k=random.randint(1, 3))
    return {
        "n": _one_of("int"),
        "name": _one_of(f'text COLLATE "{random.choice(COLLATIONS)}"'),
        "part": _one_of("int", *range(PARTS)),
        "grade": _one_of("int", *range(10)),
        "tenant": random.choice(TENANTS),
        **{f"x{number}": feature for number, feature in enumerate(features)},
        "y": random.choice(TARGETS[task]),
    }


def draw_row(random: Random, columns: dict[str, Column], n: int) -> Sequence[object]:
    unique = {"n": n, "name": f"{random.choice('aBcDé')}{n}"}

    def value(key: str, column: Column) -> object:
        return None if key not in KEYS and random.random() < NULL_SHARE else column.draw(random)

    return [unique[key] if key in unique else value(key, column) for key, column in columns.items()]
