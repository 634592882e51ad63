"""cknn_train, with its defaults, on columns as real tables have them."""

import numpy as np
import psycopg
import pytest
from psycopg.types.json import Jsonb

from trained import create, predict, train


def kinds(db, task="classification", **options):
    """Return the score, and how each feature is read."""
    report = db.call("cknn_train", "model", task, "train", "*", "y", Jsonb(options))
    readings = dict(value.split(": ", 1) for fact, value in report if fact == "column")
    return float(dict(report)["score"]), {
        name: reading.split(";")[0].split(",")[0]
        for name, reading in readings.items() if name not in ("id", "y")
    }


def test_spelling_is_forgiven(db):
    create(db, "(ARRAY['London', 'Leeds', 'Köln'])[1 + i % 3] AS city, 9 - i % 3 * 3 AS y", 150)
    train(db, "regression", "city")
    for city, price in [("london", 9), ("London ", 9), ("ＬＥＥＤＳ", 6), ("KO\u0308LN", 3)]:
        answer = predict(db, city=city)
        assert answer.value == pytest.approx(price) and answer.unknown == []


def test_common_spellings_stay_apart(db):
    create(db, "(ARRAY['a', 'A'])[1 + i % 2] AS code, i % 2 AS y", 100)
    train(db, features="code")
    assert [predict(db, code=code).label for code in "aA"] == ["0", "1"]


def test_other_spellings_go_with_the_commonest(db):
    create(db, "CASE WHEN i > 60 THEN 'Paris' WHEN i > 10 THEN 'London' ELSE 'london' END AS city,"
               " (i > 10)::int + (i > 60)::int AS y", 120)
    train(db, features="city")
    assert [predict(db, city=city).label for city in ("london", "London ", "LONDON")] == list("011")


def test_a_dotted_capital_is_lowered(db):
    create(db, "(ARRAY['İzmir', 'Bursa'])[1 + i % 2] AS city, i % 2 AS y", 40)
    db.create_model(features="city")
    assert db.value("SELECT nearest_distance FROM cknn_classify('model', 'İZMİR')") == 0


def test_text_that_looks_like_json(db):
    create(db, """format('{"error": "%s on node %s"} retry',
                         (ARRAY['no disk', 'bad key'])[1 + i % 2], i) AS line, i % 2 AS y""", 40)
    db.create_model(features="line")
    assert db.value("SELECT bool_and(cknn_predict_label('model', line) = y::text) FROM train")
    assert db.value("""SELECT cknn_predict_label('model', '{"line": "bad key"}')""") == "1"

    assert db.value("SELECT cknn_predict_label('model', %s)", '{"a": 1} bad key {"b": 2}') == "1"

    # This could be text, or an object whose key is misspelled.
    whole = '{"error": "bad key"} \r\n'
    with pytest.raises(psycopg.errors.UndefinedColumn, match='(?s)no feature "line".*as ROW'):
        db.call("cknn_predict_label", "model", whole)
    assert db.value("SELECT cknn_predict_label('model', ROW(%s::text))", whole) == "1"
    db.run("UPDATE train SET line = replace(line, ' retry', '')")
    assert db.value("""SELECT bool_and(label = y::text) FROM train
                       JOIN cknn_classify_batch('model', 'train') ON query_id = id::text""")


def test_an_ignored_column_is_not_needed(db):
    create(db, "i % 2 * 3 + random() AS a, i % 2 AS secret, i % 2 AS y", 60)
    train(db, features="*", columns={"secret": "ignore"})
    assert train(db, features="*", replace=True)["features"] == "a"
    db.run("ALTER TABLE train DROP secret")
    assert predict(db, a=3).label == "1"


def test_amounts_that_cannot_be_read_get_a_cast(db):
    create(db, "i % 3 AS a, i * 7 || '€' AS price, i % 2 AS y", 100)
    report = db.call("cknn_train", "model", "classification", "train", "*", "y")
    assert any("regexp_replace(price, " in value for fact, value in report if fact == "column")


def test_new_shops_are_unknown(db):
    create(db, "'shop' || i / 4 AS shop, i / 4 % 2 AS y", 1200)
    train(db, features="*")
    db.run("CREATE TABLE queries AS SELECT 'shop' || i AS shop FROM generate_series(1000, 1999) i")
    answers = db.call("cknn_predict_batch", "model", "queries")
    assert len(answers) == 1000
    assert all(p.unknown == ["shop"] and p.nearest_distance > 0 and not p.accepted for p in answers)
    assert predict(db, shop="shop7").unknown == []


def test_a_new_status_or_a_new_gap_is_not_accepted(db):
    create(db, "(ARRAY['employed', 'retired'])[1 + i % 5 / 4] AS job, i % 97 AS age,"
               " i % 5 / 4 AS y", 600)
    train(db, features="job, age")
    assert predict(db, job="employed", age=30).accepted
    for job in "student", None:
        answer = predict(db, job=job, age=30)
        assert answer.unknown == ["job"] and not answer.accepted
    assert predict(db, job="employed", age=1e4).unknown == ["age"]


def test_a_subject_with_a_number_is_text(db):
    create(db, "(ARRAY['refund for order ', 'password reset for user '])[1 + i / 4 % 2] || i / 4"
               " AS subject, i / 4 % 2 AS y", 400)
    assert kinds(db)[1] == {"subject": "text"}
    assert predict(db, subject="refund for order 9981").label == "0"
    assert predict(db, subject="Password reset for user 7771").label == "1"
    strange = predict(db, subject="the weather is fine")
    assert strange.unknown == ["subject"] and not strange.accepted


