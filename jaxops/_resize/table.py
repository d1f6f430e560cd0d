"""Banded matrices: what a resize does along one axis."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Weights = NDArray[np.float64]


@dataclass(frozen=True)
class Fold:
    """`count` repeats left out of a table, from row `head` on.

    Each is `period` rows long and lies `step` columns further along than the one before.
    """

    head: int
    period: int
    step: int
    count: int


@dataclass(frozen=True, eq=False)
class Table:
    """Row `j` is `weights[j]` from column `starts[j]` on. A zero weight is no tap.

    Starts never descend, and every band lies within the columns. A folded table stores the
    smaller matrix that remains when its repeats are taken out.
    """

    columns: int
    starts: Indices
    weights: Weights
    fold: Fold | None = None

    @property
    def width(self) -> int:
        return int(self.weights.shape[1])

    @classmethod
    def from_entries(
        cls, shape: tuple[int, int], rows: Indices, columns: Indices, values: Weights
    ) -> Self:
        """The narrowest table that holds the entries. Repeated ones add up."""
        rows, columns, values = (a[values != 0] for a in np.broadcast_arrays(rows, columns, values))
        first = np.full(shape[0], shape[1], np.int64)
        np.minimum.at(first, rows, columns)
        starts = np.minimum.accumulate(first[::-1])[::-1]
        width = int((columns - starts[rows]).max()) + 1
        starts = np.minimum(starts, shape[1] - width)
        slots = rows * width + columns - starts[rows]
        weights = np.bincount(slots, values, shape[0] * width).astype(np.float64, copy=False)
        return cls(shape[1], starts, weights.reshape(-1, width))

    def transpose(self) -> Self:
        rows = np.arange(len(self.starts))[:, None]
        columns = self.starts[:, None] + np.arange(self.width)
        table = self.from_entries((self.columns, len(self.starts)), columns, rows, self.weights)
        if (fold := self.fold) is None:
            return table
        head = fold.head // fold.period * fold.step
        return replace(table, fold=Fold(head, fold.step, fold.period, fold.count))
