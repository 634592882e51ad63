"""A stored network in NumPy, written from the manual's page on formats."""

import io
import struct
from dataclasses import dataclass

import numpy as np


@dataclass
class Network:
    terms: list
    extents: list
    basis: np.ndarray
    first: np.ndarray
    second: np.ndarray
    last: np.ndarray

    @classmethod
    def unpack(cls, pipeline):
        """From a pipeline that has no other layer, and no salt."""
        stream = io.BytesIO(pipeline)
        assert stream.read(10)[8:] == b"\1\3"
        pieces = [stream.read(int.from_bytes(stream.read(4), "big")) for _ in range(6)]
        return cls(
            *([x for _, x in struct.iter_unpack(">id", each[20:])] for each in pieces[:2]),
            *(np.frombuffer(each[32:], ">f4").reshape(struct.unpack(">2i", each[8:16]))
              for each in pieces[2:]),
        )

    def with_components(self, x):
        return np.c_[x, x.astype(np.float32).astype(float) @ self.basis]

    def stretch(self, x):
        if len(self.extents) == 1:
            return 1
        extents = np.reshape(self.extents, (-1, 3))
        sums = (self.with_components(x) - extents[:, 0]) ** 2 @ extents[:, 1:]
        return sums.max(axis=1, keepdims=True).clip(1, 4) ** 2

    def inputs(self, x):
        x = self.with_components(x)
        terms, columns = self.terms, []
        while terms:
            feature, shift, factor, count, *terms = terms
            knots, terms = terms[:int(count)], terms[int(count):]
            z = (x[:, int(feature)] - shift) * factor
            columns += [np.interp(z, knots, peak) for peak in np.eye(len(knots))]
            if not knots:
                columns.append(z / np.sqrt(1 + z**2 / 9))
        return np.column_stack(columns)

    def apply(self, x):
        def layer(values, matrix):
            return np.maximum(values @ matrix[:-1] + matrix[-1], 0)

        count = self.first.shape[1] // self.second.shape[1]
        members = zip(np.hsplit(layer(self.inputs(x), self.first), count),
                      np.vsplit(self.second, count))
        return np.hstack([layer(*member) for member in members]) @ self.last * self.stretch(x)