@pytest.mark.parametrize("alphabet, space", [("abcdefghij", " "), ("日本語漢字文書読書", "")])
@pytest.mark.slow
def test_a_review_alone_makes_a_model(db, rng, alphabet, space):
    words = ["".join(rng.choice(list(alphabet), 4)) for _ in range(200)]
    reviews = [rng.permutation([*rng.choice(words[10:], 6), words[i % 10]]) for i in range(600)]
    db.create_table("train", "id int PRIMARY KEY, review text, y int",
                    ((i, space.join(review), i % 2) for i, review in enumerate(reviews)))
    score, found = kinds(db)
    assert found == {"review": "text"} and score > 0.9


def test_zip_codes_are_categories(db):
    create(db, "lpad((1001 + i % 15 * 37)::text, 5, '0') AS zip, i % 15 * 7 % 11 AS y", 180)
    score, found = kinds(db, "regression")
    assert found == {"zip": "category"} and score > 0.99
    db.run("UPDATE train SET zip = '01001-2233' WHERE id = 15")
    assert predict(db, zip="01038").value == pytest.approx(7)


def test_dates_and_prices_as_text(db):
    create(db, "(date '2020-01-01' + i % 90)::text AS day,"
               " to_char(i * 1000, 'FM$999,990') AS price, i AS y", 180)
    db.run("UPDATE train SET y = y + id % 3")
    assert kinds(db, "regression")[1] == {"day": "time", "price": "number"}
    db.run("UPDATE train SET price = 'on request', day = 'soon' WHERE id = 1")
    assert predict(db, day="2020-02-20", price="$50,000").value == pytest.approx(51, abs=3)


def test_money_tags_lexemes_and_booleans_as_strings(db):
    create(db, "(i % 5)::money AS fee, ARRAY['t' || i % 3, 'u'] AS tags, i % 7 < 3 AS is_new,"
               " to_tsvector('simple', 'word' || i % 2) AS terms,"
               " (i % 5 + 10 * (i % 3) + 100 * (i % 2))::money AS y", 180)
    found = kinds(db, "regression", k=1)[1]
    assert found == {"fee": "number", "tags": "tags", "is_new": "number", "terms": "text"}
    answer = predict(db, fee="$4", tags=["U", "t2", "t2"], is_new="true", terms="word1")
    assert answer.value == 124 and answer.unknown == []


def test_an_infinity_is_a_gap(db):
    create(db, "CASE i WHEN 5 THEN float8 'Infinity' ELSE i * 37 % 100 END AS a, random() AS b,"
               " i * 37 % 100 > 50 AS y", 180)
    assert kinds(db)[0] > 0.9
    db.run("UPDATE train SET a = 'NaN', b = '-Infinity' WHERE id = 6")
    assert predict(db, a=90, b=0.5).label == "true"


def test_a_code_for_a_missing_age_hides_nothing(db):
    create(db, "CASE WHEN i % 50 = 0 THEN 999999 ELSE 18 + i * 7 % 61 END AS age, random() AS b,"
               " i * 7 % 61 > 27 AS y", 1000)
    assert kinds(db)[0] > 0.96


@pytest.mark.slow
def test_many_long_tailed_columns_make_short_vectors(db):
    create(db, ", ".join(
        [f"'v' || floor(1500 * random() ^ (3 + 3 * (i % 2))) AS c{j}" for j in range(30)]
        + ["i % 2 AS y"]), 3000)
    assert kinds(db)[0] > 0.85
    db.call("cknn_materialize", "model")
    assert db.value("SELECT dims <= 16 AND indexed FROM cknn_models WHERE name = 'model'")


def test_hours_are_forecast(db):
    create(db, "timestamp '2024-03-01' + i * interval '1 h' AS at, sind(i * 15) AS y", 168)
    train(db, "regression", "*")
    later = db.column("""SELECT value FROM generate_series(169, 336) i, cknn_predict('model',
                         ROW(timestamp '2024-03-01' + i * interval '1 h')) ORDER BY i""")
    assert np.mean((later - np.sin(np.radians(np.arange(169, 337) * 15))) ** 2) < 0.01


def test_the_option_columns_says_otherwise(db):
    create(db, "i % 7 AS zip, 'is ' || i % 3 AS note, CASE WHEN i > 3 THEN (i % 9)::text"
               " ELSE 'n/a' END AS size, random() AS noise, i % 2 AS y", 60)
    assert kinds(db)[1] == {
        "zip": "number", "note": "category", "size": "left out", "noise": "number"}
    given = {"zip": "category", "note": "text", "size": "number", "noise": "ignore"}
    assert kinds(db, replace=True, columns=given)[1] == given | {"noise": "left out"}
    assert kinds(db, replace=True)[1] == given | {"noise": "left out"}

    db.run("ALTER TABLE train RENAME note TO remark")
    options = db.value("SELECT options FROM cknn_models WHERE name = 'model'")
    assert options["columns"]["remark"] == "text"
    for columns, message in [
        ({"zip": "tags"}, "cannot be read as tags"), ({"zip": "code"}, "unknown kind"),
        ({"zap": "text"}, "does not exist"), (["zip"], "must be a JSON object"),
    ]:
        with pytest.raises(psycopg.Error, match=message):
            db.alter_model(columns=columns)
