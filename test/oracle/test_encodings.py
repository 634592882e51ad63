"""Text, tags, categories and times give the features that the manual's page on formats says."""

import subprocess
from collections import Counter
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import symbols
from database import KERNELS, Database, scratch_database
from trained import train

ALPHABETS = [
    "abcdeABCDE01", "äöüßÉéñØ", "абвгдЖЗИ", "αβγδΑΒΓ", "ابتثج", "कखगािी", "กขคงาิ", "한국어말",
    "日本語のカタ", "😀🎉€", "ＡＢｃ①ﬁ", "e\u0301a\u0308",
]
GAPS = [" ", " ", " ", "", ", ", "\n", "\u00a0", "。", " - ", "'"]
FEATURES = "SELECT features FROM model ORDER BY id"
VECTORS = "SELECT cknn_transform('model', t)::real[] FROM {} t ORDER BY id"


def draw_texts(rng, count, alphabets=ALPHABETS, gaps=GAPS):
    words = ["".join(rng.choice(list(rng.choice(alphabets)), n)) for n in rng.integers(1, 8, 60)]
    return [
        "".join(rng.choice(words) + rng.choice(gaps) for _ in range(rng.integers(3, 15)))
        for _ in range(count)
    ]


def create_texts(db, name, texts, kind="text"):
    db.create_table(
        name, f"id int PRIMARY KEY, x {kind}, y int",
        ((i, text, i % 3) for i, text in enumerate(texts)),
    )


@pytest.mark.parametrize("kind", ["text", "text[]"])
def test_words_are_projected(db, rng, kind):
    values = draw_texts(rng, 60) + ["?!", "wide " * 999 + "start and the rest"]
    if kind == "text[]":
        values = [text.split(" ")[:50] + [None] for text in values]
    create_texts(db, "train", values[:40], kind)
    create_texts(db, "queries", values, kind)
    db.create_model()

    counts = [(symbols.count_text if kind == "text" else symbols.count_tags)(v) for v in values]
    weights = symbols.rarities(counts[:40])
    expected = [symbols.projected(symbols.entries(each, weights)) for each in counts]
    np.testing.assert_allclose(db.vectors(VECTORS.format("queries")), expected, atol=1e-6)


def test_an_embedding_is_that_of_the_format(db, rng):
    texts = draw_texts(rng, 80)
    create_texts(db, "train", texts[:60])
    create_texts(db, "queries", texts)
    db.create_model(method="network", dims=8)

    pipeline = db.fit()[1]
    assert pipeline[8:10] == b"\1\4"
    matrices, start = [], 10
    for _ in range(2):
        shape = np.frombuffer(pipeline, ">i4", 2, start + 12)
        matrices.append(np.frombuffer(pipeline, ">f4", shape.prod(), start + 36).reshape(shape))
        start += 36 + matrices[-1].nbytes
    words, join = matrices
    counts = [symbols.count_text(text) for text in texts]
    weights = symbols.rarities(counts[:60])
    sums = np.array([
        sum(value * words[bucket] for bucket, value in symbols.entries(each, weights).items())
        for each in counts
    ])
    expected = sums / np.linalg.norm(sums, axis=1, keepdims=True) @ join[1:]
    vectors = db.vectors(VECTORS.format("queries"))
    np.testing.assert_allclose(vectors, expected, atol=1e-4)
    for kernel in filter(db.use_kernel, KERNELS):
        assert db.vectors(VECTORS.format("queries")).tobytes() == vectors.tobytes(), kernel


@pytest.mark.parametrize("nrare", [20, 150])
def test_categories(db, rng, nrare):
    words = ["".join(rng.choice(list(rng.choice(ALPHABETS)), 6)) + "x" for _ in range(nrare + 20)]
    values = ["a", "A", "Köln", "Köln"] * 6 + ["KO\u0308LN ", "a "] + words[:nrare]
    create_texts(db, "train", values)
    queries = list(dict.fromkeys(values + words))
    create_texts(db, "queries", queries)
    db.create_model()

    listed = symbols.listed_keys(Counter(values))
    assert len(listed) == (3 + nrare if nrare <= 100 else 3)
    expected = [
        np.r_[indicators, np.array(code) / 4] * np.sqrt(0.5)
        for indicators, code in (symbols.category(listed, value) for value in queries)
    ]
    found = db.vectors(VECTORS.format("queries"))
    np.testing.assert_allclose(found, expected, atol=1e-7)
    assert len(np.unique(found, axis=0)) == len(queries) - 2  # other spellings of Köln and a


