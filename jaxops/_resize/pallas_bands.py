"""Tables as the Pallas kernel reads them: neighbouring rows in groups that share their inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jaxops._resize.table import Fold, Indices, Table, Weights


@dataclass(frozen=True, eq=False)
class Bands:
    """Row `r` of group `g` is `weights[:, r, g]` from column `starts[g]` on.

    A group's window may reach outside the columns, with zero weights.
    """

    columns: int
    starts: Indices
    weights: Weights
    fold: Fold | None

    @property
    def window(self) -> int:
        return int(self.weights.shape[0])

    @property
    def group(self) -> int:
        return int(self.weights.shape[1])

    @classmethod
    def of(cls, table: Table, group: int) -> Self:
        """A folded table can only have groups of one row."""
        if group == 1:
            return cls(table.columns, table.starts, table.weights.T[:, None], table.fold)
        rows, taps = np.nonzero(table.weights)
        columns, groups = table.starts[rows] + taps, rows // group
        count = -(-len(table.starts) // group)
        first, last = np.full(count, table.columns - 1), np.zeros(count, np.int64)
        np.minimum.at(first, groups, columns)
        np.maximum.at(last, groups, columns)
        window = int((last - first).max()) + 1
        # Groups that the edge cuts short keep their taps where the others have them, so that the
        # kernel can leave out the places that no group uses.
        starts = np.where(first == 0, last + 1 - window, first)
        weights = np.zeros((window, group, count))
        weights[columns - starts[groups], rows % group, groups] = table.weights[rows, taps]
        return cls(table.columns, starts, weights, None)

    def leaves_the_columns(self, tap: int) -> bool:
        return bool(self.starts.min() + tap < 0 or self.starts.max() + tap >= self.columns)
