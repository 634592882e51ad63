"""A model's options: how each is drawn, what it learns, and what it does to the plain k-NN."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from plain_sql import Knn, all_of, default_knn
from session import literal
from trial import Trial

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Option:
    share: float  # of models that set it
    draw: Callable[[Trial, Options], object]  # sees the options that come before it
    apply: Callable[[Knn, Any], None]  # takes the option's value, or else what fit() made of it
    fit: Callable[[Trial, Knn, Any], object] | None = None  # runs when the option is set
    is_alterable: bool = True


def _one_of(*values: object) -> Callable[[Trial, Options], object]:
    return lambda trial, _: trial.random.choice(values)


def _numbers(trial: Trial, choices: list[float], count: int) -> str:
    return "{" + ",".join(map(str, trial.random.choices(choices, k=count))) + "}"


def _no_effect(knn: Knn, value: object) -> None:
    """For an option whose effect is fitted by another."""


def _sets(part: str) -> Callable[[Knn, Any], None]:
    return lambda knn, value: setattr(knn, part, value)


def _draw_scale(trial: Trial, _: Options) -> str:
    return "standard" if trial.chance(0.5) else _numbers(trial, [0, 0.5, 1, 2, 0.3], trial.width)


def _fit_scale(trial: Trial, knn: Knn, value: str) -> str:
    """Return SQL for an array of shifts, and one of factors."""
    if value != "standard":
        return f"array_fill(0::float8, ARRAY[{knn.width}]), '{value}'::float8[]"
    [(means, factors)] = trial.do(
        "SELECT array_agg(mean ORDER BY i)::text, array_agg(factor ORDER BY i)::text FROM ("
        "SELECT i, avg(x) AS mean, coalesce(1 / nullif(stddev_pop(x), 0), 0) AS factor"
        f" FROM $source, unnest({knn.features}) WITH ORDINALITY _(x, i)"
        f" WHERE {all_of(knn.is_training_row)} GROUP BY i) moments"
    )
    return f"'{means}'::float8[], '{factors}'::float8[]"


def _scale(knn: Knn, arrays: str) -> None:
    knn.steps.append(
        f"ARRAY(SELECT (x - shift) * factor FROM unnest(v, {arrays}) _(x, shift, factor))"
    )


def _metric(knn: Knn, metric: str) -> None:
    knn.metric = "cosine" if metric == "correlation" else metric
    if metric == "correlation":
        mean = "(SELECT sum(x - v[1]) / count(*) FROM unnest(v) x)"
        knn.steps.append(f"ARRAY(SELECT x - v[1] - {mean} FROM unnest(v) x)")


def _draw_projection(trial: Trial, _: Options) -> str:
    shape = f"{trial.width},{(dims := trial.random.randint(1, 4))}"
    rows = ",".join(str(trial.random.choices([-1, 0, 1, 2], k=trial.width)) for _ in range(dims))
    return trial.random.choice(
        [f"gaussian({shape},7)", f"sparse({shape},7,0.5)", f"matrix({shape},{rows})"]
    )


def _fit_dims(trial: Trial, knn: Knn, dims: int) -> str:
    """Only a recipe's text can be known in advance.  Other tests check the matrices."""
    options = trial.state.options
    projection: str = trial.about_model("projection::text")
    method = options.get("method", "gaussian")
    recipe = f"{method}({knn.width},{dims},{options.get('seed', 0)}"
    start = f"matrix({knn.width},{dims}," if method == "pca" else recipe
    assert projection.startswith(start), f"the projection is {projection}, not {start}..."
    return projection


def _project(knn: Knn, projection: str) -> None:
    knn.projection, knn.projected_width = projection, int(projection.split(",")[1])


def _draw_weights(trial: Trial, options: Options) -> str:
    if trial.chance(0.6):
        return "distance"
    return _numbers(trial, [0, 1, 2, 3], options.get("k", 5)).replace("{0", "{1")


def _weights(knn: Knn, weights: str) -> None:
    if weights == "distance":
        knn.weight = "CASE WHEN nearest = 0 THEN (distance = 0)::int ELSE 1 / distance END"
    else:
        knn.weight = f"('{weights}'::float8[])[rank]"


def _fit_classes(trial: Trial, knn: Knn, value: str) -> str:
    """Return SQL for the size of a row's class."""
    sizes = trial.do(
        f"SELECT $y::text, count(*) FROM $source WHERE {all_of(knn.is_training_row)} GROUP BY $y"
    )
    cases = " ".join(f"WHEN {literal(label)} THEN {size}" for label, size in sizes)
    return f"CASE $y::text {cases} ELSE {min(size for _, size in sizes)} END"


def _balance(knn: Knn, size: str) -> None:
    knn.weight = f"{knn.weight} / {size}"


