"""The CUDA back end: packs a plan's tables for the `jaxops_resize_v1` custom call."""

import math
from typing import Any

import jax
import numpy as np

from jaxops._core.backends import EXPORTING
from jaxops._core.dtypes import bit_width, rounded_once, sum_dtype
from jaxops._resize import cuda_line
from jaxops._resize.plan import AxisPlan, ResizePlan, have_room, require_room_for, tables_built_once
from jaxops._resize.table import Fold, Table, chunks

TARGET = "jaxops_resize_v1"
AXES_PER_CALL = 3
# The tiled kernels sum at most this many rows into one. Beyond it, two calls are far faster.
MOST_ROWS_SUMMED = 640
TAP_GROUP = 4
_SUMMED_BY_KERNELS = {
    "uint8",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
}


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


def _axes_per_call(plan: ResizePlan) -> int:
    is_volume = len(plan.axes) == AXES_PER_CALL and not plan.moves_bits
    if is_volume and math.prod(axis.table().width for axis in plan.axes[:2]) > MOST_ROWS_SUMMED:
        return AXES_PER_CALL - 1
    return AXES_PER_CALL


def _call_kernels(x: jax.Array, plan: ResizePlan, axes_per_call: int) -> jax.Array:
    # Shrinking first keeps what passes between the calls small.
    axes = sorted(plan.axes, key=lambda a: a.outputs / a.inputs)
    for first in range(0, len(axes), axes_per_call):
        part = ResizePlan.of(axes[first : first + axes_per_call])
        result = jax.ShapeDtypeStruct(part.output_shape(x.shape), x.dtype)
        if not _keeps_to_tables(part) and (
            attributes := cuda_line.attributes_if_preferred(x, part)
        ):
            x = jax.ffi.ffi_call(cuda_line.TARGET, result)(x, **attributes)
        else:
            operands, attributes = pack(part, x.dtype)
            x = jax.ffi.ffi_call(TARGET, result)(x, *operands, **attributes)
    return x


@tables_built_once()
def resize(x: jax.Array, plan: ResizePlan) -> jax.Array:
    per_call = _axes_per_call(plan)
    if plan.moves_bits:
        # XLA packs narrower types several to a byte.
        direct = bit_width(x.dtype) >= 8
    else:
        direct = x.dtype.name in _SUMMED_BY_KERNELS and len(plan.axes) <= per_call
    if direct:
        return _call_kernels(x, plan, per_call)
    return rounded_once(lambda x: _call_kernels(x.astype(sum_dtype(x.dtype)), plan, per_call), x)
