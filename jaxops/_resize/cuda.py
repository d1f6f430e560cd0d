"""The CUDA back end: runs a plan as the custom calls with the least estimated time."""

import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxops._core.arguments import least_size
from jaxops._core.backends import EXPORTING
from jaxops._core.dtypes import sum_dtype
from jaxops._resize.cuda_call import Call
from jaxops._resize.cuda_tables import stored_axes
from jaxops._resize.epilogue import composed, summing_dtype
from jaxops._resize.plan import ResizePlan, have_room, table_size_error, tables_built_once

AXES_PER_CALL = 3
LARGEST_BYTE_WEIGHT = 255

# What the extension's estimates leave out: the host's part of a launch, and XLA's conversions.
CALL_MICROSECONDS = 5
BYTES_PER_MICROSECOND = 3e6
# An intermediate takes memory, so it must gain more than an estimate can err.
LEAST_GAIN_OF_A_SPLIT = 1.1
# Longer tables take the host seconds and gigabytes. The first are built only where computing the
# taps would take this many times as long as moving the arrays, and the second never.
LARGE_TABLE_ROWS, HUGE_TABLE_ROWS, SLOW_WITHOUT_TABLE = 2**20, 2**24, 4


class Route(NamedTuple):
    microseconds: float
    calls: tuple[Call, ...] = ()


def _quickest(*routes: Route) -> Route:
    return min(routes, key=lambda route: route.microseconds)


def _alone(call: Call) -> Route:
    return Route(CALL_MICROSECONDS + call.microseconds, (call,))


def _moving(shape: tuple[int, ...], *dtypes: np.dtype) -> float:
    return least_size(shape) * sum(dtype.itemsize for dtype in dtypes) / BYTES_PER_MICROSECOND


def _overflows_float16(call: Call) -> bool:
    """Tensor cores take the weights of a uint8 image as float16, times 256."""
    axes = call.plan.axes
    return (call.dtype, len(axes), call.moves_bits) == (np.uint8, 2, False) and any(
        np.abs(axis.table().weights).max() > LARGEST_BYTE_WEIGHT for axis in axes
    )


def _one_call(call: Call) -> Route:
    """With tables, or with taps that the kernel computes."""
    has_room = have_room(stored_axes(call.plan, nearest=call.moves_bits))
    computed = Route(math.inf)
    # Whoever exports must name each target, so one serves every resize that it can.
    if len(call.plan.axes) == 1 and call.is_plain and not (EXPORTING.get() and has_room):
        computed = _alone(replace(call, computes_taps=True))
        rows = max(call.plan.axes[0].sampling.stored_size[:2])
        least = sum(
            _moving(s, call.dtype) for s in (call.shape, call.plan.output_shape(call.shape))
        )
        is_quick = computed.microseconds < SLOW_WITHOUT_TABLE * (CALL_MICROSECONDS + least)
        if computed.microseconds < math.inf and rows > (
            LARGE_TABLE_ROWS if is_quick else HUGE_TABLE_ROWS
        ):
            return computed
    if not has_room or _overflows_float16(call):
        return computed
    return _quickest(_alone(call), computed)


def _split(whole: Call, between: np.dtype, *, may_fuse: bool) -> Route:
    """Shares the axes among calls. Shrinking first keeps what passes between them small."""
    axes = sorted(whole.plan.axes, key=lambda axis: axis.outputs / axis.inputs)

    @functools.cache
    def from_axis(first: int) -> Route:
        shape = ResizePlan.of(axes[:first]).output_shape(whole.shape)
        start = replace(whole, shape=shape, dtype=between if first else whole.dtype)
        best = Route(math.inf)
        for end in range(min(first + AXES_PER_CALL, len(axes)), first, -1):
            call = replace(start, plan=ResizePlan.of(axes[first:end]))
            if is_split := end < len(axes):
                call = replace(call, result_dtype=between, adds=False)
            # A split writes its intermediate and reads it again.
            added = CALL_MICROSECONDS + _moving(call.plan.output_shape(shape), between, between)
            if (
                not may_fuse and not call.is_plain
            ) or best.microseconds < CALL_MICROSECONDS + added:
                continue
            route = _one_call(call)
            if is_split:
                rest = from_axis(end)
                total = LEAST_GAIN_OF_A_SPLIT * (route.microseconds + rest.microseconds)
                route = Route(total, route.calls + rest.calls)
            best = _quickest(best, route)
        return best

    return from_axis(0)


def _run(route: Route, x: jax.Array, *addends: jax.Array) -> jax.Array:
    for call in route.calls:
        x = call(x, *addends) if call.adds else call(x)
    return x


@tables_built_once()
def resize(x: jax.Array, *rest: Any) -> jax.Array:
    *addends, plan = rest
    whole = Call(plan, x.shape, x.dtype, plan.output_dtype(x.dtype), adds=bool(addends))
    wide = x.dtype if whole.moves_bits else summing_dtype(x, addends, whole.result_dtype)

    def finished_by_xla(route: Route) -> jax.Array:
        return composed(lambda wide: _run(route, x.astype(wide)), x, addends, whole.result_dtype)

    if not plan.axes:
        return x if whole.is_plain else finished_by_xla(Route(0))
    direct = Route(math.inf)
    if wide in (x.dtype, sum_dtype(x.dtype)) and all(
        a.dtype == whole.result_dtype for a in addends
    ):
        # An export that neither converts nor adds does without the fused target.
        direct = _split(whole, wide, may_fuse=not (EXPORTING.get() and whole.is_plain))

    # Otherwise XLA converts the input, and finishes the result.
    outside = CALL_MICROSECONDS + _moving(x.shape, x.dtype, wide)
    outside += _moving(plan.output_shape(x.shape), wide, whole.result_dtype)
    if not whole.moves_bits and direct.microseconds > outside + CALL_MICROSECONDS:
        converted = _split(Call(plan, x.shape, wide, wide), wide, may_fuse=False)
        if outside + converted.microseconds < direct.microseconds:
            return finished_by_xla(converted)
    if math.isinf(direct.microseconds):
        raise table_size_error(stored_axes(plan, nearest=whole.moves_bits))
    return _run(direct, x, *addends)
