"""The decoders of what cknn stores: fits, held numbers, and index pages."""

import base64
import hashlib
import math
import re
import struct
from collections.abc import Iterator
from functools import partial
from random import Random
from uuid import UUID

from database import Database
from fits import doubles, piece
from mutate import mutate_bytes, mutate_json, mutate_text
from target import Target

PLACE = struct.Struct(">ii")  # a block, and an offset in it
PAGE_NBYTES = 8192
HEADER_NBYTES = 24
SPECIAL_NBYTES = 16
WORD_BUCKETS = 16384
PREDICTION = "SELECT p.* FROM held h, cknn_predict('trained', h) p WHERE id = 1"
IN_ORDER = "SELECT id FROM indexed ORDER BY x <-> wave(5)"


def hold(db: Database, numbers: bytes) -> None:
    """Anyone can write such a function, and give the right digest."""
    body = f"SELECT '{base64.b64encode(numbers).decode()}'"
    with db.connection.transaction(force_rollback=True):
        db.run(f"CREATE FUNCTION forged() RETURNS text LANGUAGE sql AS $${body}$$")
        vector = db.value(
            "SELECT cknn_held_vector('forged()', %s, ROW(x, label, amount))::real[]"
            " FROM train WHERE id = 1",
            UUID(bytes=hashlib.sha256(numbers).digest()[:16]),
        )
    assert all(map(math.isfinite, vector))


def matrix(nrows: int, ncolumns: int) -> bytes:
    entries = [i % 64 / 4 - 1 for i in range(nrows * ncolumns)]
    return piece(struct.pack(f">4iqd{len(entries)}f", 1, 3, nrows, ncolumns, 0, 0, *entries))


def tiny_networks(numbers: bytes) -> list[bytes]:
    """Give those numbers' columns other layers.  A real network's bytes are nearly all weights."""
    [nfeatures] = struct.unpack_from(">i", numbers, 4)
    terms = [nfeatures, 0, 1, 0, 1, 2, 0.5, 3, -1, 0, 4]
    # After a header of 24 bytes come a count, a scale, a centering and a projection.
    end = 26
    for skipped in 0, 0, 2:
        end += skipped + 4 + struct.unpack_from(">i", numbers, end + skipped)[0]
    layer = doubles(terms) + doubles([1, 0.5, 2] * (nfeatures + 1))
    layer += matrix(nfeatures, 1) + matrix(5, 4) + matrix(6, 2) + matrix(4, 2)
    embedding = matrix(WORD_BUCKETS, 1) + matrix(3, 2)
    return [
        numbers[:24] + layers + numbers[end:]
        for layers in (b"\1\3" + layer, b"\2\3" + layer + b"\4" + embedding)
    ]


def numbers_target(db: Database) -> Target:
    body = db.value("SELECT prosrc FROM pg_proc WHERE starts_with(proname, 'cknn_numbers_')")
    numbers = base64.b64decode(body.split("'")[1])
    seeds = [numbers, *tiny_networks(numbers)]
    return Target("a model's numbers", seeds, mutate_bytes, hold, 2, [numbers[:-1]], 80_000)


def encode(db: Database, encoding: bytes) -> None:
    db.run("SELECT cknn_encode(x, %s) FROM unnest('{2024-02-29T10Z, $5, Ünï 語, NULL}'::text[]) x",
           encoding)


def encode_text(encoding: bytes, db: Database, text: str) -> None:
    assert all(map(math.isfinite, db.value("SELECT cknn_encode(%s::text, %s)", text, encoding)))


def encoding_targets() -> Iterator[Target]:
    folding = piece(b"und-x-icu")
    encodings = {
        "a category": b"\3\0\0\0\x19\7" + folding + struct.pack(">di2Q", 1, 2, 5, 9),
        "words": b"\4" + folding + b"\20" * WORD_BUCKETS + b"\3",
        "an amount": b"\5\1" + struct.pack(">d", 3),
        "a time": b"\6" + piece(b"Asia/Tokyo") + struct.pack(">d?4d", 2e4, True, 1, 2, 3, 4),
    }
    yield Target("a column's encoding", list(encodings.values()), mutate_bytes, encode, 5,
                 max_length=20_000)
    texts = ["2024-02-29T10:00:01.5+05:30", "-€ 1,200.50", "12 %", "Ünïcode ﬁ 日本語 😀, twice twice"]
    for name, encoding in encodings.items():
        yield Target(f"text, as {name}", texts, mutate_text, partial(encode_text, encoding), 2,
                     takes_all=True)


