"""The Pallas back end: shares a plan's axes among passes, and picks each pass's tiles."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.dtypes import sum_dtype
from jaxops._core.pallas import Kernels, array_obstacle, moving
from jaxops._core.tiles import (
    VECTOR_BYTES,
    WARP,
    Tile,
    power_above,
    power_dividing,
    snug_extent,
)
from jaxops._resize.pallas_bands import Bands
from jaxops._resize.pallas_kernel import UNROLLED_TAPS, Dimension, Pass, run_pass
from jaxops._resize.plan import AxisPlan, ResizePlan

FUSED_TAPS = 64
GROUP = 4
SECOND_GROUP = 1
MOST_LOADS = 128
WARPS = 4
HELD = 16
MOST_LANES = 8
GROWING_LANES = 4
SHRINKING_LANES = 1
MOST_COLUMNS = 128
LONG_RUN = 256


def _passes(plan: ResizePlan) -> list[Sequence[AxisPlan]]:
    if plan.moves_bits:
        return [plan.axes]
    # Gathers along inner axes are the slowest, so they get the smallest arrays.
    shrinking = [a for a in plan.axes if a.outputs <= a.inputs]
    growing = [a for a in plan.axes if a.outputs > a.inputs]
    passes: list[list[AxisPlan]] = []
    taps = FUSED_TAPS + 1
    for axis in shrinking + growing[::-1]:
        width = axis.table().width
        if taps * width > FUSED_TAPS:
            passes.append([])
            taps = 1
        passes[-1].append(axis)
        taps *= width
    return [ResizePlan.of(axes).axes for axes in passes]


def _bands(shape: tuple[int, ...], axes: Sequence[AxisPlan], bits: bool) -> list[Bands]:
    """Groups the rows of the axes that have long runs behind them."""
    tables = [axis.table() for axis in axes]
    bands = [Bands.of(table, 1) for table in tables]
    result = ResizePlan.of(axes).output_shape(shape)
    wide = [i for i, a in enumerate(axes) if math.prod(result[a.axis + 1 :]) >= WARP]
    for i, group in zip([] if bits else wide, (GROUP, SECOND_GROUP), strict=False):
        others = math.prod(b.window for b in bands) // bands[i].window
        while group > 1 and not tables[i].fold:
            grouped = Bands.of(tables[i], group)
            if grouped.window <= min(UNROLLED_TAPS, MOST_LOADS // others):
                bands[i] = grouped
                break
            group //= 2
    return bands


def _layout(x: jax.Array, axes: Sequence[AxisPlan], bits: bool) -> Pass:
    dimensions, done = [], 0
    for axis, bands in zip(axes, _bands(x.shape, axes, bits), strict=True):
        between = math.prod(x.shape[done : axis.axis])
        if between > 1 or not done:
            dimensions.append(Dimension(between, between))
        dimensions.append(Dimension(axis.inputs, axis.outputs, bands))
        done = axis.axis + 1
    inner, last = math.prod(x.shape[done:]), dimensions[-1]
    most_lanes = min(MOST_LANES, VECTOR_BYTES // x.dtype.itemsize)
    lanes = vector = min(power_dividing(inner), most_lanes)
    columns = [Dimension(inner // vector, inner // vector)] if inner > vector else []
    if inner < LONG_RUN:
        columns.insert(0, dimensions.pop())
    width = math.prod(d.groups for d in columns)
    if vector == 1 and last.group == 1:
        wanted = GROWING_LANES if last.outputs > last.inputs else SHRINKING_LANES
        lanes = min(power_dividing(width), most_lanes, wanted)
        width //= lanes

    across = snug_extent(width, min(MOST_COLUMNS, WARPS * WARP))
    held = lanes * math.prod(d.group for d in dimensions + columns)
    loads = math.prod(d.bands.window for d in dimensions + columns if d.bands)
    repeats = max(1, min(HELD // held, 2 * HELD // power_above(loads * lanes // vector)))
    height = math.prod(d.groups for d in dimensions)
    down = min(WARPS * WARP // across * repeats, power_above(height))
    return Pass(tuple(dimensions), tuple(columns), vector, Tile(down, across, lanes, WARPS))


def _run(x: jax.Array, plan: ResizePlan) -> jax.Array:
    dtype, passes = x.dtype, _passes(plan)
    for axes in passes:
        shape = ResizePlan.of(axes).output_shape(x.shape)
        stored = dtype if axes is passes[-1] else sum_dtype(dtype)
        name = "resize_" + ("nearest" if plan.moves_bits else "blend")
        layout = _layout(x, axes, plan.moves_bits)
        x = run_pass(x, layout, shape, stored, name, bits=plan.moves_bits)
    return x


def _resize(x: jax.Array, plan: ResizePlan) -> jax.Array:
    if not plan.axes:
        return x
    return moving(partial(_run, plan=plan), x) if plan.moves_bits else _run(x, plan)


def _obstacle(x: Any, plan: ResizePlan) -> str | None:
    # Shrinking comes first, so nothing between the passes is larger than these.
    shapes = x.shape, plan.output_shape(x.shape)
    if plan.moves_bits:
        return array_obstacle(shapes, x.dtype, sums=False)
    if jnp.issubdtype(x.dtype, jnp.integer) and sum_dtype(x.dtype) != np.float32:
        return f"its kernel rounds integers from float32, which cannot hold dtype {x.dtype}"
    return array_obstacle(shapes, x.dtype, sums=True)


def _beats_xla(x: Any, plan: ResizePlan) -> bool:
    return True


resize: Callable[[jax.Array, ResizePlan], jax.Array] = Kernels(_resize, _obstacle, _beats_xla)
