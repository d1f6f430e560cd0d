"""The XLA back end: slices, reshapes and pads, with a gather only along axes that overlap."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._copy.plan import CopyPlan, Walk, nested_groups
from jaxops._copy.views import may_overlap
from jaxops._core.dtypes import moving_bits, rounded_once, sum_dtype

# Terms that one expression adds. More are added as a tree.
RADIX = 16


def _pad(x: jax.Array, axis: int, low: int, high: int) -> jax.Array:
    """Negative amounts cut."""
    axis %= x.ndim
    if low < 0 or high < 0:
        x = lax.slice_in_dim(x, max(-low, 0), x.shape[axis] - max(-high, 0), axis=axis)
    amounts = (max(low, 0), max(high, 0), 0)
    padding = [amounts if a == axis else (0, 0, 0) for a in range(x.ndim)]
    return lax.pad(x, np.zeros((), x.dtype), padding) if any(amounts) else x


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


def _read(x: jax.Array, walk: Walk) -> jax.Array:
    """From [batch..., flat] to [batch..., *walk.lengths]."""
    lengths, strides, batch = walk.lengths, walk.source_strides, x.shape[:-1]
    backward = [axis for axis, stride in enumerate(strides) if stride < 0]
    x = _pad(x, -1, _reach(lengths, strides, backward) - walk.source_offset, 0)
    order = []
    for group in nested_groups(lengths, strides):
        unit = math.gcd(*(strides[axis] for axis in group))
        places = _reach(lengths, strides, group) // unit + 1
        x = _resized(x, places * unit).reshape(*x.shape[:-1], places, unit)
        if len(group) > 1:
            steps = [abs(strides[axis]) // unit for axis in group]
            chosen = x.at[..., _positions([lengths[axis] for axis in group], steps), :]
            x = chosen.get(mode="promise_in_bounds", wrap_negative_indices=False)
        order += group
    x = _resized(x, 1).reshape(x.shape[:-1])
    x = x.transpose(*range(len(batch)), *(len(batch) + np.argsort(order)).tolist())
    kept = [*range(len(batch)), *(len(batch) + axis for axis in sorted(order))]
    x = lax.broadcast_in_dim(x, (*batch, *lengths), kept)
    return lax.rev(x, [len(batch) + axis for axis in backward])


def _sum_rows(x: jax.Array) -> jax.Array:
    """Over the second last axis. XLA may tune the order of a reduction, but not of additions."""
    while x.shape[-2] > 1:
        kept = -(-x.shape[-2] // RADIX)
        terms = -(-x.shape[-2] // kept)
        parts = jnp.split(_resized(x, terms * kept, -2), terms, -2)
        x = sum(parts[1:], parts[0])
    return x[..., 0, :]


def _add_shifted(x: jax.Array, step: int) -> jax.Array:
    """Sums the rows of [..., rows, length], each placed `step` further than the one before."""
    *outer, rows, length = x.shape
    extent = (rows - 1) * step + length
    if length <= step:
        return _resized(_flat(_resized(x, step), 2), extent)
    if step and (pieces := -(-length // step)) < rows:
        # The first pieces of all rows join up to one long row, and so on: fewer rows to add.
        x = _resized(x, pieces * step).reshape(*outer, rows, pieces, step).swapaxes(-2, -3)
        x, rows, length = _flat(x, 2), pieces, rows * step
    # Rows padded to one pitch and read back at a shorter one come out shifted.
    pitch = (rows - 1) * step + length
    x = _resized(_flat(_resized(x, pitch + step), 2), rows * pitch).reshape(*outer, rows, pitch)
    return _resized(_sum_rows(x), extent)


def _add_into_zeros(values: jax.Array, walk: Walk, size: int) -> jax.Array:
    """From [batch..., *walk.lengths] to [batch..., size]."""
    x = values[..., None]
    for stride in reversed(walk.target_strides):
        x = _add_shifted(x, stride)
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
            y = rounded_once(lambda x: place(x.astype(sum_dtype(x.dtype))), x)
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
