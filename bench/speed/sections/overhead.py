"""What a prediction costs when there is next to nothing to search."""

import time
from collections.abc import Sequence

import numpy as np

from database import Database
from speed import with_cknn
from speed.bench import Bench
from speed.data import K, Points
from speed.report import Report, within
from speed.timing import Contender, Outcome

ROWS = 10
DIMS = 4
CALLS = 5_000
SEED = 42


def run(bench: Bench) -> Report:
    db, random, calls = bench.db, np.random.default_rng(SEED), bench.size(CALLS)
    points = Points(random.standard_normal((ROWS, DIMS)), np.arange(ROWS, dtype=np.uint8))
    with_cknn.load_model(db, "tiny", points)
    db.run(db.value("SELECT index_definition FROM cknn_models"))
    ids = [str(id) for id in random.integers(ROWS, size=calls)]
    vectors = [str(vector) for vector in random.standard_normal((calls, DIMS)).round(3).tolist()]

    def contender(name: str, statement: str, values: Sequence[str]) -> Contender:
        return Contender(name, lambda: _mean_run(db, statement, values))

    lookup, label, classify = bench.measure([
        contender("a primary-key lookup", "SELECT label FROM tiny_rows WHERE id = $1::int", ids),
        contender("cknn_predict_label", "SELECT cknn_predict_label('tiny', $1::cvector)", vectors),
        contender("cknn_classify", "SELECT label FROM cknn_classify('tiny', $1::cvector)", vectors),
    ]).values()
    return Report(
        "A prediction's fixed cost",
        f"A table of {ROWS} rows with a cknn index, d={DIMS}, k={K}. A round is the mean of"
        f" {calls:,} runs of a prepared statement, through libpq and a Unix socket.",
        [[lookup, label, classify]],
        [within(f"{ours.name}, {ROWS} rows", ours, lookup, 2) for ours in (label, classify)],
    )


def _mean_run(db: Database, statement: str, values: Sequence[str]) -> Outcome:
    """Call libpq directly, since a cursor's own time would hide the server's."""
    libpq, encoded = db.connection.pgconn, [[value.encode()] for value in values]
    libpq.prepare(b"", statement.encode())
    start = time.perf_counter()
    for parameters in encoded:
        result = libpq.exec_prepared(b"", parameters)
        if result.ntuples != 1:
            raise RuntimeError(result.error_message.decode())
    return Outcome((time.perf_counter() - start) / len(values))
