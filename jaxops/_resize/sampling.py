"""The ways to fill one axis's table. Each is a small, hashable value."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from jaxops._resize.filters import Filter, KeysCubic, Triangle
from jaxops._resize.table import Fold, Indices, Table, Weights

# Shorter axes are stored whole: their tables are small anyway.
FOLD_FROM_LENGTH = 4096

# A tap beyond the axis adds its weight to the border input, or is left out.
Edge = Literal["clamp", "drop"]
Positions = NDArray[np.floating[Any]]


def band_table(
    inputs: int, columns: Indices, weights: Weights, edge: Edge, *, normalize: bool = True
) -> Table:
    """The table of [row, tap] weights whose columns may lie beyond the axis."""
    inside = np.clip(columns, 0, inputs - 1)
    if edge == "drop":
        weights = np.where(inside == columns, weights, 0)
    if normalize:
        sums = weights.sum(axis=1, keepdims=True)
        weights = weights / np.where(sums == 0, 1, sums)
    rows = np.arange(len(columns))[:, None]
    return Table.from_entries((len(columns), inputs), rows, inside, weights)


def columns_around(centres: Positions, reach: float) -> Indices:
    """[row, tap] columns that include all within `reach` of each centre."""
    side = math.ceil(reach)
    return np.floor(centres).astype(np.int64)[:, None] + np.arange(-side, side + 2)


def filter_table(
    inputs: int, centres: Positions, filter: Filter, edge: Edge, stretch: float = 1
) -> Table:
    columns = columns_around(centres, filter.radius * stretch)
    return band_table(inputs, columns, filter(np.abs(columns - centres[:, None]) / stretch), edge)


@dataclass(frozen=True)
class Nearest:
    """Output `j` is input `floor(positions(outputs, *arguments)[j])`, held within the axis.

    `positions` repeats a framework's arithmetic, rounding included. It must never descend, and
    must be a module-level function, so that equal plans compare equal.
    """

    inputs: int
    outputs: int
    positions: Callable[..., Positions]
    arguments: tuple[Hashable, ...]

    @property
    def stored_rows(self) -> int:
        return self.outputs

    def table(self) -> Table:
        indices = self.positions(self.outputs, *self.arguments).astype(np.int64)
        ones = np.broadcast_to(1.0, (self.outputs, 1))
        return Table(self.inputs, np.clip(indices, 0, self.inputs - 1), ones)


def float32_positions(outputs: int, spacing: float, offset: float) -> Positions:
    """`(j + offset) * spacing`, with each step rounded to float32."""
    return (np.arange(outputs).astype(np.float32) + np.float32(offset)) * np.float32(spacing)


@dataclass(frozen=True)
class Tabulated:
    """The table `build(inputs, outputs, *arguments)`, from a module-level function.

    For weights that jump, so that a framework's rounding decides them. Rounding has no period,
    so the table does not fold.
    """

    inputs: int
    outputs: int
    build: Callable[..., Table]
    arguments: tuple[Hashable, ...] = ()

    @property
    def stored_rows(self) -> int:
        return self.outputs

    def table(self) -> Table:
        return self.build(self.inputs, self.outputs, *self.arguments)


@dataclass(frozen=True)
class Periodic(ABC):
    """Outputs that lie exactly `spacing` inputs apart, so that the rows repeat."""

    inputs: int
    outputs: int
    spacing: Fraction

    @property
    @abstractmethod
    def _taps(self) -> int: ...

    @abstractmethod
    def _whole_table(self) -> Table: ...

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


@dataclass(frozen=True)
class Filtered(Periodic):
    """Output `j` is the filter, widened by `stretch`, centred on `origin + j * spacing`."""

    origin: Fraction
    filter: Filter
    stretch: Fraction
    edge: Edge

    @property
    def _taps(self) -> int:
        return math.ceil(2 * Fraction(self.filter.radius) * self.stretch)

    def _whole_table(self) -> Table:
        # Positions are integers, in units of 1 / pixel: exact at any length, and a tap that
        # should weigh nothing weighs exactly nothing.
        pixel = math.lcm(2 * self.spacing.denominator, self.origin.denominator)
        rows = np.arange(self.outputs)[:, None]
        centres = int(self.origin * pixel) + int(self.spacing * pixel) * rows
        unit = self.stretch * pixel
        first = (centres - math.ceil(Fraction(self.filter.radius) * unit)) // pixel + 1
        columns = first + np.arange(self._taps)
        weights = self.filter(np.abs(pixel * columns - centres) / float(unit))
        sums_to_one = isinstance(self.filter, Triangle | KeysCubic) and self.stretch == 1
        normalize = self.edge == "drop" or not sums_to_one
        return band_table(self.inputs, columns, weights, self.edge, normalize=normalize)


def half_pixel(
    inputs: int, outputs: int, spacing: Fraction, filter: Filter, edge: Edge, *, antialias: bool
) -> Filtered:
    """Output `j` is the filter centred on `(j + 1/2) * spacing - 1/2`."""
    stretch = spacing if antialias and spacing > 1 else Fraction(1)
    return Filtered(inputs, outputs, spacing, (spacing - 1) / 2, filter, stretch, edge)


@dataclass(frozen=True)
class Area(Periodic):
    """Output `j` is the mean of the inputs from `j * spacing` to `(j + 1) * spacing`."""

    edge: Edge = "drop"
    # Whether an input that is covered in part counts in full.
    whole_inputs: bool = False

    @property
    def _taps(self) -> int:
        return math.ceil(self.spacing) + 1

    def _whole_table(self) -> Table:
        step, period = self.spacing.as_integer_ratio()
        begins = step * np.arange(self.outputs)[:, None]
        columns = begins // period + np.arange(self._taps)
        ends = np.minimum(begins + step, (columns + 1) * period)
        covered = np.maximum(ends - np.maximum(begins, columns * period), 0)
        weights = covered > 0 if self.whole_inputs else covered
        return band_table(self.inputs, columns, weights.astype(np.float64), self.edge)


Sampling = Nearest | Tabulated | Periodic
