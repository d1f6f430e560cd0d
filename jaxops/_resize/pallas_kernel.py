"""The Pallas kernel: one pass over memory that resizes some axes, as a gather in a fixed order."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.constants import table_operand
from jaxops._core.dtypes import sum_dtype
from jaxops._core.pallas import Buffer, Launch
from jaxops._core.sums import compensated_add
from jaxops._core.tiles import Span, Tile, column_indices, digits, divided, every, power_above, ramp
from jaxops._resize.pallas_bands import Bands

# A longer window runs as a loop, which bounds the time to compile.
UNROLLED_TAPS = 64
LOOPED_TAPS = 8


class Dimension(NamedTuple):
    inputs: int
    outputs: int
    bands: Bands | None = None  # None passes through.

    @property
    def group(self) -> int:
        return self.bands.group if self.bands else 1

    @property
    def groups(self) -> int:
        return -(-self.outputs // self.group)


class Pass(NamedTuple):
    """The array as [*rows, *columns, vector]. A vector's elements share their taps."""

    rows: tuple[Dimension, ...]
    columns: tuple[Dimension, ...]
    vector: int
    tile: Tile

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        return self.rows + self.columns

    @property
    def spans(self) -> tuple[Span, Span]:
        rows, columns = (math.prod(d.groups for d in part) for part in (self.rows, self.columns))
        across = self.tile.columns * self.tile.lanes // self.vector
        return Span(rows, self.tile.rows), Span(columns, across)


def _pitch(bands: Bands) -> int:
    """Keeps each tap's weights aligned for vector loads, and at most doubles the table."""
    groups = len(bands.starts)
    return groups + -groups % min(16, power_above(groups))


class _Taps:
    """Where a tile's groups find their inputs and weights, along one axis."""

    def __init__(
        self, bands: Bands, stride: int, index: jax.Array, exists: Any, tables: Sequence[Buffer]
    ) -> None:
        self.bands, self.stride, self.exists, self.tables = bands, stride, exists, tables
        self.entry, skipped_columns = index, None
        if fold := bands.fold:
            repeats, _ = divided(lax.max(index - fold.head, np.int32(0)), fold.period)
            skipped = lax.min(repeats, np.int32(fold.count))
            self.entry, skipped_columns = index - skipped * fold.period, skipped * fold.step
        self.start = tables[0].load(self.entry, exists)
        if skipped_columns is not None:
            self.start += skipped_columns
        self._weights: dict[tuple[int, int], jax.Array] = {}

    def load_weight(self, tap: Any, row: int) -> jax.Array:
        first = (tap * self.bands.group + row) * _pitch(self.bands)
        return self.tables[1].load(first + self.entry, self.exists)

    def weight(self, tap: int, row: int) -> jax.Array:
        if (tap, row) not in self._weights:
            self._weights[tap, row] = self.load_weight(tap, row)
        return self._weights[tap, row]


def _blend(x: Buffer, offsets: jax.Array, mask: Any, axes: Sequence[_Taps]) -> list[jax.Array]:
    """The outputs of one group along each axis, in row-major order."""
    if not axes:
        return [x.load(offsets, mask).astype(sum_dtype(x.dtype))]
    taps, *inner = axes
    bands = taps.bands
    if bands.window > UNROLLED_TAPS:
        return [_blend_in_a_loop(x, offsets, mask, taps)]
    sums: dict[tuple[int, int], jax.Array] = {}
    for tap in range(bands.window):
        if not (rows := np.flatnonzero(bands.weights[tap].any(axis=1)).tolist()):
            continue
        # A zero weight is no tap: multiplying by it would spread NaN and infinity.
        has_zeros = ~bands.weights[tap].all(axis=1)
        wanted = None
        if len(rows) == 1 and has_zeros[rows[0]]:
            wanted = taps.weight(tap, rows[0]) != 0
        elif bands.leaves_the_columns(tap):
            wanted = (taps.start >= -tap) & (taps.start < bands.columns - tap)
        values = _blend(x, offsets + tap * taps.stride, every(mask, wanted), inner)
        for row, (place, value) in itertools.product(rows, enumerate(values)):
            weight, before = taps.weight(tap, row), sums.get((row, place))
            after = weight * value if before is None else before + weight * value
            if len(rows) > 1 and has_zeros[row]:
                kept = jnp.zeros_like(after) if before is None else before
                after = jnp.where(weight != 0, after, kept)
            sums[row, place] = after
    zero = jnp.zeros(offsets.shape, sum_dtype(x.dtype))
    places = range(math.prod(axis.bands.group for axis in inner))
    return [sums.get(key, zero) for key in itertools.product(range(bands.group), places)]


