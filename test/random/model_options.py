"""A model's options: how each is drawn, what it learns, and what it does to the plain k-NN."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from features import categories, features_sql, fit_encodings, stored_scale
from plain_sql import Knn, all_of, default_knn
from session import literal
from trial import Trial

Options = Mapping[str, Any]

LEARNED_METHODS = ("pca", "supervised")


@dataclass(frozen=True)
class Option:
    share: float  # of models that set it
    draw: Callable[[Trial, Options], object]  # sees the options that come before it
    apply: Callable[[Knn, Any], None]  # takes the option's value, or else what fit() made of it
    fit: Callable[[Trial, Knn, Any], object] | None = None  # runs when the option is set
    is_alterable: bool = True
    is_argument: bool = True  # of cknn_create_model


def _one_of(*values: object) -> Callable[[Trial, Options], object]:
    return lambda trial, _: trial.random.choice(values)


def _numbers(trial: Trial, choices: list[float], count: int) -> str:
    return "{" + ",".join(map(str, trial.random.choices(choices, k=count))) + "}"


def _no_effect(knn: Knn, value: object) -> None:
    """For an option whose effect is fitted by another."""


def _sets(part: str) -> Callable[[Knn, Any], None]:
    return lambda knn, value: setattr(knn, part, value)


def _draw_categorical(trial: Trial, _: Options) -> str:
    keys = [key for key, column in trial.features.items() if column.type in ("int", "bigint")]
    return ", ".join(f"${key}" for key in keys if trial.chance(0.8))


def _row_weights(knn: Knn, column: str) -> None:
    knn.is_training_row.append(f"{column} IS NOT NULL")
    knn.row_weight = f"{column}::float8"


COMPARISONS = [
    "$sold < query.$sold", "$sold >= query.$sold", "$tenant = query.$tenant",
    "$tenant <> query.$tenant", "$part = query.$part", "$grade > query.$part",
    "$name <= query.$name", "$mood <= query.$mood", "$grade = ANY (query.$grades)",
]


def _draw_match(trial: Trial, _: Options) -> str:
    return " AND ".join(trial.random.sample(COMPARISONS, trial.random.choice([1, 1, 2, 3])))


def _match(knn: Knn, match: str) -> None:
    knn.may_pair += [f"t.{each.replace('query.', 'q.')}" for each in match.split(" AND ")]


def _groups(knn: Knn, column: str) -> None:
    knn.may_pair_left_out.append(f"(t.{column} <> q.{column}) IS NOT FALSE")


def _draw_scale(trial: Trial, _: Options) -> str:
    count = trial.random.choice([trial.width, len(trial.features)])
    return "standard" if trial.chance(0.5) else _numbers(trial, [0, 0.5, 1, 2, 0.3], count)


def _by_dimension(knn: Knn, by_column: list[Any]) -> list[Any]:
    return [value for value, width in zip(by_column, knn.widths) for _ in range(width)]


def _fit_scale(trial: Trial, knn: Knn, value: str) -> str:
    """Return SQL for an array of shifts, and one of factors."""
    if value == "learned":
        return f"{stored_scale(trial, 'shift')}, {stored_scale(trial, 'factor')}"
    if value != "standard":
        factors = value.strip("{}").split(",")
        factors = factors if len(factors) == knn.width else _by_dimension(knn, factors)
        return f"array_fill(0::float8, ARRAY[{knn.width}]), '{{{','.join(factors)}}}'::float8[]"
    moments = trial.do(
        "SELECT avg(x), coalesce(1 / nullif(stddev_pop(x), 0), 0)"
        f" FROM $source, unnest({knn.features}) WITH ORDINALITY _(x, i)"
        f" WHERE {all_of(knn.is_training_row)} GROUP BY i ORDER BY i"
    )
    as_categories = categories(trial, trial.state.options.get("categorical", ""))
    is_kept = _by_dimension(knn, [key in as_categories for key in trial.features])
    shifts, scales = zip(*((0, 1) if kept else row for kept, row in zip(is_kept, moments)))
    return f"{stored_scale(trial, 'shift', shifts)}, {stored_scale(trial, 'factor', scales)}"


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
    start = f"matrix({knn.width},{dims}," if method in LEARNED_METHODS else recipe
    assert projection.startswith(start), f"the projection is {projection}, not {start}..."
    return projection


def _project(knn: Knn, projection: str) -> None:
    knn.projection, knn.projected_width = projection, int(projection.split(",")[1])


def _draw_weights(trial: Trial, options: Options) -> str:
    if trial.chance(0.6):
        return "distance"
    return _numbers(trial, [0, 1, 2, 3], options.get("k", 5)).replace("{0", "{1")


def _fit_weights(trial: Trial, knn: Knn, weights: str) -> str:
    """A temperature that training chose follows the distance."""
    return str(trial.about_model("weights")) if "(" in weights else weights


def _weights(knn: Knn, weights: str) -> None:
    if weights == "distance":
        knn.weight = "CASE WHEN nearest = 0 THEN (distance = 0)::int ELSE 1 / distance END"
    elif "(" in weights:
        rule, temperature = weights.rstrip(")").split("(")
        # Between unit vectors, the squared distance is twice the cosine distance.
        plus = "2" if knn.metric == "cosine" else "(distance + nearest_weighed)"
        power = f"(distance - nearest_weighed) * {1 if rule == 'exp' else plus} / {temperature}"
        knn.weight = f"CASE WHEN {power} / ln(2) BETWEEN 0 AND 1000 THEN exp(-{power}) ELSE 0 END"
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


# In the order that they act, before the features are read.  Their values are templates.
ROW_OPTIONS = {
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
    "row_weights": Option(0.25, _one_of("$w"), _row_weights, is_argument=False),
    "categorical": Option(0.6, _draw_categorical, _no_effect, is_argument=False),
    "missing": Option(0.35, _one_of("mean"), _no_effect, is_argument=False),
}

# And after
SEARCH_OPTIONS = {
    "match": Option(0.35, _draw_match, _match, is_argument=False),
    "groups": Option(0.3, _one_of("$tenant", "$sold", "$mood"), _groups, is_argument=False),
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
    "weights": Option(0.5, _draw_weights, _weights, _fit_weights),
    "class_weights": Option(0.3, _one_of("balanced"), _balance, _fit_classes),
}
OPTIONS = ROW_OPTIONS | SEARCH_OPTIONS

# What is fitted again, besides an option itself, when it is set
REFITS = {
    "categorical": ["features", "scale"],
    **dict.fromkeys(
        ["source", "features", "target", "missing"], ["features", "scale", "class_weights"]
    ),
}


def _is_valid(trial: Trial, options: Options) -> bool:
    k, metric, weights = options.get("k", 5), options.get("metric"), options.get("weights", "")
    is_projected = "dims" in options or "projection" in options
    has_categories = categories(trial, options.get("categorical", ""))
    scale = options.get("scale", "standard")
    return all([
        options.get("categorical") != "",
        # These would need the number of dimensions before it is fitted.
        not has_categories or "projection" not in options,
        not has_categories or scale[0] != "{" or scale.count(",") == len(trial.features) - 1,
        "id" in options or trial.traits.has_key or trial.traits.has_ctid,
        "dims" in options or not ("method" in options or "seed" in options),
        "dims" not in options or "projection" not in options,
        options.get("method") not in LEARNED_METHODS or options.get("dims", 0) <= trial.width,
        not is_projected or metric in (None, "cosine", "correlation"),
        "candidates" not in options or (is_projected and options["candidates"] >= k),
        metric != "correlation" or trial.width > 1,
        not weights.startswith("{") or weights.count(",") == k - 1,
        "class_weights" not in options or trial.task == "classification",
        # Valid, but cbrt() may differ from cknn's root in the last bit, which decides tied votes,
        # and ranks where standardizing has left tied distances a bit apart.
        metric != "minkowski(3)" or (weights != "distance" and options.get("scale") != "standard"),
    ])


def redraw(trial: Trial, names: Collection[str]) -> dict[str, Any]:
    """Return the model's options, with those named drawn again or left out."""
    while True:
        options = {name: value for name, value in trial.state.options.items() if name not in names}
        for name, option in OPTIONS.items():
            if name in names and trial.chance(option.share):
                options[name] = option.draw(trial, options)
        if _is_valid(trial, options):
            return options


