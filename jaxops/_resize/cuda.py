"""The CUDA back end: packs a plan's tables for the `jaxops_resize_v1` custom call."""

import math
from typing import Any

import jax
import numpy as np

from jaxops._core.dtypes import bit_width, rounded_once, sum_dtype
from jaxops._resize.plan import ResizePlan
from jaxops._resize.table import Fold, Table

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
    drift = table.starts * fold.period - np.arange(rows) * fold.step
    lead = int((drift - np.minimum.accumulate(drift)).max())
    return [table.width, fold.head, fold.period, fold.step, fold.count, lead]


def _grouped_weights(table: Table) -> np.ndarray:
    """[group of taps][row][tap in the group]: neighbouring threads read neighbouring vectors."""
    padded = np.pad(table.weights, ((0, 0), (0, -table.width % TAP_GROUP)))
    return padded.reshape(len(padded), -1, TAP_GROUP).swapaxes(0, 1).ravel()


def pack(plan: ResizePlan, dtype: np.dtype) -> tuple[tuple[np.ndarray, ...], dict[str, Any]]:
    """The call's operands after the array, and its attributes."""
    tables = []
    for axis in plan.axes:
        tables.append(axis.sampling.table())
        if not plan.moves_bits:
            tables.insert(len(tables) - axis.transposed, tables[-1].transpose())
    # XLA would rebuild a constant or a ramp with a kernel of its own; a last -1 makes it neither.
    starts = np.concatenate([*(table.starts for table in tables), [-1]], dtype=np.int32)
    weights = np.zeros(0, np.float32)
    if not plan.moves_bits:
        weight_dtype = np.finfo(sum_dtype(dtype)).dtype
        weights = np.concatenate([*map(_grouped_weights, tables), [-1]], dtype=weight_dtype)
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
        operands, attributes = pack(part, x.dtype)
        result = jax.ShapeDtypeStruct(part.output_shape(x.shape), x.dtype)
        x = jax.ffi.ffi_call(TARGET, result)(x, *operands, **attributes)
    return x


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
