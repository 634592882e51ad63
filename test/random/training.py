"""Training a model, anew or in place of the old one.

What cknn_train chooses cannot be known in advance, so that is read back.  Whatever it was given,
and whatever a replaced model should keep or lose, is not: the answers must show it.
"""

from collections.abc import Collection
from typing import Any

from features import categories
from model_options import OPTIONS, as_json, feature_list, plain_knn, redraw
from trial import Trial

# What becomes of an option that is not given
CHOSEN = ["scale", "metric", "projection", "dims", "method", "k", "weights"]
KEPT = ["filter", "row_weights", "categorical", "match", "groups", "class_weights"]
LOST = ["seed", "missing", "candidates", "max_distance"]

# Each choice multiplies the time that training takes.  With more rows, it could choose a
# network, which plain SQL does not apply.
CHOICE_SHARE = 0.4
MAX_ROWS_FOR_CHOICES = 199

DEFAULTS = {"metric": "euclidean", "weights": "uniform"}


def train_sql(trial: Trial, task: str, target: str, settings: dict[str, Any]) -> str:
    return (
        f"SELECT * FROM cknn_train('$model', '{task}', '$source', '{feature_list(trial)}',"
        f" '{target}', {as_json(trial, settings)})"
    )


def train_new(trial: Trial) -> None:
    _train(trial, OPTIONS, {})


def retrain(trial: Trial, given: Collection[str] = ()) -> None:
    """Replace the model with one of the present source, features and target."""
    kept = {name: trial.state.options.get(name) for name in given}
    _train(trial, [*CHOSEN, *LOST, *trial.random.sample(KEPT, 2)], {"replace": True, **kept})


def _train(trial: Trial, names: Collection[str], settings: dict[str, Any]) -> None:
    options = redraw(trial, names)
    to_choose = []
    [(nrows,)] = trial.do("SELECT count(*) FROM $source")
    if nrows <= MAX_ROWS_FOR_CHOICES:
        _ask_for_learning(trial, options)
        to_choose = [name for name in _may_choose(trial, options) if trial.chance(CHOICE_SHARE)]
    for name in names:
        if name in options or name in KEPT or (name in CHOSEN and name not in to_choose):
            settings[name] = options.get(name)
    # Training shuffles ties and fills gaps, unless it is told not to.
    settings["ties"] = "id"
    if settings.pop("missing", None) is None:
        settings["missing"] = "skip"

    # Under the smallest cknn.work_mem, training refuses to calibrate.
    trial.ask("RESET cknn.work_mem")
    trial.do(train_sql(trial, trial.task, "$y", settings))
    trial.set("cknn.work_mem", trial.state.settings.get("cknn.work_mem", "DEFAULT"))

    chosen = trial.about_model("options")
    for name in to_choose:
        if chosen[name] not in (None, DEFAULTS.get(name)):
            options[name] = chosen[name]
    if "dims" not in options:
        options.pop("method", None)
    trial.state.options = options
    plain_knn(trial, refit=["features", *OPTIONS])


def _ask_for_learning(trial: Trial, options: dict[str, Any]) -> None:
    """Targets are random, so what is learned from them would seldom be chosen."""
    if options.get("metric") in (None, "cosine"):
        if options.get("scale") == "standard" and trial.chance(0.5):
            options["scale"] = "learned"
        if options.get("method") == "pca" and trial.chance(0.5):
            options["method"] = "supervised"


def _may_choose(trial: Trial, options: dict[str, Any]) -> list[str]:
    """The options that are not set, but for those that a rule of _is_valid ties to one that is."""
    fixed = {"projection"}
    if options.get("weights", "").startswith("{") or "candidates" in options:
        fixed.add("k")
    if options.get("metric") == "minkowski(3)":
        fixed |= {"scale", "weights"}
    if "projection" in options or categories(trial, options.get("categorical", "")):
        fixed |= {"dims", "method"}
    return [name for name in CHOSEN if name not in options and name not in fixed]