@pytest.mark.parametrize("kind", ["timestamptz", "text"])
def test_a_time_has_its_parts_in_the_zone_of_training(db, rng, kind):
    start = datetime(2023, 12, 25, tzinfo=timezone.utc)
    moments = [start + timedelta(minutes=int(m)) for m in sorted(rng.integers(200_000, size=60))]
    create_texts(db, "train", [moment.isoformat() for moment in moments[:50]], kind)
    create_texts(db, "queries", [moment.isoformat() for moment in moments], kind)
    db.set("TimeZone", "America/New_York")
    train(db, scale=None, dims=None)
    db.set("TimeZone", "Asia/Kathmandu")

    expected = [
        [min(moment, moments[49]).timestamp() / 86400, moment.hour + moment.minute / 60,
         moment.isoweekday(), moment.timetuple().tm_yday]
        for moment in (moment.astimezone(ZoneInfo("America/New_York")) for moment in moments)
    ]
    np.testing.assert_allclose(db.vectors(VECTORS.format("queries")), expected, rtol=1e-7)


def test_amounts(db):
    amounts = {"$1,200": 1200, " -£3.50": -3.5, "€ 1,234,567.5": 1234567.5, "12%": 12, "7": 7}
    create_texts(db, "train", amounts)
    db.create_model()
    assert db.column(FEATURES) == [[amount] for amount in amounts.values()]


def test_the_servers_encoding_does_not_count(rng):
    texts = draw_texts(rng, 30, ["abcABC", "äÖüÉéñ"], [" ", ","])
    found = []
    for encoding in "UTF8", "LATIN1":
        with scratch_database(encoding) as name, Database(name) as db:
            db.run("CREATE EXTENSION cknn")
            create_texts(db, "train", texts)
            db.run("ALTER TABLE train ADD word text; UPDATE train SET word = left(x, 1)")
            db.create_model(features="x, word")
            found.append(db.vectors(VECTORS.format("train")).tobytes())
    assert found[0] == found[1]


def create_mixed(db, rng):
    """The target follows a word, a tag, and the amount."""
    db.run("CREATE TYPE size AS ENUM ('s', 'm', 'l')")
    rows = [
        (i, f"{text} {['cat', 'dog'][i % 2]}", [f"t{i % 3}", "all"], "{%s,l}" % "sm"[i % 5 // 4],
         f"${i % 7},000", f"2024-01-{1 + i % 28:02} {i % 24:02}:00", f"shop {i % 11}",
         i % 2 + i % 3 + i % 7 / 3)
        for i, text in enumerate(draw_texts(rng, 260))
    ]
    db.create_table(
        "train", "id int PRIMARY KEY, body text, tags text[], sizes size[], price text,"
        " sold timestamptz, shop text, y float8", rows,
    )


@pytest.mark.parametrize("options", [
    {"dims": None, "scale": "standard"},
    pytest.param({"method": "network"}, marks=pytest.mark.slow),
], ids=["projected", "embedded"])
def test_every_route_and_a_dump_give_the_same_answers(empty_database, rng, options):
    db = empty_database()
    db.run("CREATE EXTENSION cknn")
    create_mixed(db, rng)
    train(db, "regression", "*", k=5, **options)
    db.run("""CREATE TABLE queries AS SELECT * FROM train WHERE id < 40;
              UPDATE queries SET body = body || ' new', shop = 'far' WHERE id % 2 = 0""")
    vectors = db.vectors(VECTORS.format("train")).astype(float)
    nearest = [
        np.sort(np.linalg.norm(vectors - query, axis=1))[:5]
        for query in db.vectors(VECTORS.format("queries"))
    ]
    scanned = db.neighbors(id_column="id")
    np.testing.assert_allclose([row[3] for row in scanned], np.ravel(nearest), atol=1e-9)

    def check(db):
        assert db.neighbors(id_column="id") == scanned
        for query in "q", "to_jsonb(q)":
            assert [tuple(row) for row in db.rows(
                f"SELECT q.id::text, rank, n.id, distance FROM queries q,"
                f" cknn_neighbors('model', {query}) n ORDER BY q.id, rank")] == scanned

    check(db)
    db.use_workers(2)
    check(db)
    db.call("cknn_materialize", "model")
    db.set("enable_seqscan", "off")
    check(db)
    assert db.stats().route == "index"
    db.call("cknn_check_index", "model_cknn")

    copy = empty_database()
    dump = subprocess.check_output(["pg_dump", db.name])
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", copy.name], input=dump, check=True)
    copy.set("enable_seqscan", "off")
    check(copy)
    assert copy.stats().route == "index"

    db.call("cknn_materialize", "model", "z", public=True)
    assert (db.vectors("SELECT z::real[] FROM train ORDER BY id") == vectors).all()
