"""The XLA back end: one banded pass an axis."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.dtypes import in_sum_dtype
from jaxops._resize.plan import AxisPlan, ResizePlan


def _pass(x, a):
    t = a.table()
    shape = [1] * x.ndim
    shape[a.axis] = -1
    total = 0
    for k in range(t.width):
        w = t.weights[:, k].astype(x.dtype).reshape(shape)
        total = total + jnp.where(w != 0, w * jnp.take(x, t.starts + k, axis=a.axis, mode="clip"), 0)
    return total


def resize(x: jax.Array, plan: ResizePlan) -> jax.Array:
    if plan.moves_bits:
        for a in plan.shrinking_first():
            x = jnp.take(x, a.table().starts, axis=a.axis, mode="clip")
        return x

    def passes(x):
        for a in plan.shrinking_first():
            x = _pass(x, a)
        return x

    return in_sum_dtype(passes, x)
