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
from jaxops._resize.plan import AxisPlan, ResizePlan, have_room, table_size_error, tables_built_once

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


NO_ROUTE = Route(math.inf)


def _quickest(*routes: Route) -> Route:
    return min(routes, key=lambda route: route.microseconds)


def _alone(call: Call) -> Route:
    return _quickest(NO_ROUTE, Route(CALL_MICROSECONDS + call.microseconds, (call,)))


def _moving(shape: tuple[int, ...], *dtypes: np.dtype) -> float:
    return least_size(shape) * sum(dtype.itemsize for dtype in dtypes) / BYTES_PER_MICROSECOND


def _overflows_float16(call: Call) -> bool:
    """Tensor cores take the weights of a uint8 image as float16, times 256."""
    axes = call.plan.axes
    blends_bytes = call.dtype == np.uint8 and len(axes) == 2 and not call.moves_bits
    return blends_bytes and any(np.abs(a.table().weights).max() > LARGEST_BYTE_WEIGHT for a in axes)


def _is_worth_a_table(call: Call, computed: Route) -> bool:
    """For one axis, whose taps the kernel could compute in that time."""
    rows = max(call.plan.axes[0].sampling.stored_size[:2])
    least = _moving(call.shape, call.dtype) + _moving(call.result_shape, call.dtype)
    is_slow = computed.microseconds > SLOW_WITHOUT_TABLE * (CALL_MICROSECONDS + least)
    return computed == NO_ROUTE or rows <= (HUGE_TABLE_ROWS if is_slow else LARGE_TABLE_ROWS)


def _one_call(call: Call) -> Route:
    """With tables, or with taps that the kernel computes."""
    has_room = have_room(stored_axes(call.plan, nearest=call.moves_bits))
    computed = NO_ROUTE
    # Whoever exports must name each target, so one serves every resize that it can.
    if len(call.plan.axes) == 1 and call.is_plain and not (EXPORTING.get() and has_room):
        computed = _alone(replace(call, computes_taps=True))
        has_room &= _is_worth_a_table(call, computed)
    return (
        _quickest(_alone(call), computed) if has_room and not _overflows_float16(call) else computed
    )


def split_order(plan: ResizePlan) -> list[AxisPlan]:
    """Shrinking first keeps what passes between calls small."""
    return sorted(plan.axes, key=lambda axis: axis.outputs / axis.inputs)


def _best_route(whole: Call, between: np.dtype, *, may_fuse: bool) -> Route:
    """Shares the axes among calls."""
    axes = split_order(whole.plan)

    def one_call(call: Call) -> Route:
        return _one_call(call) if may_fuse or call.is_plain else NO_ROUTE

    @functools.cache
    def from_axis(first: int) -> Route:
        shape, left = ResizePlan.of(axes[:first]).output_shape(whole.shape), axes[first:]
        rest = replace(whole, shape=shape, dtype=between if first else whole.dtype)
        best = NO_ROUTE
        if len(left) <= AXES_PER_CALL:
            best = one_call(replace(rest, plan=ResizePlan.of(left)))
        for count in range(1, min(AXES_PER_CALL + 1, len(left))):
            call = Call(ResizePlan.of(left[:count]), shape, rest.dtype, between)
            # No split is quicker than its launches, and the way of its intermediate.
            if (
                2 * CALL_MICROSECONDS + _moving(call.result_shape, between, between)
                < best.microseconds
            ):
                head, tail = one_call(call), from_axis(first + count)
                time = LEAST_GAIN_OF_A_SPLIT * (head.microseconds + tail.microseconds)
                best = _quickest(best, Route(time, head.calls + tail.calls))
        return best

    return from_axis(0)


def _may_fuse(whole: Call) -> bool:
    """Whoever exports must name each target, and `compat` resizes to float32 with the plain one."""
    dtypes = {whole.dtype, whole.result_dtype}
    return not EXPORTING.get() or whole.adds or len(dtypes - {np.dtype(np.float32)}) == 2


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
    direct, reads_x = NO_ROUTE, wide in (x.dtype, sum_dtype(x.dtype))
    if reads_x and all(addend.dtype == whole.result_dtype for addend in addends):
        direct = _best_route(whole, wide, may_fuse=_may_fuse(whole))

    # Otherwise XLA converts the input, and finishes the result.
    outside = _moving(x.shape, x.dtype, wide) + _moving(
        whole.result_shape, wide, whole.result_dtype
    )
    all_wide = Call(whole.plan, x.shape, wide, wide)
    if all_wide != whole and 2 * CALL_MICROSECONDS + outside < direct.microseconds:
        converted = _best_route(all_wide, wide, may_fuse=False)
        if CALL_MICROSECONDS + outside + converted.microseconds < direct.microseconds:
            return finished_by_xla(converted)
    if direct == NO_ROUTE:
        raise table_size_error(stored_axes(plan, nearest=whole.moves_bits))
    return _run(direct, x, *addends)
