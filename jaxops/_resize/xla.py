"""The XLA back end: for each axis, a sum of gathers, one for each tap."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.dtypes import moving_bits, rounded_once, sum_dtype
from jaxops._resize.plan import AxisPlan, ResizePlan, tables_built_once
from jaxops._resize.table import Table

# Wider bands run as a loop, which bounds the time to compile.
UNROLLED_TAPS = 32

ArrayLike = jax.Array | np.ndarray


def _take(x: jax.Array, indices: ArrayLike, axis: int) -> jax.Array:
    def gather(x: jax.Array) -> jax.Array:
        selection = x.at[(slice(None),) * axis + (indices,)]
        return selection.get(mode="promise_in_bounds", wrap_negative_indices=False)

    return moving_bits(gather, x)


def _unfolded(table: Table, dtype: np.dtype) -> tuple[ArrayLike, ArrayLike]:
    """Starts, and weights as [tap, row]. Repeats are restored on the device, not as a constant."""
    starts, weights = table.starts.astype(np.int32), table.weights.T.astype(dtype)
    if (fold := table.fold) is None:
        return starts, weights
    rows = jnp.arange(len(starts) + fold.count * fold.period, dtype=np.int32)
    skipped = jnp.clip((rows - fold.head) // fold.period, 0, fold.count)
    entries = rows - skipped * fold.period
    unfolded_starts = _take(jnp.asarray(starts), entries, 0) + skipped * fold.step
    return unfolded_starts, _take(jnp.asarray(weights), entries, 1)


def _zero_unless(kept: ArrayLike, x: jax.Array) -> jax.Array:
    """A select would do, but for the CPU it takes up to three times as long to compile and run."""
    word = np.dtype(f"int{8 * x.dtype.itemsize}")
    return lax.bitcast_convert_type(lax.bitcast_convert_type(x, word) & -kept.astype(word), x.dtype)


def _blend_axis(x: jax.Array, plan: AxisPlan) -> jax.Array:
    table, wide = plan.table(), sum_dtype(x.dtype)
    starts, weights = _unfolded(table, wide)
    along_axis = [-1 if axis == plan.axis else 1 for axis in range(x.ndim)]

    def term(weight: ArrayLike, indices: ArrayLike, has_zeros: bool) -> jax.Array:
        weight = weight.reshape(along_axis)
        product = _take(x, indices, plan.axis).astype(wide) * weight
        # A zero weight is no tap: multiplying by it would spread NaN and infinity.
        return _zero_unless(weight != 0, product) if has_zeros else product

    def add_tap(tap: jax.Array, total: jax.Array) -> jax.Array:
        return total + term(jnp.asarray(weights)[tap], starts + jnp.int32(tap), has_zeros=True)

    has_zeros = [not column.all() for column in table.weights.T]
    total = term(weights[0], starts, has_zeros[0])
    if table.width > UNROLLED_TAPS:
        total = lax.fori_loop(1, table.width, add_tap, total, unroll=UNROLLED_TAPS // 2)
    else:
        for tap in range(1, table.width):
            total += term(weights[tap], starts + tap, has_zeros[tap])
    return total


def _blend_axis_and_store(x: jax.Array, plan: AxisPlan) -> jax.Array:
    """Keeps the pass out of the next one's fusion, which would redo it for every tap."""
    blend = jax.jit(partial(_blend_axis, plan=plan))
    shape = plan.output_shape(x.shape)

    def as_matrix(x: jax.Array) -> jax.Array:
        y: jax.Array = blend(x).reshape(-1, math.prod(shape[plan.axis + 1 :]))
        return y

    def in_branch(x: jax.Array) -> jax.Array:
        # XLA drops barriers before it fuses for the CPU, but nothing fuses out of a branch. As a
        # matrix, the result cannot carry the gather's transposed layout on to the next pass.
        y: jax.Array = lax.cond(
            lax.optimization_barrier(True), as_matrix, lambda x: jnp.zeros_like(as_matrix(x)), x
        )
        return y.reshape(shape)

    y: jax.Array = lax.platform_dependent(
        x, cpu=in_branch, default=lambda x: lax.optimization_barrier(blend(x))
    )
    return y


def _pass_order(plan: ResizePlan) -> list[AxisPlan]:
    """Gathers along inner axes are the slowest, so they get the smallest arrays."""
    shrinking = [a for a in plan.axes if a.outputs <= a.inputs]
    growing = [a for a in plan.axes if a.outputs > a.inputs]
    return shrinking + growing[::-1]


def _blend(x: jax.Array, plan: ResizePlan) -> jax.Array:
    if jnp.iscomplexobj(x):
        return lax.complex(_blend(x.real, plan), _blend(x.imag, plan))
    *earlier, last = _pass_order(plan)
    for axis in earlier:
        x = _blend_axis_and_store(x, axis)
    return _blend_axis(x, last)


@tables_built_once()
def resize(x: jax.Array, plan: ResizePlan) -> jax.Array:
    if not plan.moves_bits:
        return rounded_once(partial(_blend, plan=plan), x)
    for axis in _pass_order(plan):
        x = _take(x, axis.table().starts.astype(np.int32), axis.axis)
    return x
