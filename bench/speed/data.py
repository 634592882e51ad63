"""Labelled vectors, and the constants that every section shares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

K = 5
DIMS = 128
PIXELS = 784
PROJECTION = f"gaussian({PIXELS},{DIMS},42)"

Labels = NDArray[Any]  # classes, or the values of a regression


@dataclass(frozen=True)
class Points:
    vectors: NDArray[Any]
    labels: Labels

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def dims(self) -> int:
        return self.vectors.shape[1]

    def first(self, count: int) -> "Points":
        return Points(self.vectors[:count], self.labels[:count])

    def take(self, rows: NDArray[Any]) -> "Points":
        return Points(self.vectors[rows], self.labels[rows])


def joined(parts: list[Points]) -> Points:
    return Points(
        np.concatenate([part.vectors for part in parts]),
        np.concatenate([part.labels for part in parts]),
    )
