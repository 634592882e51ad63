"""Each way to call a trained and indexed model, on each kind and size of table."""

import time
from collections.abc import Callable
from functools import partial
from itertools import product

from database import Database
from speed import with_cknn
from speed.bench import Bench
from speed.report import Report, within
from speed.server import connect
from speed.timing import Contender, Outcome

SIZES = (1000, 1_000_000)
QUERIES, CALLS, SLOW_CALLS = 1000, 200, 2
MAX_RATIO, MAX_FIRST_RATIO = 3, 20

# The columns of a row, whose label y is from 0 to 4
KINDS = {
    "numbers": """sin(y) + random() AS a, exp(random() * (1 + y % 2)) AS b, random() AS c,
        (100 * random() * random())::int + y AS d, 'town ' || (y + 9 * random())::int AS town,
        'plan ' || (3 * random())::int AS plan, random() < 0.1 * y AS flag,
        CASE WHEN random() < 0.9 THEN y * random() END AS e""",
    "text": """(
        SELECT string_agg(translate(left(md5(word::text), 6), '0123456789', 'ghiklmnopr'), ' ')
        FROM (SELECT floor(3000 * random() ^ 3) * 5 + y * (j % 4 = 0)::int AS word
              FROM generate_series(1, 12) j) words) AS body""",
    "embeddings": """(SELECT array_agg(
        0.2 * sin(j * (1 + y)) + sin(id) * sin(j * j) + cos(3 * id) * cos(j * j) + random() - 0.5
        ) FROM generate_series(1, 128) j)::cvector(128) AS x""",
}

TRIGGER = """
    CREATE TABLE inbox (LIKE test);
    CREATE FUNCTION route() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN NEW.y := (cknn_predict('model', NEW)).label; RETURN NEW; END $$;
    CREATE TRIGGER route BEFORE INSERT ON inbox FOR EACH ROW EXECUTE FUNCTION route();
    CREATE TABLE copied AS TABLE test;
    CREATE TABLE objects AS SELECT id, to_jsonb(t) AS object FROM test t"""

# Each of these predicts every query.
STATEMENTS = {
    "LATERAL": "SELECT count(p.label) FROM test t, cknn_predict('model', t) p",
    "LATERAL, JSON": "SELECT count(p.label) FROM objects, cknn_predict('model', object) p",
    "Trigger": "INSERT INTO inbox TABLE test",
    "UPDATE": "UPDATE copied t SET y = cknn_predict_label('model', t)::int",
}
BATCHES = {
    "Batch": "SELECT count(label) FROM cknn_predict_batch('model', 'test')",
    "Batch, JSON": """SELECT count(label) FROM cknn_predict_batch(
        'model', 'objects', query_features => 'object', id_column => 'id')""",
    "`cknn_classify_batch`": "SELECT count(label) FROM cknn_classify_batch('model', 'test')",
    "`cknn_evaluate`": "SELECT count(*) FROM cknn_evaluate('model', 'test')",
}


def create(db: Database, kind: str, count: int) -> None:
    """Create the tables train and test, and the model."""
    db.run("SELECT setseed(0)")
    for table, nrows in ("train", count), ("test", QUERIES):
        db.run(f"""CREATE TABLE {table} AS SELECT id, {KINDS[kind]}, y
                   FROM (SELECT id, id % 5 AS y FROM generate_series(1, {nrows}) id) numbered;
                   ALTER TABLE {table} ADD PRIMARY KEY (id)""")
    db.run("""SELECT cknn_train('model', 'classification', 'train', '*', 'y', '{"index": true}')""")


def prepared(db: Database, function: str, count: int = CALLS) -> Outcome:
    statement = f"SELECT p.* FROM test t, {function}('model', t) p WHERE t.id = %s"
    start = time.perf_counter()
    for id in range(1, count + 1):
        db.connection.execute(statement, [id], prepare=True)
    return Outcome((time.perf_counter() - start) / count)


def run(bench: Bench) -> Report:
    db = bench.db
    groups, targets = [], []
    for kind, size in product(KINDS, SIZES):
        create(db, kind, max(bench.size(size), SIZES[0]))
        db.run(TRIGGER)
        work = f"{kind}, {size:,} rows"

        def contender(name: str, call: Callable[[], Outcome]) -> Contender:
            return Contender(f"{name}: {work}", call)

        base, *singles = (
            contender(f"Prepared `{function}`", partial(prepared, db, function))
            for function in ("cknn_predict", "cknn_classify", "cknn_neighbors")
        )
        singles += [contender(way, partial(_each, db, sql)) for way, sql in STATEMENTS.items()]
        batch, *batches = (contender(way, partial(_each, db, sql)) for way, sql in BATCHES.items())
        explain = contender("`cknn_explain`", partial(prepared, db, "cknn_explain", SLOW_CALLS))
        first = contender("A connection's first", _first_call)
        results = bench.measure([base, *singles, batch, *batches, explain, first], pause=False)
        groups.append(list(results.values()))
        targets += [
            within(results[each].name, results[each], results[peer], factor)
            for each, peer, factor in [
                *((each, base, MAX_RATIO) for each in singles), (batch, base, 1),
                *((each, batch, MAX_RATIO) for each in batches), (first, base, MAX_FIRST_RATIO),
            ]
        ]
        bench.setup[f"The model of {work}"] = with_cknn.choices(db, "model")
        db.run("""SELECT cknn_drop_model('model');
                  DROP TABLE train, test, inbox, copied, objects; DROP FUNCTION route""")
    return Report("Interfaces", "Times are for each prediction.", groups, targets)


def _each(db: Database, statement: str) -> Outcome:
    return Outcome(db.seconds(statement) / QUERIES)


def _first_call() -> Outcome:
    with connect() as db:
        return prepared(db, "cknn_predict", 1)
