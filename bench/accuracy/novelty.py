"""Queries of a kind that a model has not learned from."""

import numpy as np
from sklearn.metrics import roc_auc_score

import page
from accuracy import datasets, trial
from accuracy.datasets import Catalog, Dataset, Split
from accuracy.metrics import Array
from page import Findings, Target

UNSEEN_INTENTS = 10
DRAWS = 2
AUC_BAR = 0.9
STRIPE_WIDTHS = (1, 2, 4, 7)
LATE_ROWS = 20
LATE_BARS = {"spacy": 0.519, "lsa": 0.482}  # the accuracies of version 0.2.0


def run(catalog: Catalog) -> Findings:
    rows, targets = [], []
    for data in catalog.get("banking", *datasets.TEXTS).values():
        page.announce(f"Unseen intents of {data.name}")
        aucs = trial.in_parallel(_aucs, [(data, seed) for seed in range(DRAWS)])
        ours, peer = np.mean(aucs, axis=0)
        rows.append([data.name, f"{ours:.3f}", "" if np.isnan(peer) else f"{peer:.3f}"])
        targets.append(Target(
            data.name, f"Tells unseen intents with an AUC of {AUC_BAR}", f"{ours:.3f}",
            ours >= AUC_BAR,
        ))
    header = ["Set", "AUC of `typicality`", "AUC of logistic regression's top probability"]
    return Findings({"novelty": page.table(header, rows)}, targets)


def run_stripes(catalog: Catalog) -> Findings:
    rows, targets = [], []
    down, across = np.mgrid[:28, :28]
    images = np.array([
        (position // width % 2).ravel()
        for position in (down, across, down + across) for width in STRIPE_WIDTHS
    ])
    for data in catalog.get("fashion").values():
        page.announce(f"Stripes for {data.name}")
        with trial.Trial(data, data.splits[0]) as db:
            db.train()
            for name, brightness in ("White", 255), ("Dark gray", 100):
                count = sum(
                    db.value("SELECT accepted FROM cknn_predict('model', %s)", image.tolist())
                    for image in brightness * images
                )
                rows.append([f"{name} on black", f"{count} of {len(images)}"])
                targets.append(Target(f"{name} stripes", "None accepted", str(count), count == 0))
    return Findings({"stripes": page.table(["Stripes", "Accepted"], rows)}, targets)


def run_late(catalog: Catalog) -> Findings:
    rows, targets = [], []
    for key, data in catalog.get(*datasets.TEXTS).items():
        page.announce(f"Late intents of {data.name}")
        draws = trial.in_parallel(_late_accuracies, [(data, seed) for seed in range(DRAWS)])
        late, known = np.mean(draws, axis=0)
        rows.append([data.name, f"{late:.3f}", f"{known:.3f}"])
        targets.append(Target(
            data.name, f"At least {LATE_BARS[key]} on late intents", f"{late:.3f}",
            round(late, 3) >= LATE_BARS[key],
        ))
    header = ["Set", "Accuracy on the late intents", "On the others"]
    return Findings({"late": page.table(header, rows)}, targets)


def _draw_unseen(data: Dataset, seed: int) -> Array:
    return np.random.default_rng(seed).choice(np.unique(data.y), UNSEEN_INTENTS, replace=False)


def _late_accuracies(data: Dataset, seed: int) -> tuple[float, float]:
    unseen = _draw_unseen(data, seed)
    is_known = ~np.isin(data.y, unseen)
    [(train, test)] = data.splits
    rng = np.random.default_rng(seed)
    late = [rng.choice(train[data.y[train] == each], LATE_ROWS, replace=False) for each in unseen]
    with trial.Trial(data, Split(train[is_known[train]], test)) as db:
        db.train()
        db.load("late", np.concatenate(late))
        db.run("INSERT INTO train (id, x, y) SELECT -1 - id, x, y FROM late")
        is_right = db.predict() == data.y[test]
    return is_right[~is_known[test]].mean(), is_right[is_known[test]].mean()


def _aucs(data: Dataset, seed: int) -> tuple[float, float]:
    is_known = ~np.isin(data.y, _draw_unseen(data, seed))
    [(train, test)] = data.splits
    train = train[is_known[train]]
    with trial.Trial(data, Split(train, test)) as db:
        db.train()
        [typicality] = db.predicted("typicality")
    ours = roc_auc_score(is_known[test], typicality)
    if data.frame is not None:
        return ours, np.nan
    top = data.peer.predict(data.x[train], data.y[train], data.x[test]).max(axis=1)
    return ours, roc_auc_score(is_known[test], top)
