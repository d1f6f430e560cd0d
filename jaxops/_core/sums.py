"""Long sums in a fixed order, whose error does not grow with the number of terms."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.constants import pad_axis

# Terms that one expression adds. More are added as a tree.
RADIX = 16
# A running sum of more would drift, so a longer one is cut into pieces.
CHAINED_TERMS = 256


def _in_parts(x: jax.Array, axis: int, radix: int) -> jax.Array:
    """One level of the tree."""
    length = x.shape[axis]
    kept = -(-length // radix)
    terms = -(-length // kept)
    parts = jnp.split(pad_axis(x, axis, 0, terms * kept - length), terms, axis)
    return sum(parts[1:], parts[0])


def tree_sum(x: jax.Array, axis: int, *, fused: bool = False) -> jax.Array:
    """XLA may tune the order of a reduction, but not that of additions.

    With `fused`, `x` is a long expression. XLA computes that quickly only within a narrow level
    that is a kernel of its own.
    """
    axis %= x.ndim
    if jax.export.is_symbolic_dim(x.shape[axis]):
        return x.sum(axis)
    if fused and x.shape[axis] > RADIX // 2:
        x = lax.optimization_barrier(_in_parts(x, axis, RADIX // 2))
    while x.shape[axis] > 1:
        x = _in_parts(x, axis, RADIX)
    return x.squeeze(axis)


def compensated_add(
    total: jax.Array, lost: jax.Array, term: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """One step of Kahan's sum: the new total, and what rounding it has lost."""
    term += lost
    rounded = total + term
    if not jnp.issubdtype(total.dtype, jnp.inexact):
        return rounded, lost
    lost = term - (rounded - total)
    # Past an infinity the difference is NaN, which would replace it.
    return rounded, jnp.where(abs(lost) < np.inf, lost, jnp.zeros_like(lost))
