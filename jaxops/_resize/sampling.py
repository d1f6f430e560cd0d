"""The ways to fill one axis's table. Each is a small, hashable value."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxops._resize.filters import Filter, KeysCubic, Triangle
from jaxops._resize.table import Fold, Indices, Table, Weights, band_columns, chunks, zero_weights

# Shorter axes are stored whole: their tables are small anyway.
FOLD_FROM_LENGTH = 4096

# A tap beyond the axis adds its weight to the border input, or is left out.
Edge = Literal["clamp", "drop"]
Positions = NDArray[np.floating[Any]]


# For a chunk of rows: their [row, tap] columns, which may lie beyond the axis, and weights.
Bands = Callable[[slice], tuple[Indices, Weights]]


def _within_axis(
    inputs: int, columns: Indices, weights: Weights, edge: Edge, normalize: bool
) -> tuple[Indices, Weights]:
    """Starts and weights, with no tap beyond the axis."""
    leaves = columns[0, 0] < 0 or columns[-1, -1] >= inputs
    inside = np.clip(columns, 0, inputs - 1) if leaves else columns
    if leaves and edge == "drop":
        weights = np.where(inside == columns, weights, 0)
    if normalize:
        # NumPy's order of addition depends on the layout.
        sums = np.ascontiguousarray(weights).sum(axis=1, keepdims=True)
        weights = weights / np.where(sums == 0, 1, sums)
    if leaves:
        slots = np.arange(0, weights.size, weights.shape[1])[:, None] + inside - inside[:, :1]
        merged = np.bincount(slots.ravel(), weights.ravel(), weights.size)
        weights = merged.astype(np.float64, copy=False).reshape(weights.shape)
    return inside[:, 0], weights


def _chunked_table(
    shape: tuple[int, int], taps: int, bands: Bands, edge: Edge, *, normalize: bool = True
) -> Table:
    outputs, inputs = shape
    starts, weights = np.empty(outputs, np.int32), zero_weights(outputs, taps)
    for rows in chunks(outputs, taps):
        starts[rows], weights[rows] = _within_axis(inputs, *bands(rows), edge, normalize)
    return Table.narrowed(inputs, starts, weights)


def band_table(
    inputs: int, columns: Indices, weights: Weights, edge: Edge, *, normalize: bool = True
) -> Table:
    """The table of [row, tap] weights whose columns may lie beyond the axis.

    A row's columns are consecutive, and none lies before those of an earlier row.
    """
    outputs, taps = columns.shape
    return _chunked_table(
        (outputs, inputs),
        taps,
        lambda rows: (columns[rows], weights[rows]),
        edge,
        normalize=normalize,
    )


def columns_around(centres: Positions, reach: float) -> Indices:
    """[row, tap] columns that include all within `reach` of each centre."""
    side = math.ceil(reach)
    return band_columns(np.floor(centres).astype(np.int64) - side, 2 * side + 2)


def filter_table(
    inputs: int, centres: Positions, filter: Filter, edge: Edge, stretch: float = 1
) -> Table:
    def bands(rows: slice) -> tuple[Indices, Weights]:
        columns = columns_around(centres[rows], filter.radius * stretch)
        return columns, filter(np.abs(columns - centres[rows, None]) / stretch)

    taps = columns_around(centres[:1], filter.radius * stretch).size
    return _chunked_table((len(centres), inputs), taps, bands, edge)


class StoredSize(NamedTuple):
    """Of a table that has not been built. It holds at least `weights` weights."""

    rows: int
    columns: int
    weights: int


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
    def stored_size(self) -> StoredSize:
        return StoredSize(self.outputs, self.inputs, self.outputs)

    def table(self) -> Table:
        indices = self.positions(self.outputs, *self.arguments).astype(np.int64)
        ones = np.broadcast_to(1.0, (self.outputs, 1))
        return Table(self.inputs, np.clip(indices, 0, self.inputs - 1, out=indices), ones)


def float32_positions(outputs: int, spacing: float, offset: float) -> Positions:
    """`(j + offset) * spacing`, with each step rounded to float32."""
    indices = np.arange(outputs, dtype=np.int32)
    return (indices.astype(np.float32) + np.float32(offset)) * np.float32(spacing)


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
    def stored_size(self) -> StoredSize:
        return StoredSize(self.outputs, self.inputs, self.outputs)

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
    def stored_size(self) -> StoredSize:
        fold = self._fold or Fold(0, 0, 0, 0)
        rows, columns = (
            self.outputs - fold.count * fold.period,
            self.inputs - fold.count * fold.step,
        )
        return StoredSize(rows, columns, rows * max(1, min(self._taps - 1, columns)))

    def table(self) -> Table:
        if (fold := self._fold) is None:
            return self._whole_table()
        remainder = replace(self, inputs=self.stored_size.columns, outputs=self.stored_size.rows)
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

    @property
    def positions(self) -> tuple[int, int, int]:
        """`origin`, `spacing` and one input, as integers in a common unit."""
        pixel = math.lcm(2 * self.spacing.denominator, self.origin.denominator)
        return int(self.origin * pixel), int(self.spacing * pixel), pixel

    def _whole_table(self) -> Table:
        # Integers are exact at any length: a tap that should weigh nothing weighs exactly nothing.
        origin, spacing, pixel = self.positions
        unit, taps = self.stretch * pixel, self._taps
        reach = math.ceil(Fraction(self.filter.radius) * unit)

        def bands(rows: slice) -> tuple[Indices, Weights]:
            centres = origin + spacing * np.arange(rows.start, rows.stop)
            columns = band_columns((centres - reach) // pixel + 1, taps)
            return columns, self.filter(np.abs(pixel * columns - centres[:, None]) / float(unit))

        sums_to_one = isinstance(self.filter, Triangle | KeysCubic) and self.stretch == 1
        normalize = self.edge == "drop" or not sums_to_one
        shape = self.outputs, self.inputs
        return _chunked_table(shape, taps, bands, self.edge, normalize=normalize)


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
        taps = self._taps

        def bands(rows: slice) -> tuple[Indices, Weights]:
            begins = step * np.arange(rows.start, rows.stop)[:, None]
            columns = band_columns(begins[:, 0] // period, taps)
            ends = np.minimum(begins + step, (columns + 1) * period)
            covered = np.maximum(ends - np.maximum(begins, columns * period), 0)
            return columns, (covered > 0 if self.whole_inputs else covered).astype(np.float64)

        return _chunked_table((self.outputs, self.inputs), taps, bands, self.edge)


Sampling = Nearest | Tabulated | Periodic
