"""Whether typicality tells questions of intents that the model has never seen."""

import numpy as np
from sklearn.metrics import roc_auc_score

import page
from accuracy import datasets, trial
from accuracy.datasets import Catalog, Dataset, Split
from page import Findings, Target

UNSEEN_INTENTS = 10
DRAWS = 2


def run(catalog: Catalog) -> Findings:
    rows, targets = [], []
    for data in catalog.get(*datasets.TEXTS).values():
        page.announce(f"Unseen intents of {data.name}")
        aucs = trial.in_parallel(_aucs, [(data, seed) for seed in range(DRAWS)])
        ours, peer = np.mean(aucs, axis=0)
        rows.append([data.name, f"{ours:.3f}", f"{peer:.3f}"])
        targets.append(Target(
            data.name, f"Tells unseen intents with at least the peer's AUC, {peer:.3f}",
            f"{ours:.3f}", ours >= peer,
        ))
    header = ["Set", "AUC of `typicality`", "AUC of logistic regression's top probability"]
    return Findings({"novelty": page.table(header, rows)}, targets)


def _aucs(data: Dataset, seed: int) -> tuple[float, float]:
    unseen = np.random.default_rng(seed).choice(np.unique(data.y), UNSEEN_INTENTS, replace=False)
    is_known = ~np.isin(data.y, unseen)
    [(train, test)] = data.splits
    train = train[is_known[train]]
    with trial.Trial(data, Split(train, test)) as db:
        db.train()
        [typicality] = db.predicted("typicality")
    top = data.peer.predict(data.x[train], data.y[train], data.x[test]).max(axis=1)
    return roc_auc_score(is_known[test], typicality), roc_auc_score(is_known[test], top)
