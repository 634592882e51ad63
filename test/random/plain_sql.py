"""k-NN in plain SQL.  Of cknn, it uses only casts, cknn_category and cknn_project.

Scales and projections round, and a tolerance could not tell a tie from a near miss.  So this
rounds where the manual says that cknn does, and adds a distance's terms in the same order.
Ranks can then be compared exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from trial import Trial

LANES = 16


@dataclass
class Knn:
    """The parts of the search, which each option amends.  All are templates."""

    is_training_row: list[str]
    id: Sequence[str]
    features: str = ""  # a row's float8[], or NULL
    widths: Sequence[int] = ()  # of its columns
    k: int = 5
    metric: str = "euclidean"
    steps: list[str] = field(default_factory=list)  # each makes a float8[] of the float8[] v
    projection: str | None = None
    projected_width: int = 0
    candidates: int | None = None
    may_pair: list[str] = field(default_factory=list)  # on the row t and the query q
    may_pair_left_out: list[str] = field(default_factory=list)  # the same, for leave-one-out
    may_vote: list[str] = field(default_factory=list)  # on distance, rank, nearest and the row
    weight: str = "1::float8"  # likewise, and on nearest_weighed, which ignores rows of weight 0
    row_weight: str = "1"

    @property
    def width(self) -> int:
        return sum(self.widths)


def default_knn(trial: Trial) -> Knn:
    conditions = ["$y IS NOT NULL"]
    if trial.task == "regression":
        conditions.append("abs($y::float8) < 'Infinity'")
    return Knn(conditions, ["ctid" if trial.traits.has_ctid else "$n"])


def all_of(conditions: Sequence[str]) -> str:
    return " AND ".join(f"({condition})" for condition in conditions) or "true"


# Each reads the query ids "asked" and their neighbors "voters".
ANSWERS = {
    "neighbors": """
        SELECT query_id, rank, id, $y::text, distance, weight / total
        FROM voters ORDER BY query_id, rank""",
    "classify": """
        SELECT query_id, $y::text, probability, coalesce(n_voters, 0), nearest
        FROM asked LEFT JOIN LATERAL (
            SELECT $y, sum(weight ORDER BY rank) / total AS probability, n_voters, nearest,
                   sum(weight ORDER BY rank) AS votes
            FROM voters WHERE query_id = asked.query_id AND weight > 0
            GROUP BY $y, total, n_voters, nearest ORDER BY votes DESC, $y LIMIT 2
        ) classes ON true
        ORDER BY query_id, votes DESC, classes.$y""",
    "regress": """
        SELECT query_id, mean, sqrt(sum(weight * ($y::float8 - mean) ^ 2) / sum(weight)),
               count(rank), min(distance)
        FROM asked LEFT JOIN (
            SELECT *, sum(weight * $y::float8) OVER (PARTITION BY query_id) / total AS mean
            FROM voters
        ) means USING (query_id)
        GROUP BY query_id, mean""",
}


def answer_sql(trial: Trial, knn: Knn, function: str, which: str, leave_one_out: bool) -> str:
    """Answer the queries that pass the condition "which", as cknn_<function>_batch should."""
    id_text = f"({', '.join(knn.id)})::text"
    keys = [f"key{number}" for number in range(len(knn.id))]
    key_columns = ", ".join(f"{column} AS {key}" for column, key in zip(knn.id, keys))
    by_id = ", ".join(f"t.{key}" for key in keys)
    vectors = _vectors(knn)
    if leave_one_out:
        queries = f"SELECT id AS query_id, * FROM train WHERE {which}"
    else:
        queries = f"SELECT $n::text AS query_id, * FROM $queries, {vectors} WHERE {which}"
    may_pair = [*knn.may_pair, "q.plain IS NOT NULL"]
    if leave_one_out:
        may_pair += ["t.id <> q.id", *knn.may_pair_left_out]
    rough = _distance(knn.metric, "searched", knn.projected_width or knn.width)
    final = _distance(knn.metric, "plain", knn.width) if knn.candidates else rough
    return f"""
        WITH train AS MATERIALIZED (
            SELECT {id_text} AS id, {key_columns}, {trial.column_list()}, plain, searched
            FROM $source, {vectors} WHERE {all_of(knn.is_training_row)}
        ), queries AS MATERIALIZED (
            {queries}
        ), asked AS (
            SELECT query_id FROM queries
        ), ranked AS (
            SELECT query_id, t.*, min(distance) OVER (PARTITION BY query_id) AS nearest,
                   min(distance) FILTER (WHERE row_weight > 0) OVER (PARTITION BY query_id)
                       AS nearest_weighed,
                   row_number() OVER (PARTITION BY query_id ORDER BY distance, {by_id}) AS rank
            FROM queries q, LATERAL (
                SELECT t.*, {final} AS distance, {knn.row_weight} AS row_weight
                FROM train t WHERE {all_of(may_pair)}
                ORDER BY {rough}, {by_id} LIMIT {knn.candidates or knn.k}
            ) t
        ), weighed AS (
            SELECT *, {knn.weight} * row_weight AS weight
            FROM ranked WHERE rank <= {knn.k} AND {all_of(knn.may_vote)}
        ), totalled AS (
            SELECT *, sum(weight) OVER query AS total, count(*) OVER query AS n_voters
            FROM weighed WINDOW query AS (PARTITION BY query_id)
        ), voters AS (
            SELECT * FROM totalled WHERE total > 0
        ){ANSWERS[function]}"""


def _vectors(knn: Knn) -> str:
    """A FROM item with a row's vector before the projection, "plain", and after it, "searched"."""
    query = f"SELECT {knn.features} AS v"
    for step in [*knn.steps, "v::real[]::float8[]"]:
        query = f"SELECT CASE WHEN v IS NOT NULL THEN {step} END AS v FROM ({query} OFFSET 0) _"
    searched = f"cknn_project(v, '{knn.projection}')::float8[]" if knn.projection else "v"
    return f"LATERAL (SELECT v AS plain, {searched} AS searched FROM ({query} OFFSET 0) _) vectors"


def _distance(metric: str, vector: str, width: int) -> str:
    def terms(term: str) -> list[str]:
        return [
            term.format(a=f"t.{vector}[{i}]", b=f"q.{vector}[{i}]") for i in range(1, width + 1)
        ]

    def total(term: str) -> str:
        return _lane_sum(terms(term))

    norms = f"nullif(sqrt({total('{a} * {a}')} * {total('{b} * {b}')}), 0)"
    return {
        "euclidean": f"sqrt({total('({a} - {b}) * ({a} - {b})')})",
        "cosine": f"least(greatest(coalesce(1 - {total('{a} * {b}')} / {norms}, 1), 0), 2)",
        "manhattan": total("abs({a} - {b})"),
        "chebyshev": f"greatest({', '.join(terms('abs({a} - {b})'))})",
        "minkowski(3)": f"cbrt({total('abs({a} - {b}) ^ 3')})",
    }[metric]


def _lane_sum(terms: Sequence[str]) -> str:
    """Add term i to lane i % LANES, then fold the lanes in halves."""
    def fold(first: int, step: int) -> str:
        if step == LANES or first + step >= len(terms):
            return f"({' + '.join(terms[first::step])})"
        return f"({fold(first, 2 * step)} + {fold(first + step, 2 * step)})"

    return fold(0, 1)
