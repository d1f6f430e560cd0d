"""The CUDA back end: one custom call. docs/custom_calls.md defines its format."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.constants import table_operand
from jaxops._exact.arithmetic import stored_weights
from jaxops._exact.plan import ExactPlan, last_block
from jaxops._resize.table import Indices

TARGET = "jaxops_resize_exact_v1"
WRITTEN_DTYPES = tuple(map(np.dtype, (np.uint8, np.float16, jnp.bfloat16, np.float32)))
ADVANCE_OUTPUTS = 8


def _advance(starts: Indices) -> int:
    later = np.minimum(np.arange(len(starts)) + ADVANCE_OUTPUTS, len(starts) - 1)
    return int((starts[later] - starts).max())


def resize(x: jax.Array, plan: ExactPlan) -> jax.Array:
    down, across = passes = plan.passes()
    # The pass down numbers only the rows that it reads, so that no others are loaded.
    read = np.unique(down.table.starts[:, None] + np.arange(down.table.width))
    starts = np.searchsorted(read, down.table.starts), across.table.starts
    weights = np.concatenate([stored_weights(plan, each).T.ravel() for each in passes])
    dtype = plan.dtype if plan.dtype in WRITTEN_DTYPES else np.dtype(np.uint8)
    call = jax.ffi.ffi_call(TARGET, jax.ShapeDtypeStruct(plan.output_shape(x.shape), dtype))
    result: jax.Array = call(
        x,
        table_operand(*starts, down.sources[read], dtype=np.int32),
        table_operand(weights, dtype=weights.dtype),
        axis=np.int64(plan.axis),
        rows=np.int64(len(read)),
        widths=np.array([each.table.width for each in passes], np.int64),
        advances=np.array([_advance(each) for each in starts], np.int64),
        arithmetic=np.int64(plan.arithmetic),
        bits=np.array([down.bits, across.bits, int(np.abs(weights).max()).bit_length()], np.int64),
        blocks=np.array([*plan.block, *last_block(plan, down, across)], np.int64),
    )
    return result.astype(plan.dtype)