# In the order that they act.  Their values are templates.
OPTIONS = {
    "id": Option(
        0.6, _one_of("$n", "$name", "$part, $n", "$grade, $name"),
        lambda knn, id: setattr(knn, "id", id.split(", ")), is_alterable=False,
    ),
    "scope_by": Option(
        0.35, _one_of("$tenant", "$tenant", "$part"),
        lambda knn, column: knn.may_pair.append(f"t.{column} = q.{column}"), is_alterable=False,
    ),
    "filter": Option(
        0.3, _one_of("$grade < 7", "$n % 3 <> 0 OR $tenant IS NULL", "$tenant IS NOT NULL"),
        lambda knn, condition: knn.is_training_row.append(condition),
    ),
    "k": Option(0.7, _one_of(1, 2, 3, 4, 8, 40), _sets("k")),
    "scale": Option(0.3, _draw_scale, _scale, _fit_scale),
    "metric": Option(
        0.5, _one_of("cosine", "cosine", "correlation", "manhattan", "chebyshev", "minkowski(3)"),
        _metric,
    ),
    "projection": Option(0.2, _draw_projection, _project),
    "dims": Option(0.4, _one_of(1, 2, 3), _project, _fit_dims),
    "method": Option(0.5, _one_of("sparse", "pca"), _no_effect),
    "seed": Option(0.3, _one_of(1, 42), _no_effect),
    "candidates": Option(0.4, _one_of(8, 12, 50), _sets("candidates")),
    "max_distance": Option(
        0.2, _one_of(0, 0.25, 1, 2), lambda knn, limit: knn.may_vote.append(f"distance <= {limit}")
    ),
    "weights": Option(0.5, _draw_weights, _weights),
    "class_weights": Option(0.3, _one_of("balanced"), _balance, _fit_classes),
}


def _is_valid(trial: Trial, options: Options) -> bool:
    k, metric, weights = options.get("k", 5), options.get("metric"), options.get("weights", "")
    is_projected = "dims" in options or "projection" in options
    return all([
        "id" in options or trial.traits.has_key or trial.traits.has_ctid,
        "dims" in options or not ("method" in options or "seed" in options),
        "dims" not in options or "projection" not in options,
        options.get("method") != "pca" or options.get("dims", 0) <= trial.width,
        not is_projected or metric in (None, "cosine", "correlation"),
        "candidates" not in options or (is_projected and options["candidates"] >= k),
        metric != "correlation" or trial.width > 1,
        not weights.startswith("{") or weights.count(",") == k - 1,
        "class_weights" not in options or trial.task == "classification",
        # Valid, but cbrt() may differ from cknn's root in the last bit, which decides tied votes.
        metric != "minkowski(3)" or weights != "distance",
    ])


def _redraw(trial: Trial, names: Collection[str]) -> dict[str, Any]:
    """Return the model's options, with those named drawn again or left out."""
    while True:
        options = {name: value for name, value in trial.state.options.items() if name not in names}
        for name, option in OPTIONS.items():
            if name in names and trial.chance(option.share):
                options[name] = option.draw(trial, options)
        if _is_valid(trial, options):
            return options


def _expand(trial: Trial, value: object) -> object:
    return trial.sql(value) if isinstance(value, str) else value


def plain_knn(trial: Trial, refit: Collection[str] = ()) -> Knn:
    knn, state = default_knn(trial), trial.state
    for name, option in OPTIONS.items():
        if name in state.options:
            if option.fit and name in refit:
                state.fitted[name] = option.fit(trial, knn, state.options[name])
            option.apply(knn, state.fitted[name] if option.fit else state.options[name])
    return knn


def create_model(trial: Trial) -> None:
    options = trial.state.options = _redraw(trial, OPTIONS)
    features = ", ".join(f"${key}" for key in trial.features)
    named = "".join(f", {name} => {literal(value)}" for name, value in options.items())
    trial.do(
        f"SELECT cknn_create_model('$model', '{trial.task}', '$source', '{features}', '$y'{named})"
    )
    plain_knn(trial, refit=OPTIONS)


def alter_model(trial: Trial) -> None:
    old = trial.state.options
    alterable = [name for name, option in OPTIONS.items() if option.is_alterable]
    new = old
    while new == old:
        names = trial.random.sample(alterable, 4)
        new = _redraw(trial, names)
    given = [name for name in names if name in old or name in new]
    # A recipe that was passed as "projection" would otherwise leave its method and seed to dims.
    if "dims" in new and "projection" in given:
        given += ["dims", "method", "seed"]
    settings = json.dumps({name: _expand(trial, new.get(name)) for name in given})
    trial.do(f"SELECT cknn_alter_model('$model', {literal(settings)})")
    trial.state.options = new
    plain_knn(trial, refit=[*given, "dims"])