def forge_fit(view: str, digest: str, db: Database, section: bytes | str) -> None:
    """The owner of a model can write any fit, and a view that has its digest."""
    data = section.encode() if isinstance(section, str) else section
    forged = UUID(bytes=hashlib.sha256(data).digest()[:16])
    with db.connection.transaction(force_rollback=True):
        db.run("INSERT INTO trained_fit VALUES (%s, 0, %s) ON CONFLICT DO NOTHING", forged, data)
        db.run(f"CREATE VIEW forged WITH (security_invoker) AS {view.replace(digest, str(forged))}")
        db.run("SELECT * FROM cknn_models WHERE name = 'forged'")
        db.run("SELECT p.*, (SELECT vector FROM forged LIMIT 1)"
               " FROM held h, cknn_predict('forged', h) p WHERE id = 1")


def damage_fit(expected: object, digest: str, db: Database, data: bytes) -> None:
    """Under the right digest, there is the right answer or none."""
    with db.connection.transaction(force_rollback=True):
        db.run("CREATE TEMP TABLE kept AS SELECT * FROM trained_fit WHERE digest <> %s", digest)
        db.run("TRUNCATE trained_fit; INSERT INTO trained_fit TABLE kept")
        db.run("INSERT INTO trained_fit VALUES (%s, 0, %s)", digest, data)
        assert db.rows(PREDICTION) == expected


def mutate_or_mend(original: bytes, rng: Random, data: bytes) -> bytes:
    """A fit that is put right must work again, in the same session."""
    return original if rng.random() < 0.2 else mutate_bytes(rng, data)


def fit_targets(db: Database) -> Iterator[Target]:
    view = db.value("SELECT pg_get_viewdef('trained')")
    expected = db.rows(PREDICTION)
    for name, digest in re.findall(r'"(pipeline|statistics)": "([-0-9a-f]+)"', view):
        data = db.value(
            "SELECT string_agg(bytes, '' ORDER BY chunk) FROM trained_fit WHERE digest = %s", digest
        )
        forge = partial(forge_fit, view, digest)
        yield Target(f"a fit's {name}", [data], mutate_bytes, forge, 5, invalid=[data[:-1]])
        if name == "statistics":
            yield Target(f"a fit's {name}, as JSON", [data.decode()], mutate_json, forge, 5)
        yield Target(
            f"a fit's damaged {name}", [data], partial(mutate_or_mend, data),
            partial(damage_fit, expected, digest), 20, invalid=[data[:-1]], is_corruption=True,
        )


def damage(nblocks: int, rng: Random, _: bytes) -> bytes:
    """A place, and the bits to flip there.  Most structure is near a page's ends."""
    offset = rng.choice([
        rng.randrange(HEADER_NBYTES, 100),
        rng.randrange(HEADER_NBYTES, PAGE_NBYTES),
        rng.randrange(PAGE_NBYTES - SPECIAL_NBYTES, PAGE_NBYTES),
    ])
    return PLACE.pack(rng.randrange(nblocks), offset) + mutate_bytes(rng, bytes(8))[:8]


def read_pages(db: Database, flip: bytes) -> None:
    arguments = [*PLACE.unpack_from(flip), flip[PLACE.size:]]
    db.run("SELECT fuzz_flip('pages', %s, %s, %s)", *arguments)
    try:
        with db.connection.transaction():
            db.run("SET LOCAL enable_seqscan = off; SET LOCAL statement_timeout = '2s'")
            db.run(f"{IN_ORDER} LIMIT 5")
            db.run(IN_ORDER)
            db.run("SELECT cknn_check_index('pages')")
    finally:
        if not db.connection.closed:
            db.run("SELECT fuzz_flip('pages', %s, %s, %s)", *arguments)


def index_target(db: Database) -> Target:
    with db.connection.transaction():
        db.run("SET LOCAL enable_seqscan = off")
        assert "Index Scan" in db.value(f"EXPLAIN (FORMAT yaml) {IN_ORDER}")
    nblocks = db.value("SELECT pg_relation_size('pages') / %s", PAGE_NBYTES)
    return Target(
        "index pages", [PLACE.pack(0, 0)], partial(damage, nblocks), read_pages, 2,
        is_corruption=True,
    )
