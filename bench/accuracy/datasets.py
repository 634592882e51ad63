"""The data sets, each with its split, its metric and its peer."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.model_selection import StratifiedKFold

import fashion_mnist
from accuracy import embeddings, peers
from accuracy.metrics import ACCURACY, AUC, R2, RMSE, ROOT_BRIER, Array, Metric
from paper import inputs

BANKING = ("banking77/train.csv", "banking77/test.csv")
CALIFORNIA, TELCO = "tables/california.csv", "tables/telco.csv"
CLASSIFIED = "bank telescope employee telco spambase german hypothyroid letter splice".split()
REGRESSED = "california diamond bike concrete cpu elevators kin8nm abalone".split()
SUITE = tuple(f"suite/{name}" for name in CLASSIFIED + REGRESSED)
MIXED = ("banking", "mixed/reviews", "mixed/furniture", "mixed/bike_hours", "mixed/loans")
FILES = [
    *BANKING, CALIFORNIA, TELCO, *(f"{key}.csv.gz" for key in SUITE + MIXED[1:]), *inputs.MNIST,
    *inputs.HIGH_DIM.values(),
]

TEXTS = ("spacy", "lsa")
LARGE = (*TEXTS, "fashion", "california", "telco")
HIGH_DIM = tuple(inputs.HIGH_DIM)
VECTORS = (*TEXTS, "fashion", "mnist")
KEYS = (*LARGE, "mnist", "friedman", *HIGH_DIM, *SUITE, *MIXED)

OUTER_FOLDS = 5
EARLIER_SHARE = 0.85
FRIEDMAN_ROWS, FRIEDMAN_TEST_ROWS = 300_000, 10_000


class Split(NamedTuple):
    train: Array  # row numbers
    test: Array


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    x: Array  # in a table, a category is its number
    y: Array  # values, or labels from 0
    splits: list[Split]
    metric: Metric
    peer: peers.Peer
    frame: pd.DataFrame | None = None  # a table's columns as in its file, which cknn is given
    columns: Sequence[str] = ()  # those of them that x holds
    options: dict[str, object] = field(default_factory=dict)  # of cknn_train

    @property
    def task(self) -> str:
        return "regression" if self.metric.is_regression else "classification"

    @property
    def truth(self) -> Array:
        """The targets of every split's test rows."""
        return np.concatenate([self.y[split.test] for split in self.splits])

    def split_at_random(self, seed: int) -> "Dataset":
        order = np.random.default_rng(seed).permutation(len(self.y))
        train, test = np.split(order, [len(self.splits[0].train)])
        return replace(self, splits=[Split(np.sort(train), np.sort(test))])

    def shuffled(self) -> "Dataset":
        y = np.random.default_rng(0).permutation(self.y)
        return replace(self, name=f"{self.name}, targets shuffled", y=y)

    def thinned(self, step: int) -> "Dataset":
        [(train, test)] = self.splits
        return replace(self, splits=[Split(train[::step], test)])


class Catalog:
    """Reads each set when it is first asked for."""

    def __init__(self, folder: str, chosen: Sequence[str] | None = None) -> None:
        self.folder = inputs.Folder(folder, FILES, "docs/training-accuracy.md")
        self.is_whole = chosen is None
        self.chosen = chosen or KEYS
        self.loaded: dict[str, Dataset] = {}

    def get(self, *keys: str) -> dict[str, Dataset]:
        """Return those of the sets that this run uses."""
        wanted = [key for key in keys if key in self.chosen]
        self.loaded |= {key: self._read(key) for key in wanted if key not in self.loaded}
        return {key: self.loaded[key] for key in wanted}

    def _read(self, key: str) -> Dataset:
        match key:
            case "spacy":
                return _banking(self.folder, "spaCy", peers.logistic(0.1, standardize=True))
            case "lsa":
                return _banking(self.folder, "LSA", peers.logistic(30, standardize=False))
            case "banking":
                return _banking_text(self.folder)
            case "fashion":
                read = fashion_mnist.read
                return _images("Fashion-MNIST", read("train"), read("test"))
            case "mnist":
                parts = (inputs.mnist(self.folder, part) for part in inputs.MNIST_SIZES)
                return _images("MNIST", *((part.vectors, part.targets) for part in parts))
            case "friedman":
                return _friedman()
            case "california":
                return self.folder.parse(CALIFORNIA, _california)
            case "telco":
                return self.folder.parse(TELCO, _telco)
        if key in MIXED:
            return self.folder.parse(f"{key}.csv.gz", _mixed_table)
        if key in SUITE:
            return self.folder.parse(f"{key}.csv.gz", _suite_table)
        return _high_dim(key, self.folder.parse(inputs.HIGH_DIM[key], inputs.matlab))


