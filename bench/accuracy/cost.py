"""The time and memory that training takes, and the time that confidence adds."""

import numpy as np

import page
from accuracy import trial
from accuracy.datasets import Catalog
from accuracy.metrics import ACCURACY
from page import Findings, Target

GROWTH, MAX_TIME_RATIO = 10, 3
BATCH_ROUNDS = 7
MAX_BATCH_RATIO = 1.2


def run_growth(catalog: Catalog) -> Findings:
    rows, targets = [], []
    for data in catalog.get("fashion", "suite/bank", "suite/california", "friedman").values():
        sizes = data.thinned(GROWTH), data
        outcomes = [trial.trained(each) for each in sizes]
        scores = [data.metric.score(data.truth, outcome.predicted) for outcome in outcomes]
        small, large = (outcome.trainings[0] for outcome in outcomes)
        for each, score, training in zip(sizes, scores, (small, large)):
            rows.append([
                data.name, f"{len(each.splits[0].train):,}", f"{data.metric.name} {score:.5g}",
                f"{training.seconds:.1f} s", f"{training.peak_mb:.0f} MB",
            ])
        name, ratio = f"{data.name}, {GROWTH} times the rows", large.seconds / small.seconds
        is_better = scores[1] > scores[0] if data.metric == ACCURACY else scores[1] < scores[0]
        targets += [
            Target(name, f"Better than {scores[0]:.5g}", f"{scores[1]:.5g}", is_better),
            Target(
                name, f"At most {MAX_TIME_RATIO} times the time", f"{ratio:.1f}",
                ratio <= MAX_TIME_RATIO,
            ),
        ]
    header = ["Set", "Training rows", "On the test rows", "Time", "The backend's peak memory"]
    return Findings({"growth": page.table(header, rows)}, targets)


def run_batch(catalog: Catalog) -> Findings:
    rows, targets = [], []
    for data in catalog.get("spacy", "fashion", "california", "telco").values():
        page.announce(f"Batches of {data.name}")
        plain = "cknn_regress_batch" if data.metric.is_regression else "cknn_classify_batch"
        with trial.Trial(data, data.splits[0]) as db:
            db.train()
            # They take turns, and the first round only warms the caches.
            _, *rounds = (
                [
                    db.seconds(f"SELECT count(*) FROM {function}('model', 'test')")
                    for function in (plain, "cknn_predict_batch")
                ]
                for _ in range(1 + BATCH_ROUNDS)
            )
        without, with_confidence = np.median(rounds, axis=0)
        rows.append([
            data.name, f"{len(data.truth):,}", f"{1000 * without:.0f} ms",
            f"{1000 * with_confidence:.0f} ms",
        ])
        ratio = with_confidence / without
        targets.append(Target(
            data.name, f"`cknn_predict_batch` within {MAX_BATCH_RATIO} times `{plain}`'s time",
            f"{ratio:.2f}", ratio <= MAX_BATCH_RATIO,
        ))
    header = ["Set", "Queries", "Classifying or regressing", "`cknn_predict_batch`"]
    return Findings({"batch": page.table(header, rows)}, targets)
