"""The decoders of what cknn stores outside tables: learned numbers, and index pages."""

import base64
import hashlib
import math
import struct
from functools import partial
from random import Random
from uuid import UUID

from psycopg import sql

from mutate import mutate_bytes
from target import Connection, Target, value

PLACE = struct.Struct(">ii")  # a block, and an offset in it
PAGE_NBYTES = 8192
HEADER_NBYTES = 24
SPECIAL_NBYTES = 16
IN_ORDER = "SELECT id FROM indexed ORDER BY x <-> wave(5)"


def hold(db: Connection, numbers: bytes) -> None:
    """Anyone can write such a function, and give the right digest."""
    body = sql.Literal(f"SELECT '{base64.b64encode(numbers).decode()}'")
    with db.transaction(force_rollback=True):
        db.execute(sql.SQL("CREATE FUNCTION forged() RETURNS text LANGUAGE sql AS {}").format(body))
        vector = value(
            db,
            "SELECT cknn_held_vector('forged()', %s, ROW(x, label, amount))::real[]"
            " FROM train WHERE id = 1",
            UUID(bytes=hashlib.sha256(numbers).digest()[:16]),
        )
    assert all(map(math.isfinite, vector))


def numbers_target(db: Connection) -> Target:
    body = value(db, "SELECT prosrc FROM pg_proc WHERE starts_with(proname, 'cknn_numbers_')")
    numbers = base64.b64decode(body.split("'")[1])
    return Target("a model's numbers", [numbers], mutate_bytes, hold, 2, invalid=[numbers[:-1]])


def damage(nblocks: int, rng: Random, _: bytes) -> bytes:
    """A place, and the bits to flip there.  Most structure is near a page's ends."""
    offset = rng.choice([
        rng.randrange(HEADER_NBYTES, 100),
        rng.randrange(HEADER_NBYTES, PAGE_NBYTES),
        rng.randrange(PAGE_NBYTES - SPECIAL_NBYTES, PAGE_NBYTES),
    ])
    return PLACE.pack(rng.randrange(nblocks), offset) + mutate_bytes(rng, bytes(8))[:8]


def read_pages(db: Connection, flip: bytes) -> None:
    arguments = [*PLACE.unpack_from(flip), flip[PLACE.size:]]
    db.execute("SELECT fuzz_flip('pages', %s, %s, %s)", arguments)
    try:
        with db.transaction():
            db.execute("SET LOCAL enable_seqscan = off; SET LOCAL statement_timeout = '2s'")
            db.execute(f"{IN_ORDER} LIMIT 5")
            db.execute(IN_ORDER)
            db.execute("SELECT cknn_check_index('pages')")
    finally:
        if not db.closed:
            db.execute("SELECT fuzz_flip('pages', %s, %s, %s)", arguments)


def index_target(db: Connection) -> Target:
    with db.transaction():
        db.execute("SET LOCAL enable_seqscan = off")
        assert "Index Scan" in value(db, f"EXPLAIN (FORMAT yaml) {IN_ORDER}")
    nblocks = value(db, "SELECT pg_relation_size('pages') / %s", PAGE_NBYTES)
    return Target(
        "index pages", [PLACE.pack(0, 0)], partial(damage, nblocks), read_pages, 2,
        is_corruption=True,
    )