def _numbered(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1]


def _first_for_training(ntrain: int, nrows: int) -> list[Split]:
    return [Split(np.arange(ntrain), np.arange(ntrain, nrows))]


def _texts(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, usecols=["text", "category"])


def _banking(folder: inputs.Folder, method: str, peer: peers.Peer) -> Dataset:
    train, test = (folder.parse(file, _texts) for file in BANKING)
    x = embeddings.embed(method, list(train.text), list(test.text))
    y = _numbered(np.concatenate([train.category, test.category]))
    splits = _first_for_training(len(train), len(y))
    return Dataset(f"Banking77, {method}", x, y, splits, ACCURACY, peer)


def _banking_text(folder: inputs.Folder) -> Dataset:
    train, test = (folder.parse(file, _texts) for file in BANKING)
    frame = pd.concat([train, test])
    y = _numbered(frame.pop("category").to_numpy())
    splits = _first_for_training(len(train), len(y))
    return replace(_table("Banking77, text", frame, frame, y, ACCURACY), splits=splits)


def _mixed_table(path: Path) -> Dataset:
    name = path.name.removesuffix(".csv.gz")
    frame = pd.read_csv(path)
    y = frame.pop(frame.columns[-1]).to_numpy()
    if name != "bike_hours":
        return _table(name, frame, frame, _numbered(y), ACCURACY)
    splits = _first_for_training(int(EARLIER_SHARE * len(y)), len(y))
    return replace(_table(name, frame, frame, y.astype(float), R2), splits=splits)


def _images(name: str, *parts: tuple[Array, Array]) -> Dataset:
    images, labels = zip(*parts)
    x, y = np.concatenate(images), np.concatenate(labels).astype(int)
    splits = _first_for_training(len(labels[0]), len(y))
    return Dataset(name, x, y, splits, ACCURACY, peers.logistic(0.01, standardize=True))


def _friedman() -> Dataset:
    x, y = make_friedman1(FRIEDMAN_ROWS + FRIEDMAN_TEST_ROWS, noise=1, random_state=0)
    frame = pd.DataFrame(x).add_prefix("x")
    splits = _first_for_training(FRIEDMAN_ROWS, len(y))
    return replace(_table("Friedman's function", frame, frame, y, RMSE), splits=splits)


def _suite_table(path: Path) -> Dataset:
    name = path.name.removesuffix(".csv.gz")
    frame = pd.read_csv(path)
    y = frame.pop("y").to_numpy()
    if name in REGRESSED:
        return _table(name, frame, frame, y.astype(float), RMSE)
    return _table(name, frame, frame, _numbered(y), ROOT_BRIER)


def _california(path: Path) -> Dataset:
    frame = pd.read_csv(path)
    y = frame.pop("median_house_value").to_numpy(float)
    return _table("California housing", frame, frame, y, R2)


def _telco(path: Path) -> Dataset:
    """Only the peer is spared the column of ids, and the numbers that are text with blanks."""
    frame = pd.read_csv(path)
    y = _numbered(frame.pop("Churn"))
    cleaned = frame.drop(columns="customerID")
    cleaned["TotalCharges"] = pd.to_numeric(frame["TotalCharges"], errors="coerce")
    return replace(_table("Telco churn", frame, cleaned, y, AUC), options={"objective": "roc_auc"})


def _table(
    name: str, frame: pd.DataFrame, cleaned: pd.DataFrame, y: Array, metric: Metric
) -> Dataset:
    is_category = [dtype.kind == "O" for dtype in cleaned.dtypes]
    x = np.column_stack([
        _numbered(cleaned[column].astype(str)) if category else cleaned[column]
        for column, category in zip(cleaned, is_category)
    ])
    rows = np.arange(len(y))
    splits = [Split(rows[rows % 4 != 0], rows[::4])]
    peer = peers.boosting(is_category, metric.is_regression)
    return Dataset(name, x, y, splits, metric, peer, frame, list(cleaned))


def _high_dim(name: str, rows: inputs.Labelled) -> Dataset:
    y = _numbered(rows.targets)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        folds = StratifiedKFold(OUTER_FOLDS, shuffle=True, random_state=0).split(y, y)
        splits = [Split(*fold) for fold in folds]
    return Dataset(name, rows.vectors, y, splits, ACCURACY, peers.logistic(1, standardize=True))
