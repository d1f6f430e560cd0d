"""The ways to fill one axis's table. Each is a small, hashable value."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import ClassVar, Literal

import numpy as np

from jaxops._resize.table import Fold, Table, Weights

# Shorter axes are stored whole: their tables are small anyway.
FOLD_FROM_LENGTH = 4096


@dataclass(frozen=True)
class Triangle:
    radius: ClassVar[int] = 1

    def __call__(self, distance: Weights) -> Weights:
        return np.maximum(1 - distance, 0)


@dataclass(frozen=True)
class KeysCubic:
    a: float
    radius: ClassVar[int] = 2

    def __call__(self, distance: Weights) -> Weights:
        near = ((self.a + 2) * distance - (self.a + 3)) * distance**2 + 1
        far = self.a * (distance - 1) * (distance - 2) ** 2
        return np.where(distance < 1, near, np.where(distance < 2, far, 0))


@dataclass(frozen=True)
class Nearest:
    """Output `j` is input `floor((j + offset) * spacing)`, rounded as float32 rounds it."""

    inputs: int
    outputs: int
    spacing: float
    offset: float

    @property
    def stored_rows(self) -> int:
        return self.outputs

    def table(self) -> Table:
        positions = np.arange(self.outputs).astype(np.float32) + np.float32(self.offset)
        indices = (positions * np.float32(self.spacing)).astype(np.int64)
        ones = np.broadcast_to(1.0, (self.outputs, 1))
        return Table(self.inputs, np.minimum(indices, self.inputs - 1), ones)


@dataclass(frozen=True)
class Filtered:
    """Output `j` is the filter centred on `j * spacing`, or on `(j + 1/2) * spacing - 1/2`."""

    inputs: int
    outputs: int
    spacing: Fraction
    half_pixel: bool
    filter: Triangle | KeysCubic
    antialias: bool
    edge: Literal["clamp", "drop"]

    @property
    def _taps(self) -> int:
        stretch = self.spacing if self.antialias and self.spacing > 1 else 1
        return math.ceil(2 * self.filter.radius * stretch)

    @property
    def _fold(self) -> Fold | None:
        step, period = self.spacing.as_integer_ratio()
        if step == 0 or max(self.inputs, self.outputs) < FOLD_FROM_LENGTH:
            return None
        # Periods kept at each end, so that neither this table nor its transpose folds an edge.
        margin = 4 * self._taps // step + 2
        count = min(self.inputs // step, self.outputs // period) - 2 * margin - 2
        return Fold(margin * period, period, step, count) if count > 0 else None

    @property
    def stored_rows(self) -> int:
        return self.outputs - (fold.count * fold.period if (fold := self._fold) else 0)

    def table(self) -> Table:
        if (fold := self._fold) is None:
            return self._whole_table()
        remainder = replace(
            self, inputs=self.inputs - fold.count * fold.step, outputs=self.stored_rows
        )
        return replace(remainder._whole_table(), fold=fold)

    def _whole_table(self) -> Table:
        # Positions are integers, in units of 1 / (2 * period): exact at any length, and a tap
        # that should weigh nothing weighs exactly nothing.
        step, period = self.spacing.as_integer_ratio()
        rows = np.arange(self.outputs)[:, None]
        centres = 2 * step * rows + (step - period if self.half_pixel else 0)
        unit = 2 * (max(step, period) if self.antialias else period)
        first = (centres - self.filter.radius * unit) // (2 * period) + 1
        columns = first + np.arange(self._taps)
        weights = self.filter(np.abs(2 * period * columns - centres) / unit)
        inside = np.clip(columns, 0, self.inputs - 1)
        if self.edge == "drop":
            weights[inside != columns] = 0
            weights /= weights.sum(axis=1, keepdims=True)
        return Table.from_entries((self.outputs, self.inputs), rows, inside, weights)


Sampling = Nearest | Filtered
