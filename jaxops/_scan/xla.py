"""The XLA back end."""

import jax
from jax import lax

from jaxops._core.constants import pad_axis
from jaxops._core.dtypes import widened
from jaxops._scan.plan import ScanPlan


def cumsum(x: jax.Array, plan: ScanPlan) -> jax.Array:
    # XLA would sum a constant while it compiles, at half a minute for a million elements.
    x = lax.optimization_barrier(x)
    if plan.exclusive:
        # A shift, not `inclusive - x`, which turns infinities into NaN and loses small terms.
        shift = -1 if plan.reverse else 1
        x = pad_axis(x, plan.axis, shift, -shift)
    return widened(lambda x: lax.cumsum(x, plan.axis, plan.reverse), x, plan.dtype)
