"""The XLA back end."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.dtypes import sum_dtype
from jaxops._scan.plan import ScanPlan


def widened(scan: Callable[[jax.Array], jax.Array], x: jax.Array, dtype: np.dtype) -> jax.Array:
    """`scan` in a type of at least 32 bits. Floats are rounded once, and integers wrap."""
    if jnp.issubdtype(dtype, jnp.inexact):
        wide = sum_dtype(dtype)
    else:
        wide = dtype if dtype.itemsize >= 4 else np.dtype(np.int32)
    return scan(x.astype(wide)).astype(dtype)


def cumsum(x: jax.Array, plan: ScanPlan) -> jax.Array:
    if plan.exclusive:
        # A shift, not `inclusive - x`, which turns infinities into NaN and loses small terms.
        shift = (-1, 1, 0) if plan.reverse else (1, -1, 0)
        padding = [shift if axis == plan.axis else (0, 0, 0) for axis in range(x.ndim)]
        x = lax.pad(x, jnp.zeros((), x.dtype), padding)
    return widened(lambda x: lax.cumsum(x, plan.axis, plan.reverse), x, plan.dtype)
