"""The XLA back end."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.dtypes import widened
from jaxops._scan.plan import ScanPlan


def cumsum(x: jax.Array, plan: ScanPlan) -> jax.Array:
    # XLA would sum a constant while it compiles, at half a minute for a million elements.
    x = lax.optimization_barrier(x)
    if plan.exclusive:
        # A shift, not `inclusive - x`, which turns infinities into NaN and loses small terms.
        shift = (-1, 1, 0) if plan.reverse else (1, -1, 0)
        padding = [shift if axis == plan.axis else (0, 0, 0) for axis in range(x.ndim)]
        x = lax.pad(x, jnp.zeros((), x.dtype), padding)
    return widened(lambda x: lax.cumsum(x, plan.axis, plan.reverse), x, plan.dtype)
