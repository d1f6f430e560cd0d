"""The XLA back end: slices, reshapes and pads, with a gather only along axes that overlap."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._copy.plan import CopyPlan, Walk, nested_groups
from jaxops._copy.views import may_overlap
from jaxops._core.constants import pad_axis
from jaxops._core.dtypes import moving_bits, widened
from jaxops._core.sums import compensated_add, tree_sum
from jaxops._descriptors.tensor import TensorDescriptor

# Axes are added as shifted copies only while their gaps make the array at most this much larger.
MOST_GROWTH = 2
# Shifted copies that one expression adds. On the CPU, 8 and 16 compiled and ran more slowly.
SHIFTED_TERMS = 4


def _pad(x: jax.Array, axis: int, low: int, high: int) -> jax.Array:
    """Negative amounts cut."""
    axis %= x.ndim
    if low < 0 or high < 0:
        x = lax.slice_in_dim(x, max(-low, 0), x.shape[axis] - max(-high, 0), axis=axis)
    return pad_axis(x, axis, max(low, 0), max(high, 0))


def _resized(x: jax.Array, length: int, axis: int = -1) -> jax.Array:
    return _pad(x, axis, 0, length - x.shape[axis])


def _flat(x: jax.Array, trailing: int) -> jax.Array:
    first = x.ndim - trailing
    return x.reshape(*x.shape[:first], math.prod(x.shape[first:]))


def _reach(lengths: Sequence[int], strides: Sequence[int], axes: Sequence[int]) -> int:
    return sum((lengths[axis] - 1) * abs(strides[axis]) for axis in axes)


def _positions(lengths: Sequence[int], strides: Sequence[int], offset: int = 0) -> jax.Array:
    """The offsets of a view, as iotas that XLA fuses into what uses them."""
    last = offset + _reach(lengths, strides, range(len(lengths)))
    dtype = np.int32 if last < 2**31 else np.int64
    positions = jnp.full(lengths, offset, dtype)
    for axis, stride in enumerate(strides):
        positions += lax.broadcasted_iota(dtype, lengths, axis) * dtype(stride)
    return positions


class _Digit(NamedTuple):
    """Axes that move together through one digit of a position, which counts `unit`s."""

    axes: list[int]
    lengths: list[int]
    steps: list[int]  # In units.
    unit: int

    @classmethod
    def all_of(cls, lengths: Sequence[int], strides: Sequence[int]) -> list[Self]:
        digits = []
        for axes in nested_groups(lengths, strides):
            unit = math.gcd(*(strides[axis] for axis in axes))
            steps = [abs(strides[axis]) // unit for axis in axes]
            digits.append(cls(axes, [lengths[axis] for axis in axes], steps, unit))
        return digits

    @property
    def places(self) -> int:
        return _reach(self.lengths, self.steps, range(len(self.axes))) + 1

    @property
    def density(self) -> float:
        """The view's elements for each place."""
        return math.prod(self.lengths) / self.places


def _read(x: jax.Array, walk: Walk) -> jax.Array:
    """From [batch..., flat] to [batch..., *walk.lengths]."""
    lengths, strides, batch = walk.lengths, walk.source_strides, x.shape[:-1]
    backward = [axis for axis, stride in enumerate(strides) if stride < 0]
    x = _pad(x, -1, _reach(lengths, strides, backward) - walk.source_offset, 0)
    digits = _Digit.all_of(lengths, strides)
    for digit in digits:
        x = _resized(x, digit.places * digit.unit).reshape(*x.shape[:-1], digit.places, digit.unit)
    x = _resized(x, 1).reshape(x.shape[:-1])
    # With the sparse digits first, nothing on the way is larger than both the array and the view.
    ranks = [1] * len(digits)
    for i, digit in sorted(enumerate(digits), key=lambda pair: pair[1].density):
        if len(digit.axes) > 1:
            before = (slice(None),) * (len(batch) + sum(ranks[:i]))
            chosen = x.at[(*before, _positions(digit.lengths, digit.steps))]
            x = chosen.get(mode="promise_in_bounds", wrap_negative_indices=False)
            ranks[i] = len(digit.axes)
    order = [axis for digit in digits for axis in digit.axes]
    x = x.transpose(*range(len(batch)), *(len(batch) + np.argsort(order)).tolist())
    kept = [*range(len(batch)), *(len(batch) + axis for axis in sorted(order))]
    x = lax.broadcast_in_dim(x, (*batch, *lengths), kept)
    return lax.rev(x, [len(batch) + axis for axis in backward])


