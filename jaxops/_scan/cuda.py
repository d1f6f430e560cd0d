"""The CUDA back end: the `jaxops_cumsum_v1` custom call."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.dtypes import bit_width, widened
from jaxops._scan.plan import ScanPlan

TARGET = "jaxops_cumsum_v1"


def scratch_bytes(shape: tuple[int, ...], axis: int, dtype: np.dtype) -> int:
    """The room that the format guarantees the kernels for passing sums between blocks."""
    length, inner = shape[axis], math.prod(shape[axis + 1 :])
    shortest_tile = 256 if jax.export.is_symbolic_dim(inner) else max(256, 1024 // inner)
    tile_edges = (length - 1) // shortest_tile
    is_integer = jnp.issubdtype(dtype, jnp.integer)
    node = max(4, dtype.itemsize * (2 if is_integer else 1))
    return 16 + math.prod(shape[:axis]) * inner * (tile_edges * 16 // 15) * node


def _call_kernels(x: jax.Array, plan: ScanPlan, dtype: np.dtype) -> jax.Array:
    results = (
        jax.ShapeDtypeStruct(x.shape, dtype),
        jax.ShapeDtypeStruct((scratch_bytes(x.shape, plan.axis, dtype),), np.uint8),
    )
    call = jax.ffi.ffi_call(TARGET, results)
    return call(x, axis=np.int64(plan.axis), exclusive=plan.exclusive, reverse=plan.reverse)[0]


def cumsum(x: jax.Array, plan: ScanPlan) -> jax.Array:
    fewest_bits = 8 if jnp.issubdtype(plan.dtype, jnp.integer) else 16
    if bit_width(plan.dtype) >= fewest_bits:
        return _call_kernels(x, plan, plan.dtype)
    return widened(lambda x: _call_kernels(x, plan, x.dtype), x, plan.dtype)
