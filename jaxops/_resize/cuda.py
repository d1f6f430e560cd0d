"""The CUDA back end: packs a plan's tables for the `jaxops_resize_v1` custom call."""

from typing import Any

import jax
import numpy as np

from jaxops._core.backends import EXPORTING
from jaxops._core.dtypes import bit_width, rounded_once, sum_dtype
from jaxops._resize import cuda_line
from jaxops._resize.cuda_stages import stages_of
from jaxops._resize.plan import AxisPlan, ResizePlan, have_room, require_room_for, tables_built_once
from jaxops._resize.table import Fold, Table, chunks

TARGET = "jaxops_resize_v1"
STAGE_TARGET = "jaxops_resize_stage_v1"
TAP_GROUP = 4
LARGEST_BYTE_WEIGHT = 255
_NARROW = {"uint8", "float16", "bfloat16"}
_WIDE = {"float32", "float64", "complex64", "complex128"}


def _description(table: Table) -> list[int]:
    rows = len(table.starts)
    fold = table.fold or Fold(head=0, period=rows, step=table.columns, count=0)
    lead, lowest = 0, table.starts[0] * fold.period
    for chunk in chunks(rows, 1):
        drift = table.starts[chunk] * fold.period - np.arange(chunk.start, chunk.stop) * fold.step
        floors = np.minimum(np.minimum.accumulate(drift), lowest)
        lead, lowest = max(lead, int((drift - floors).max())), floors[-1]
    return [table.width, fold.head, fold.period, fold.step, fold.count, lead]


def _grouped_weights(tables: list[Table], dtype: np.dtype) -> np.ndarray:
    """[group of taps][row][tap in the group]: neighbouring threads read neighbouring vectors."""
    ends = np.cumsum([len(t.starts) * (t.width + -t.width % TAP_GROUP) for t in tables])
    weights = np.zeros(ends[-1] + 1, dtype)
    weights[-1] = -1
    for table, part in zip(tables, np.split(weights, ends), strict=False):
        groups = part.reshape(-1, len(table.starts), TAP_GROUP)
        for tap in range(TAP_GROUP):
            taps = table.weights[:, tap::TAP_GROUP].T
            groups[: len(taps), :, tap] = taps
    return weights


def _stored_axes(plan: ResizePlan) -> list[AxisPlan]:
    return [way for a in plan.axes for way in ([a] if plan.moves_bits else [a, a.transpose()])]


def _keeps_to_tables(plan: ResizePlan) -> bool:
    """Whoever exports must name each target, so one serves every resize that it can."""
    return EXPORTING.get() and have_room(_stored_axes(plan))


def pack(plan: ResizePlan, dtype: np.dtype) -> tuple[tuple[np.ndarray, ...], dict[str, Any]]:
    """The call's operands after the array, and its attributes."""
    require_room_for(_stored_axes(plan))
    tables = [axis.table() for axis in _stored_axes(plan)]
    # XLA would rebuild a constant or a ramp with a kernel of its own; a last -1 makes it neither.
    starts = np.concatenate([*(table.starts for table in tables), [-1]], dtype=np.int32)
    weights = np.zeros(0, np.float32)
    if not plan.moves_bits:
        weights = _grouped_weights(tables, np.finfo(sum_dtype(dtype)).dtype)
    attributes = {
        "axes": np.array([a.axis for a in plan.axes], np.int64),
        "tables": np.array([_description(table) for table in tables], np.int64).ravel(),
        "nearest": plan.moves_bits,
    }
    return (starts, weights), attributes


def _call_with_tables(x: jax.Array, plan: ResizePlan, dtype: np.dtype) -> jax.Array:
    operands, attributes = pack(plan, x.dtype)
    result = jax.ShapeDtypeStruct(plan.output_shape(x.shape), dtype)
    target = TARGET if dtype == x.dtype else STAGE_TARGET
    return jax.ffi.ffi_call(target, result)(x, *operands, **attributes)


def _call_in_turn(x: jax.Array, stages: list[ResizePlan]) -> jax.Array:
    for plan in stages:
        if not _keeps_to_tables(plan) and (
            attributes := cuda_line.attributes_if_preferred(x, plan)
        ):
            result = jax.ShapeDtypeStruct(plan.output_shape(x.shape), x.dtype)
            x = jax.ffi.ffi_call(cuda_line.TARGET, result)(x, **attributes)
        else:
            x = _call_with_tables(x, plan, x.dtype)
    return x


def _overflows_float16(x: jax.Array, plan: ResizePlan) -> bool:
    """Tensor cores take the weights of a uint8 image as float16, times 256."""
    return (
        x.dtype == np.uint8
        and len(plan.axes) == 2
        and any(np.abs(axis.table().weights).max() > LARGEST_BYTE_WEIGHT for axis in plan.axes)
    )


@tables_built_once()
def resize(x: jax.Array, plan: ResizePlan) -> jax.Array:
    name = x.dtype.name
    # Whoever exports must name each target, so an export converts its narrow types itself.
    converts_in_calls = name in _NARROW and not EXPORTING.get()
    stages = stages_of(x, plan, may_stage=converts_in_calls or name in _WIDE)
    if plan.moves_bits:
        # XLA packs narrower types several to a byte.
        if bit_width(x.dtype) >= 8:
            return _call_in_turn(x, stages)
    elif name in _WIDE:
        return _call_in_turn(x, stages)
    elif name in _NARROW and len(stages) == 1:
        if not _overflows_float16(x, plan):
            return _call_in_turn(x, stages)
    elif converts_in_calls and all(have_room(_stored_axes(stage)) for stage in stages):
        first, *middle, last = stages
        sums = _call_in_turn(_call_with_tables(x, first, sum_dtype(x.dtype)), middle)
        return _call_with_tables(sums, last, x.dtype)
    return rounded_once(lambda x: _call_in_turn(x.astype(sum_dtype(x.dtype)), stages), x)