def as_json(trial: Trial, settings: Options) -> str:
    """Return a literal, in which templates have been filled in."""
    return literal(json.dumps({
        name: trial.sql(value) if isinstance(value, str) else value
        for name, value in settings.items()
    }))


def _apply(trial: Trial, knn: Knn, options: Mapping[str, Option], refit: Collection[str]) -> None:
    state = trial.state
    for name, option in options.items():
        if name in state.options:
            if option.fit and name in refit:
                state.fitted[name] = option.fit(trial, knn, state.options[name])
            option.apply(knn, state.fitted[name] if option.fit else state.options[name])


def plain_knn(trial: Trial, refit: Collection[str] = ()) -> Knn:
    knn, state = default_knn(trial), trial.state
    _apply(trial, knn, ROW_OPTIONS, refit)
    if "features" in refit:
        state.fitted["features"] = fit_encodings(trial, all_of(knn.is_training_row))
    knn.features = features_sql(state.fitted["features"], state.options.get("metric", ""))
    knn.widths = [encoding.width for encoding in state.fitted["features"]]
    knn.is_training_row.append(f"{knn.features} IS NOT NULL")
    _apply(trial, knn, SEARCH_OPTIONS, refit)
    return knn


def feature_list(trial: Trial) -> str:
    return ", ".join(f"${key}" for key in trial.features)


