"""The features of categories, text and tags, written from docs/formats.md."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

MASK = 2**64 - 1
FOLDED, SPELLING, WORD, RUN = range(4)
HALF = 8192
CODE_DIMS = 16
PROJECTED_DIMS = 256
MAX_LENGTH = 5000
COMMON_ROWS, FEW_RARE_VALUES, MAX_LISTED = 5, 100, 1000

LETTER = "0-9a-z\xc0-\u0dff\u10a0-\u177f\u1800-\u1fff\u2c00-\u2e7f\ua000-\uf8ff\ufb00-\ufdff" \
    "\uff00-\U0001efff"
SINGLE = "\u0e00-\u109f\u1780-\u17ff\u2070-\u2bff\u2e80-\u2fff\u3040-\u9fff\uf900-\ufaff" \
    "\U0001f000-\U0010ffff"

Value = str | int


def mix(x: int) -> int:
    x = (x + 0x9E3779B97F4A7C15) & MASK
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def hashed(seed: int, text: str) -> int:
    result = mix(seed)
    for character in text:
        result = mix(result ^ ord(character))
    return result


def fold(text: str) -> str:
    lower = re.sub("i\u0307", "i", text.lower())
    capped = re.sub("([\u0300-\u036f]{30})[\u0300-\u036f]+", r"\1", lower)
    normal = unicodedata.normalize("NFKC", capped)
    return re.sub("[A-Z]", lambda capital: capital[0].lower(), normal).strip(" \t\n\v\f\r")


def value_key(value: Value) -> int:
    return hashed(FOLDED, fold(value)) if isinstance(value, str) else mix(value & MASK)


def listed_keys(counts: Mapping[Value, int]) -> list[int]:
    """The keys that get a dimension each, given how many rows have each value."""
    spellings = defaultdict(list)
    for value in counts:
        spellings[value_key(value)].append(value)
    nrows: dict[int, int] = {}
    for key, values in spellings.items():
        total = sum(counts[value] for value in values)
        others = sorted((-counts[value], hashed(SPELLING, str(value))) for value in values)[1:]
        own = {spelling: -n for n, spelling in others if -n >= max(COMMON_ROWS, total / 10)}
        nrows |= own | {key: total - sum(own.values())}
    keys = sorted(nrows, key=lambda key: (-nrows[key], key))
    common = [key for key in keys if nrows[key] >= COMMON_ROWS]
    return sorted((keys if len(keys) - len(common) <= FEW_RARE_VALUES else common)[:MAX_LISTED])


def category(listed: Sequence[int], value: Value | None) -> tuple[list[float], list[float]]:
    """Return the indicators in units of the height h, and the code in units of h³ / 2."""
    indicators, code = [0.0] * (len(listed) + 2), [0.0] * CODE_DIMS
    if value is None:
        indicators[-2] = 1
        return indicators, code
    key = hashed(SPELLING, str(value))
    key = key if key in listed else value_key(value)
    indicators[listed.index(key) if key in listed else -1] = 1
    if key not in listed:
        code = [
            (-1) ** (key >> i & 1) * (1 + (key >> 16 + i % 4 * 12 & 4095) / 65536)
            for i in range(CODE_DIMS)
        ]
    return indicators, code


def count_text(text: str) -> Counter[int]:
    folded = fold(text[:MAX_LENGTH])
    words = [hashed(WORD, word) for word in re.findall(f"[{LETTER}]+|[{SINGLE}]", folded)]
    pairs = [mix(mix(first) ^ second) for first, second in zip(words, words[1:])]
    runs = [
        hashed(RUN, f" {chunk} "[start:start + length])
        for chunk in re.findall(f"[{LETTER}{SINGLE}]+", folded)
        for length in (3, 4, 5) for start in range(len(chunk) + 3 - length)
    ]
    return Counter([key % HALF for key in words + pairs] + [HALF + key % HALF for key in runs])


def count_tags(tags: Iterable[str | None]) -> Counter[int]:
    keys = [hashed(WORD, fold(tag)) for tag in tags if tag and fold(tag)]
    return Counter({key % HALF for key in keys} | {HALF + key // HALF % HALF for key in keys})


def rarities(rows: Sequence[Counter[int]]) -> list[int]:
    nrows = Counter(bucket for row in rows for bucket in row)
    return [
        round(16 * (1 + math.log((1 + len(rows)) / (1 + nrows[bucket]))))
        for bucket in range(2 * HALF)
    ]


def entries(counts: Counter[int], weights: Sequence[int]) -> dict[int, float]:
    result = {}
    for half in 0, 1:
        raw = {
            bucket: (1 + math.log(count)) * weights[bucket]
            for bucket, count in counts.items() if bucket // HALF == half
        }
        length = math.hypot(*raw.values())
        result.update({bucket: value / length / 2 for bucket, value in raw.items()})
    return result


def projected(row: Mapping[int, float]) -> list[float]:
    signs = {
        bucket: sum((mix(8 * bucket + part) & 0xFFFFFFFF) << 32 * part for part in range(8))
        for bucket in row
    }
    return [
        sum(-value if signs[bucket] >> j & 1 else value for bucket, value in row.items()) / 16
        for j in range(PROJECTED_DIMS)
    ]