def _blend_in_a_loop(x: Buffer, offsets: jax.Array, mask: Any, taps: _Taps) -> jax.Array:
    def weighted(tap: jax.Array) -> jax.Array:
        weight = taps.load_weight(tap, 0)
        value = x.load(offsets + tap * taps.stride, every(mask, weight != 0))
        return weight * value.astype(zero.dtype)

    def add_taps(_: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        first, total, lost = state
        terms = [weighted(first + i) for i in range(LOOPED_TAPS)]
        return first + LOOPED_TAPS, *compensated_add(total, lost, sum(terms[1:], terms[0]))

    zero, steps = jnp.zeros(offsets.shape, sum_dtype(x.dtype)), -(-taps.bands.window // LOOPED_TAPS)
    total: jax.Array = lax.fori_loop(0, steps, add_taps, (jnp.int32(0), zero, zero))[1]
    return total


def _rounded(sums: jax.Array, dtype: np.dtype) -> jax.Array:
    if not jnp.issubdtype(dtype, jnp.integer):
        return sums.astype(dtype)
    # Triton has no rounding to even, but an addition that leaves no fraction does just that.
    limits, shift = jnp.iinfo(dtype), np.float32(3 << 22)
    shifted = jnp.clip(sums, np.float32(limits.min), np.float32(limits.max)) + shift
    return (lax.bitcast_convert_type(shifted, np.int32) - shift.view(np.int32)).astype(dtype)


def _kernel(layout: Pass, moves_bits: bool, block: jax.Array, x: Buffer, *rest: Buffer) -> None:
    *tables, y = rest  # An addend follows the tables.
    rows, columns = layout.spans
    row_tile, column_tile = divided(block, columns.tiles)
    # One row is a scalar, and so are its weights, which Triton compiles far sooner.
    row, row_exists = rows.indices(row_tile, 0) if rows.extent > 1 else (row_tile, None)
    if layout.vector > 1:
        column, column_exists = columns.indices(column_tile, 1)
    else:
        column, column_exists = column_indices(columns, column_tile, layout.tile.lanes)
    indices = [
        *((i, row_exists) for i in digits(row, [d.groups for d in layout.rows])),
        *((i, column_exists) for i in digits(column, [d.groups for d in layout.columns])),
    ]

    source = target = ramp(layout.vector, 2)
    flat_columns = all(d.group == 1 for d in layout.columns)
    axes, stores = [], []
    for position, (index, exists) in enumerate(indices):
        dimension, *later = layout.dimensions[position:]
        stride = layout.vector * math.prod(d.inputs for d in later)
        step = layout.vector * math.prod(d.outputs for d in later)
        if position < len(layout.rows) or not flat_columns:
            target += index * (dimension.group * step)
        if dimension.bands:
            own, tables = tables[: 2 - moves_bits], tables[2 - moves_bits :]
            axes.append(_Taps(dimension.bands, stride, index, exists, own))
            stores.append(_rows_of_a_group(dimension, index, step))
        source += (axes[-1].start if dimension.bands else index) * stride
    if flat_columns:  # Triton cannot tell that the digits add up to a run.
        target += column * layout.vector

    mask = every(row_exists, column_exists)
    if moves_bits:
        y.store(target, x.load(source, mask), mask)
        return
    for sums, place in zip(_blend(x, source, mask, axes), itertools.product(*stores), strict=True):
        shifts, masks = zip(*place, strict=True)
        offsets, exists = target + sum(shifts), every(mask, *masks)
        for addend in tables:
            sums += addend.load(offsets, exists).astype(sums.dtype)
        y.store(offsets, _rounded(sums, y.dtype), exists)


def _rows_of_a_group(dimension: Dimension, index: jax.Array, step: int) -> list[tuple[int, Any]]:
    """The offset of each, and where it exists: the last group may be short."""
    last = dimension.groups - 1
    in_last = dimension.outputs - last * dimension.group
    return [(row * step, None if row < in_last else index < last) for row in range(dimension.group)]


def run_pass(
    x: jax.Array,
    addends: Sequence[jax.Array],
    layout: Pass,
    shape: tuple[int, ...],
    dtype: np.dtype,
    *,
    bits: bool,
) -> jax.Array:
    tables = []
    for bands in (d.bands for d in layout.dimensions if d.bands):
        tables.append(table_operand(bands.starts, dtype=np.int32))
        if not bits:
            spare = -bands.window % LOOPED_TAPS if bands.window > UNROLLED_TAPS else 0
            padding = (0, spare), (0, 0), (0, _pitch(bands) - len(bands.starts))
            tables.append(table_operand(np.pad(bands.weights, padding), dtype=sum_dtype(x.dtype)))
    blocks = math.prod(span.tiles for span in layout.spans)
    kernel = partial(_kernel, layout, bits)
    name = "resize_" + ("nearest" if bits else "blend")
    return Launch(name, kernel, blocks, layout.tile.warps, shape, dtype)(x, *tables, *addends)
