"""The type that values are summed in, and the way back from it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def bit_width(dtype: np.dtype) -> int:
    if jnp.issubdtype(dtype, jnp.integer):
        return int(jnp.iinfo(dtype).bits)
    return int(jnp.finfo(dtype).bits) if jnp.issubdtype(dtype, jnp.floating) else 8 * dtype.itemsize


def sum_dtype(dtype: np.dtype) -> np.dtype:
    """The narrowest of float32, float64 and their complex forms that holds `dtype`."""
    if jnp.issubdtype(dtype, jnp.complexfloating):
        return dtype
    wide = dtype.itemsize >= (4 if jnp.issubdtype(dtype, jnp.integer) else 8)
    return np.dtype(np.float64 if wide else np.float32)


def round_to(sums: jax.Array, dtype: np.dtype) -> jax.Array:
    """`sums` as `dtype`. Integers are rounded to nearest, ties to even, and saturate."""
    if not jnp.issubdtype(dtype, jnp.integer):
        return sums.astype(dtype)
    limits = jnp.iinfo(dtype)
    rounded = jnp.clip(jnp.round(sums), float(limits.min), float(limits.max))
    if dtype.itemsize < 8:
        return rounded.astype(dtype)
    # As a float, the largest 64-bit integer rounds up and out of range.
    return jnp.where(rounded >= float(limits.max), dtype.type(limits.max), rounded.astype(dtype))


def allowing(dtype: np.dtype) -> Any:
    """A context for sums of this dtype. int32 needs float64, which the caller may have off."""
    return jax.enable_x64(jax.config.read("jax_enable_x64") or dtype in (np.float64, np.complex128))


def moving_bits(function: Callable[..., jax.Array], *arrays: jax.Array) -> jax.Array:
    """`function`, which only moves the elements of arrays of one dtype, with every bit kept."""
    dtype, bits = arrays[0].dtype, bit_width(arrays[0].dtype)
    if not jnp.issubdtype(dtype, jnp.floating) or bits not in (8, 16):
        return function(*arrays)
    # On the CPU, XLA would first widen the whole array, which is slow and alters NaNs.
    words = (lax.bitcast_convert_type(array, jnp.dtype(f"uint{bits}")) for array in arrays)
    return lax.bitcast_convert_type(function(*words), dtype)


def wide_dtype(dtype: np.dtype) -> np.dtype:
    """`dtype` in 32 bits or more. Unlike `sum_dtype`, it keeps integers whole."""
    if jnp.issubdtype(dtype, jnp.inexact):
        return sum_dtype(dtype)
    return dtype if dtype.itemsize >= 4 else np.dtype(np.int32)


def widened(function: Callable[[jax.Array], jax.Array], x: jax.Array, dtype: np.dtype) -> jax.Array:
    """`function` in `wide_dtype`, as `dtype`. Floats are rounded once, and integers wrap."""
    return function(x.astype(wide_dtype(dtype))).astype(dtype)