def named_columns(trial: Trial) -> list[str]:
    """The columns that the model's settings name as text."""
    names = ("match", "groups", "row_weights", "categorical")
    return re.findall(r"\$(\w+)", " ".join(trial.state.options.get(name, "") for name in names))


def create_model(trial: Trial) -> None:
    options = redraw(trial, OPTIONS)
    arguments = {name: value for name, value in options.items() if OPTIONS[name].is_argument}
    named = "".join(f", {name} => {literal(value)}" for name, value in arguments.items())
    trial.do(
        f"SELECT cknn_create_model('$model', '{trial.task}', '$source',"
        f" '{feature_list(trial)}', '$y'{named})"
    )
    trial.state.options = arguments
    plain_knn(trial, refit=["features", *OPTIONS])
    if options != arguments:
        alter(trial, options, [name for name in options if name not in arguments])


def alter(trial: Trial, new: Options, names: Collection[str], **columns: str) -> None:
    """Pass the named options as they are in new, and any source, features or target."""
    given = [name for name in names if name in trial.state.options or name in new]
    # A recipe that was passed as "projection" would otherwise leave its method and seed to dims.
    if "dims" in new and "projection" in given:
        given += ["dims", "method", "seed"]
    settings = {name: new.get(name) for name in given} | columns
    trial.do(f"SELECT cknn_alter_model('$model', {as_json(trial, settings)})")
    trial.state.options = dict(new)
    outdated = [each for name in settings for each in REFITS.get(name, [])]
    # What is only read back may have been fitted again for many reasons.
    read_back = ["dims", "weights", *["scale"] * (new.get("scale") == "learned")]
    plain_knn(trial, refit=[*settings, *outdated, *read_back])


def alter_model(trial: Trial) -> None:
    alterable = [name for name, option in OPTIONS.items() if option.is_alterable]
    new = trial.state.options
    while new == trial.state.options:
        names = trial.random.sample(alterable, 5)
        new = redraw(trial, names)
    alter(trial, new, names)


def choose_features(trial: Trial) -> None:
    """A column that stops being a feature stops being categorical, without being told."""
    state = trial.state
    usable = [key for key in trial.columns if key[0] in "xz"]
    state.features = trial.random.sample(usable, trial.random.randint(1, min(len(usable), 3)))
    categorical = state.options.pop("categorical", "").split(", ")
    if kept := [column for column in categorical if column[1:] in state.features]:
        state.options["categorical"] = ", ".join(kept)


def alter_features(trial: Trial) -> None:
    choose_features(trial)
    sized = ["scale", "metric", "projection", "dims", "method", "seed", "candidates"]
    alter(trial, redraw(trial, sized), sized, features=feature_list(trial))


def alter_target(trial: Trial) -> None:
    """Templates go on calling the target $y."""
    trial.swap_columns("y", "y2")
    alter(trial, trial.state.options, [], target="$y")
