"""The CUDA back end: runs a plan as one custom call or several."""

import jax
import numpy as np

from jaxops._core.backends import EXPORTING
from jaxops._core.dtypes import bit_width, rounded_once, sum_dtype
from jaxops._resize import cuda_line
from jaxops._resize.cuda_stages import stages_of
from jaxops._resize.cuda_tables import pack, stored_axes
from jaxops._resize.plan import ResizePlan, have_room, tables_built_once

TARGET = "jaxops_resize_v1"
STAGE_TARGET = "jaxops_resize_stage_v1"
LARGEST_BYTE_WEIGHT = 255
_NARROW = {"uint8", "float16", "bfloat16"}
_WIDE = {"float32", "float64", "complex64", "complex128"}


def _keeps_to_tables(plan: ResizePlan) -> bool:
    """Whoever exports must name each target, so one serves every resize that it can."""
    return EXPORTING.get() and have_room(stored_axes(plan))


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
    elif converts_in_calls and all(have_room(stored_axes(stage)) for stage in stages):
        first, *middle, last = stages
        sums = _call_in_turn(_call_with_tables(x, first, sum_dtype(x.dtype)), middle)
        return _call_with_tables(sums, last, x.dtype)
    return rounded_once(lambda x: _call_in_turn(x.astype(sum_dtype(x.dtype)), stages), x)
