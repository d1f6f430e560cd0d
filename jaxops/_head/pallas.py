"""The Pallas back end. A tile of pixels gathers its taps for a few classes at a time.

The derivatives, and filters with many taps, run as slices of Pallas's `resize`.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.dtypes import sum_dtype
from jaxops._core.pallas import MAX_ELEMENTS, Buffer, Kernels, Launch, dtype_obstacle
from jaxops._core.tiles import digits, power_above
from jaxops._descriptors.tensor import contiguous_strides
from jaxops._head import sliced
from jaxops._head.plan import HeadPlan
from jaxops._head.softmax import Softmax, first_largest
from jaxops._resize import pallas as resize_pallas
from jaxops._resize.plan import tables_built_once

WARPS = 4
PIXELS = 128
CLASSES = 8
MOST_TAPS = 16  # Of a pixel. They are unrolled.

Carry = TypeVar("Carry")


class _Tile:
    """A block's large logits, as [pixel, class]. The last block repeats the last pixel."""

    def __init__(
        self, shape: tuple[int, ...], plan: HeadPlan, block: jax.Array, buffers: Sequence[Buffer]
    ) -> None:
        self.logits, *tables = buffers
        self.dtype, lengths = sum_dtype(self.logits.dtype), plan.output_shape(shape)
        index = block * PIXELS + lax.broadcasted_iota(np.int32, (PIXELS, 1), 0)
        self.exists = index < math.prod(lengths)
        self.pixels = lax.min(index, np.int32(math.prod(lengths) - 1))
        strides = contiguous_strides(shape)
        self.count, self.class_stride = shape[plan.class_axis], strides[plan.class_axis]

        axes = [axis for axis in range(len(shape)) if axis != plan.class_axis]
        places, taps = dict(zip(axes, digits(self.pixels, lengths), strict=True)), []
        for each, starts, weights in zip(
            plan.resize(plan.class_axis).axes, tables[::2], tables[1::2], strict=True
        ):
            row, width = places[each.axis], each.table().width
            places[each.axis] = starts.load(row)
            taps.append(
                [(k * strides[each.axis], weights.load(row * width + k)) for k in range(width)]
            )
        first = sum(place * strides[axis] for axis, place in places.items())
        one = jnp.ones(self.pixels.shape, self.dtype)
        self.taps = [
            (first + sum(step for step, _ in tap), math.prod((w for _, w in tap), start=one))
            for tap in itertools.product(*taps)
        ]

    def fold(self, step: Callable[..., Carry], carry: Carry) -> Carry:
        """`step(carry, logits, classes, is_new)`. Past the last class, that one repeats."""
        width = min(CLASSES, power_above(self.count))

        def visit(turn: jax.Array, carry: Carry) -> Carry:
            index = turn * width + lax.broadcasted_iota(np.int32, (1, width), 1)
            classes = lax.min(index, np.int32(self.count - 1))
            logits = jnp.zeros((PIXELS, width), self.dtype)
            for offsets, weight in self.taps:
                value = self.logits.load(offsets + classes * self.class_stride).astype(self.dtype)
                # A zero weight is no tap: multiplying by it would spread NaN and infinity.
                logits += jnp.where(weight != 0, weight * value, self.dtype.type(0))
            return step(carry, logits, classes, index < self.count)

        turns = np.int32(-(-self.count // width))
        result: Carry = lax.fori_loop(np.int32(0), turns, visit, carry)
        return result


def _tables(logits: Any, plan: HeadPlan) -> list[np.ndarray] | None:
    """The starts and weights of each axis, or None where the kernels decline."""
    tables = [axis.table() for axis in plan.resize(plan.class_axis).axes]
    results = (1 + plan.keeps_log_sum_exp) * math.prod(plan.output_shape(logits.shape))
    taps = math.prod(table.width for table in tables)
    if taps > MOST_TAPS or results > MAX_ELEMENTS or any(table.fold for table in tables):
        return None
    dtype = sum_dtype(logits.dtype)
    return [x for t in tables for x in (t.starts.astype(np.int32), t.weights.astype(dtype))]


def _launch(name: str, kernel: Callable[..., None], shape: tuple[int, ...], dtype: Any) -> Launch:
    """For results that are stacked along the first axis of `shape`."""
    blocks = -(-math.prod(shape[1:]) // PIXELS)
    return Launch(name, kernel, blocks, WARPS, shape, np.dtype(dtype))


@tables_built_once()
def _loss(logits: jax.Array, labels: jax.Array, plan: HeadPlan) -> tuple[jax.Array, ...]:
    if (tables := _tables(logits, plan)) is None:
        return sliced.loss(logits, labels, plan, resize=resize_pallas.resize)
    shape, size = logits.shape, labels.size

    def kernel(block: jax.Array, all_labels: Buffer, *buffers: Buffer) -> None:
        tile = _Tile(shape, plan, block, buffers[:-1])
        own = all_labels.load(tile.pixels)
        add_up = partial(jnp.sum, axis=1, keepdims=True)
        step = partial(Softmax.including, labels=own, count=tile.count, add_up=add_up)
        softmax = tile.fold(step, Softmax.empty(jnp.zeros(own.shape, tile.dtype)))
        for place, result in enumerate(softmax.loss(own, tile.count, plan)):
            buffers[-1].store(place * size + tile.pixels, result, tile.exists)

    stacked = (1 + plan.keeps_log_sum_exp, *labels.shape)
    launch = _launch("cross_entropy", kernel, stacked, sum_dtype(logits.dtype))
    return tuple(launch(labels, logits, *tables))


@tables_built_once()
def _argmax(logits: jax.Array, plan: HeadPlan) -> jax.Array:
    if (tables := _tables(logits, plan)) is None:
        return sliced.argmax(logits, plan, resize=resize_pallas.resize)
    shape = logits.shape

    def kernel(block: jax.Array, *buffers: Buffer) -> None:
        tile = _Tile(shape, plan, block, buffers[:-1])

        def step(best: Any, large: jax.Array, classes: jax.Array, _: jax.Array) -> Any:
            def first(is_wanted: jax.Array) -> jax.Array:
                return jnp.where(is_wanted, classes, np.int32(tile.count)).min(1, keepdims=True)

            # Triton's maximum may skip a NaN.
            peak, nan = large.max(1, keepdims=True), first(large != large)
            peak = jnp.where(nan < tile.count, tile.dtype.type(np.nan), peak)
            return first_largest(best, (peak, lax.min(nan, first(large == peak))))

        lowest = jnp.full(tile.pixels.shape, -np.inf, tile.dtype)
        _, classes = tile.fold(step, (lowest, jnp.zeros_like(tile.pixels)))
        buffers[-1].store(tile.pixels, classes, tile.exists)

    return _launch("argmax", kernel, (1, *plan.output_shape(shape)), np.int32)(logits, *tables)[0]


def _kernels(run: Callable[..., Any]) -> Kernels:
    return Kernels(run, lambda logits, *_: dtype_obstacle(logits.dtype, sums=True), lambda *_: True)


loss = _kernels(_loss)
tangent = _kernels(partial(sliced.tangent, resize=resize_pallas.resize))
gradient = _kernels(partial(sliced.gradient, resize=resize_pallas.resize))
argmax = _kernels(_argmax)
