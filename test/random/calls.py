"""The ways to ask a model, and the comparison of its answers with the plain k-NN's."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pytest

from database import Row
from features import categories
from model_options import plain_knn
from plain_sql import answer_sql
from trial import Trial

QUERIES = 24  # their n counts from 0
SINGLE_CALLS = 7  # PostgreSQL considers a generic plan after five
MANY_CALLS = 900

PREDICT = {"classification": "classify", "regression": "regress"}
SCALARS = {"classify": "cknn_predict_label", "regress": "cknn_predict_value"}


@dataclass(frozen=True)
class Question:
    function: str  # neighbors, classify or regress
    k: int | None

    def arguments(self) -> str:
        return f"k => {self.k or 'NULL'}" + ", top => 2" * (self.function == "classify")


@dataclass(frozen=True)
class Call:
    statements: Sequence[str]  # return a query's id, then the function's columns
    which: str  # the queries that they answer
    leave_one_out: bool = False
    is_scalar: bool = False  # they return only the winning label, or the value
    question: Question | None = None  # if they can answer no other


def _batch(question: Question, queries: str, which: str) -> list[str]:
    return [
        f"SELECT * FROM cknn_{question.function}_batch('$model', {queries},"
        f" {question.arguments()}, query_filter => '{which}')"
    ]


def batch(count: int) -> Callable[[Trial, Question], Call]:
    which = f"$n < {count}"
    return lambda _, question: Call(_batch(question, "'$queries'", which), which)


def leave_one_out(trial: Trial, question: Question) -> Call:
    which = trial.random.choice(["$n % 7 = 0 AND $n < 200", "$n < 36"])
    return Call(_batch(question, "NULL", which), which, leave_one_out=True)


def _query_and_scope(trial: Trial) -> tuple[str, str]:
    """Return the arguments that pass the row q, and the rows that have a scope to pass."""
    options = trial.state.options
    needs_names = "match" in options or categories(trial, options.get("categorical", ""))
    [first, *others] = trial.features.values()
    has_parts = not others and plain_knn(trial).widths != [first.width]
    forms = ["q", "to_jsonb(q)"]
    if not needs_names and not has_parts:
        forms.append(plain_knn(trial).features)
    query = trial.random.choice(forms)
    if scope := options.get("scope_by"):
        return f"{query}, scope => q.{scope}", f"{scope} IS NOT NULL"
    return query, "true"


def _lateral(question: Question, query: str) -> str:
    return f"cknn_{question.function}('$model', {query}, {question.arguments()}) p"


def single_calls(trial: Trial, question: Question) -> Call:
    query, has_scope = _query_and_scope(trial)
    statement = trial.session.prepare(trial.sql(
        f"SELECT q.$n::text, p.* FROM (SELECT * FROM $queries WHERE $n = $$1 AND {has_scope}"
        f" OFFSET 0) q, {_lateral(question, query)}"
    ))
    executions = [f"EXECUTE {statement}({n})" for n in range(SINGLE_CALLS)]
    return Call(executions, f"$n < {SINGLE_CALLS} AND {has_scope}")


def _repeats(trial: Trial) -> int:
    """Hundreds of calls make a statement change its route, but are slow if each one scans."""
    settings = trial.state.settings
    may_scan = trial.traits.is_sharded or settings.get("cknn.work_mem", "DEFAULT") != "DEFAULT"
    is_slow = may_scan or settings.get("parallel_setup_cost") == "0"
    return 1 if is_slow or trial.chance(0.7) else MANY_CALLS // QUERIES


def row_by_row(trial: Trial, question: Question) -> Call:
    query, has_scope = _query_and_scope(trial)
    rows = (
        f"(SELECT queries.*, copy FROM generate_series(1, {_repeats(trial)}) copy, $queries queries"
        f" WHERE {has_scope} ORDER BY copy, $n OFFSET 0) q"
    )
    id = "q.$n || '#' || copy"
    if question.function in SCALARS and trial.chance(0.5):
        call = f"{SCALARS[question.function]}('$model', {query}, k => {question.k or 'NULL'})"
        return Call([f"SELECT {id}, {call} FROM {rows}"], has_scope, is_scalar=True)
    return Call([f"SELECT {id}, p.* FROM {rows}, {_lateral(question, query)}"], has_scope)


def with_confidence(trial: Trial, _: Question) -> Call:
    """Calibration must not change the answer itself."""
    column = "label" if trial.task == "classification" else "value"
    statement = f"SELECT query_id, {column} FROM cknn_predict_batch('$model', '$queries')"
    return Call([statement], "true", is_scalar=True, question=Question(PREDICT[trial.task], None))


CALLS = {
    "single calls": single_calls,
    "small batch": batch(9),
    "large batch": batch(QUERIES),
    "leave-one-out": leave_one_out,
    "row by row": row_by_row,
    "with confidence": with_confidence,
}


def _draw_question(trial: Trial) -> Question:
    has_rank_weights = trial.state.options.get("weights", "").startswith("{")
    k = trial.random.randint(1, 5) if trial.chance(0.2) and not has_rank_weights else None
    return Question(trial.random.choice(["neighbors", PREDICT[trial.task]]), k)


def _by_query(rows: Sequence[Row]) -> dict[str, list[Row]]:
    answers = defaultdict(list)
    for row in rows:
        answers[row[0]].append(row[1:])
    return dict(answers)


def check(trial: Trial, name: str, routes: Counter[str]) -> None:
    """Ask in one of the ways of CALLS, and count the route if the answers are right."""
    question = _draw_question(trial)
    call = CALLS[name](trial, question)
    question = call.question or question
    trial.session.note(f"Check: {name}")
    found = _by_query([row for statement in call.statements for row in trial.ask(statement)])
    stats = trial.ask("SELECT route, workers > 0 FROM cknn_stats()")
    taken = [route + " with workers" * has_workers for route, has_workers in stats]

    knn = plain_knn(trial)
    knn.k = question.k or knn.k
    oracle = answer_sql(trial, knn, question.function, call.which, call.leave_one_out)
    expected = _by_query(trial.ask(oracle))
    if call.is_scalar:
        expected = {id: [rows[0][:1]] for id, rows in expected.items()}

    for id, rows in found.items():
        right = expected.get(id.partition("#")[0], [])
        assert rows == [pytest.approx(row, rel=1e-9, abs=1e-12) for row in right], (
            f"{name}, by {taken}: query {id} gave\n{rows}\nand plain SQL\n{right}"
        )
    assert {id.partition("#")[0] for id in found} == set(expected), f"{name}: queries are missing"
    if found:
        routes.update(taken)
