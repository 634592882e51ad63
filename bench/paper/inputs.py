"""The data folder.  Run as a script, this only checks that all of it can be read."""

import csv
import gzip
import struct
import sys
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

T = TypeVar("T")

MNIST_SIZES = {"train": 60_000, "t10k": 10_000}
MNIST_SIDE = 28
IDX_UNSIGNED_BYTES = 0x800
IMAGES, LABELS = "mnist/{}-images-idx3-ubyte.gz", "mnist/{}-labels-idx1-ubyte.gz"
TABLE = "mnist/paper-table2.csv"
HIGH_DIM = {
    name: f"high-dim/{name}.mat" for name in ("lymphoma", "pixraw10P", "orlraws10P", "warpPIE10P")
}
MNIST = [pattern.format(split) for split in MNIST_SIZES for pattern in (IMAGES, LABELS)]
FILES = [*MNIST, TABLE, *HIGH_DIM.values()]

# The grid of the paper's Table 2.  A ratio is d/p, and None is no projection.
KS = (1, 20)
DIGITS = range(10)
RATIOS = (None, 0.2, 0.4, 0.6, 0.8)


class Case(NamedTuple):
    k: int
    digit: int
    ratio: float | None


class Scores(NamedTuple):
    precision: float
    recall: float


@dataclass(frozen=True)
class Labelled:
    vectors: NDArray[Any]
    targets: NDArray[Any]


@dataclass(frozen=True)
class Mnist:
    train: Labelled
    test: Labelled
    published: dict[Case, Scores]


@dataclass(frozen=True)
class Inputs:
    mnist: Mnist
    high_dim: dict[str, Labelled]


class Folder:
    """Exits with a message if a file is missing or is not what it should be."""

    def __init__(self, name: str, files: Iterable[str], manual_page: str) -> None:
        self.path = Path(name).expanduser()
        self.manual_page = manual_page
        if not self.path.is_dir():
            self._fail(f"{self.path} is not a folder.")
        missing = [file for file in files if not (self.path / file).is_file()]
        if missing:
            self._fail("\n  ".join([f"{self.path} lacks:", *missing]))

    def parse(self, file: str, parser: Callable[[Path], T]) -> T:
        path = self.path / file
        try:
            return parser(path)
        except KeyError as error:
            self._fail(f"Cannot read {path}: it has no {error}.")
        except (OSError, EOFError, ValueError, zlib.error) as error:
            self._fail(f"Cannot read {path}: {error}")

    def _fail(self, problem: str) -> NoReturn:
        sys.exit(f"{problem}\n{self.manual_page} describes the files that are needed.")


def read(folder_name: str) -> Inputs:
    folder = Folder(folder_name, FILES, "docs/accuracy.md")
    return Inputs(
        Mnist(mnist(folder, "train"), mnist(folder, "t10k"), folder.parse(TABLE, _table)),
        {name: folder.parse(file, matlab) for name, file in HIGH_DIM.items()},
    )


def mnist(folder: Folder, split: str) -> Labelled:
    count = MNIST_SIZES[split]
    images = folder.parse(
        IMAGES.format(split), lambda path: _idx(path, count, MNIST_SIDE, MNIST_SIDE)
    )
    labels = folder.parse(LABELS.format(split), lambda path: _idx(path, count))
    return Labelled(images.reshape(count, -1), labels)


def _idx(path: Path, *shape: int) -> NDArray[np.uint8]:
    header = struct.pack(f">{1 + len(shape)}i", IDX_UNSIGNED_BYTES + len(shape), *shape)
    data = gzip.decompress(path.read_bytes())
    if not data.startswith(header):
        raise ValueError(f"it is not an IDX file of {' x '.join(map(str, shape))} bytes.")
    return np.frombuffer(data, np.uint8, offset=len(header)).reshape(shape)


def _table(path: Path) -> dict[Case, Scores]:
    cells = {}
    for row in csv.DictReader(path.read_text("utf-8-sig").splitlines(), restval=""):
        ratio = float(row["d_over_p"]) if row["d_over_p"] else None
        scores = Scores(float(row["precision"]), float(row["recall"]))
        cells[Case(int(row["k"]), int(row["digit"]), ratio)] = scores
    cases = [Case(k, digit, ratio) for k in KS for digit in DIGITS for ratio in RATIOS]
    return {case: cells[case] for case in cases}


def matlab(path: Path) -> Labelled:
    try:
        arrays = loadmat(path)
    except (IndexError, MatReadError) as error:
        raise ValueError("it is not a MATLAB file.") from error
    return Labelled(arrays["X"], arrays["Y"].reshape(len(arrays["X"])))


if __name__ == "__main__":
    read(sys.argv[1])
