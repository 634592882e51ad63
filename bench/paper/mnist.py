"""The paper's Table 2: each digit against the rest, at five sizes of search space."""

from statistics import mean

import page
from database import Database
from page import Findings, Target
from paper import models
from paper.inputs import DIGITS, KS, RATIOS, Case, Mnist, Scores

SEED = 0
MAX_MEAN_DIFFERENCE = 0.006

# What exact search in double precision gives, where the paper prints something else
ERRATA = {Case(20, 2, None): Scores(0.9875, 0.9205)}

# A row's neighbors do not depend on which digit is asked about, so one search serves all.
SEARCH = """
    CREATE TABLE found AS
    SELECT test.id, test.y AS actual, rank, target::int
    FROM cknn_neighbors_batch('model', 'test') JOIN test ON test.id = query_id::int
"""
SCORES = """
    SELECT digit,
           avg((actual = digit)::int) FILTER (WHERE is_claimed),
           avg(is_claimed::int) FILTER (WHERE actual = digit)
    FROM (SELECT digit, actual, 2 * count(*) FILTER (WHERE target = digit) > count(*) AS is_claimed
          FROM found, generate_series(0, 9) digit
          WHERE rank <= %s
          GROUP BY id, actual, digit) votes
    GROUP BY digit
"""
NEAREST_ACCURACY = "SELECT avg((target = actual)::int) FROM found WHERE rank = 1"

Cells = dict[Case, Scores]


def run(db: Database, given: Mnist) -> Findings:
    cells: Cells = {}
    spaces = []
    with models.model(db, "classification", given.train, given.test):
        for ratio in RATIOS:
            page.announce(f"MNIST, {_name(ratio)}")
            features = given.train.vectors.shape[1]
            dims = features if ratio is None else round(ratio * features)
            projection = {} if ratio is None else {"dims": dims, "seed": SEED}
            db.alter_model("model", k=max(KS), **projection)
            accuracy = _search(db, ratio, cells)
            differences = _differences(cells, given.published, ratio)
            spaces.append([
                _name(ratio), dims, f"{accuracy:.4f}",
                f"{mean(differences):.4f}", f"{max(differences):.4f}",
            ])

    header = ["Space", "Dimensions", "Ten-class 1-NN accuracy", "Mean difference", "Largest"]
    tables = {f"mnist k={k}": _table(cells, k) for k in KS}
    return Findings(
        {"mnist": page.table(header, spaces), **tables}, _targets(cells, given.published)
    )


def _search(db: Database, ratio: float | None, cells: Cells) -> float:
    """Add this space's cells, and return its ten-class accuracy."""
    db.run(SEARCH)
    for k in KS:
        for digit, *scores in db.run(SCORES, k):
            cells[Case(k, digit, ratio)] = Scores(*(float(round(score, 4)) for score in scores))
    [(accuracy,)] = db.run(NEAREST_ACCURACY)
    db.run("DROP TABLE found")
    return float(accuracy)


def _differences(cells: Cells, expected: Cells, ratio: float | None) -> list[float]:
    return [
        abs(ours - theirs)
        for case in expected if case.ratio == ratio
        for ours, theirs in zip(cells[case], expected[case])
    ]


def _targets(cells: Cells, published: Cells) -> list[Target]:
    exact = _differences(cells, published | ERRATA, None)
    targets = [Target(
        f"MNIST, {_name(None)}", "Every cell equal to four digits, after the erratum",
        f"{exact.count(0)} of {len(exact)}", not any(exact),
    )]
    for ratio in filter(None, RATIOS):
        difference = mean(_differences(cells, published, ratio))
        targets.append(Target(
            f"MNIST, {_name(ratio)}", f"Mean difference from the paper under {MAX_MEAN_DIFFERENCE}",
            f"{difference:.4f}", difference < MAX_MEAN_DIFFERENCE,
        ))
    return targets


def _table(cells: Cells, k: int) -> str:
    return page.table(
        ["Digit", *map(_name, RATIOS)],
        (
            [digit, *("{:.4f}, {:.4f}".format(*cells[Case(k, digit, ratio)]) for ratio in RATIOS)]
            for digit in DIGITS
        ),
    )


def _name(ratio: float | None) -> str:
    return "784 pixels" if ratio is None else f"d/p = {ratio}"