def _add_shifted(x: jax.Array, step: int) -> jax.Array:
    """Sums the rows of [..., rows, length], each placed `step` further than the one before."""
    *outer, rows, length = x.shape
    extent = (rows - 1) * step + length
    if length <= step:
        return _resized(_flat(_resized(x, step), 2), extent)
    if (pieces := -(-length // step)) < rows:
        # The first pieces of all rows join up to one long row, and so on: fewer rows to add.
        x = _resized(x, pieces * step).reshape(*outer, rows, pieces, step).swapaxes(-2, -3)
        x, rows, length = _flat(x, 2), pieces, rows * step
    # Neighbours are added first, as a tree: padding each row to the whole extent would be wasteful.
    while rows > 1:
        groups = -(-rows // SHIFTED_TERMS)
        terms = -(-rows // groups)
        x = _resized(x, groups * terms, -2).reshape(*outer, groups, terms, x.shape[-1])
        shifted = [_pad(x[..., i, :], -1, i * step, (terms - 1 - i) * step) for i in range(terms)]
        x, rows, step = sum(shifted[1:], shifted[0]), groups, terms * step
    return _resized(x[..., 0, :], extent)


def _add_all_shifted(x: jax.Array, steps: Sequence[int]) -> jax.Array:
    """From [..., one axis for each step, run] to [..., extent]."""
    for step in reversed(steps):
        x = _add_shifted(x, step)
    return x


def _shifts_stay_small(digit: _Digit) -> bool:
    count, most = len(digit.axes), MOST_GROWTH * max(math.prod(digit.lengths), digit.places)
    extents = (_reach(digit.lengths, digit.steps, range(i, count)) + 1 for i in range(count))
    return all(math.prod(digit.lengths[:i]) * extent <= most for i, extent in enumerate(extents))


def _add_in_turn(x: jax.Array, digit: _Digit) -> jax.Array:
    """From [outer, *digit.lengths, inner] to [outer, digit.places, inner], in a loop.

    Each turn adds a part of the view that does not overlap itself, so it has no order to vary.
    """

    def view_of(axes: list[int]) -> TensorDescriptor:
        lengths, steps = ([values[a] for a in axes] for values in (digit.lengths, digit.steps))
        return TensorDescriptor(x.dtype, lengths, steps)

    together: list[int] = []
    looped: list[int] = []
    for axis in sorted(range(len(digit.axes)), key=lambda axis: -digit.lengths[axis]):
        (looped if may_overlap(view_of([*together, axis])) else together).append(axis)
    shifts, part = (
        _positions(v.shape, v.strides).ravel() for v in map(view_of, (looped, together))
    )
    outer, inner = x.shape[0], x.shape[-1]
    x = x.transpose(*(1 + a for a in looped), 0, *(1 + a for a in together), x.ndim - 1)

    def add(state: Any, turn: Any) -> tuple[Any, None]:
        shift, terms = turn
        places = part.astype(wide) + shift.astype(wide)
        options: Any = {"mode": "promise_in_bounds", "unique_indices": True}
        before = state.at[:, :, places].get(**options)
        after = jnp.stack(compensated_add(before[0], before[1], terms))
        return state.at[:, :, places].set(after, **options), None

    wide = np.int32 if digit.places < 2**31 else np.int64
    zeros = jnp.zeros((2, outer, digit.places, inner), x.dtype)
    turns = shifts, x.reshape(len(shifts), outer, len(part), inner)
    total: jax.Array = lax.scan(add, zeros, turns)[0][0]
    return total


def _merge_axes(x: jax.Array, first: int, digit: _Digit) -> jax.Array:
    """Sums a digit's axes, which begin at `first`, into one axis of its places."""
    before, after = x.shape[:first], x.shape[first + len(digit.axes) :]
    inner = math.prod(after)
    if _shifts_stay_small(digit):
        rows = x.reshape(*before, *digit.lengths, inner)
        merged = _add_all_shifted(rows, [step * inner for step in digit.steps])
    else:
        merged = _add_in_turn(x.reshape(math.prod(before), *digit.lengths, inner), digit)
    return merged.reshape(*before, digit.places, *after)


def _add_into_zeros(x: jax.Array, walk: Walk, size: int) -> jax.Array:
    """From [batch..., *walk.lengths] to [batch..., size]."""
    batch_rank = x.ndim - len(walk.axes)
    for _ in range(walk.target_strides.count(0)):
        x = tree_sum(x, -1)
    # Overlaps are summed before gaps are opened, and the densest first, so that nothing on the way
    # is much larger than both the view and the result.
    digits = _Digit.all_of(walk.lengths, walk.target_strides)
    ranks = [len(digit.axes) for digit in digits]
    for i, digit in sorted(enumerate(digits), key=lambda pair: pair[1].density)[::-1]:
        if ranks[i] > 1:
            x, ranks[i] = _merge_axes(x, batch_rank + sum(ranks[:i]), digit), 1
    x = _add_all_shifted(x[..., None], [digit.unit for digit in digits])
    return _resized(_pad(x, -1, walk.target_offset, 0), size)


def _scatter(flat: jax.Array, values: jax.Array, walk: Walk) -> jax.Array:
    """Writes each contiguous run as one window."""
    lengths, strides, batch_rank = walk.lengths, walk.target_strides, flat.ndim - 1
    if strides[-1:] == (1,):
        lengths, strides = lengths[:-1], strides[:-1]
    else:
        values = values[..., None]
    numbers = lax.ScatterDimensionNumbers(
        update_window_dims=(*range(batch_rank), values.ndim - 1),
        inserted_window_dims=(),
        scatter_dims_to_operand_dims=(batch_rank,),
    )
    starts = _positions(lengths, strides, walk.target_offset)[..., None]
    return lax.scatter(flat, starts, values, numbers, unique_indices=True, mode="promise_in_bounds")


def _wide_indices(plan: CopyPlan) -> Any:
    long = max(math.prod(plan.source_shape), plan.target_size) >= 2**30
    return jax.enable_x64(long or jax.config.read("jax_enable_x64"))


def copy(x: jax.Array, plan: CopyPlan) -> jax.Array:
    walk, shape = plan.walk, plan.output_shape(x.shape)
    x = _flat(x, len(plan.source_shape))

    def place(x: jax.Array) -> jax.Array:
        return _add_into_zeros(_read(x, walk), walk, plan.target_size)

    def unweave(x: jax.Array) -> jax.Array:
        return _scatter(jnp.zeros((*x.shape[:-1], plan.target_size), x.dtype), _read(x, walk), walk)

    interleaves = any(len(g) > 1 for g in nested_groups(walk.lengths, walk.target_strides))
    with _wide_indices(plan):
        if may_overlap(plan.target):
            y = widened(place, x, x.dtype)
        else:
            y = moving_bits(unweave if interleaves else place, x)
    return y.reshape(shape)


def update(src: jax.Array, dst: jax.Array, plan: CopyPlan) -> jax.Array:
    walk = plan.walk

    def write(src: jax.Array, flat: jax.Array) -> jax.Array:
        values = jnp.broadcast_to(_read(src, walk), (*flat.shape[:-1], *walk.lengths))
        return _scatter(flat, values, walk)

    with _wide_indices(plan):
        flat = _flat(src, len(plan.source_shape)), _flat(dst, len(plan.target_shape))
        return moving_bits(write, *flat).reshape(dst.shape)
