"""Constants from a compiled program. Made eagerly, each would be a transfer from the host."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike


@partial(jax.jit, static_argnums=0)
def scalar_zero(dtype: np.dtype) -> jax.Array:
    return jnp.zeros((), dtype)


def unused_operand(dtype: DTypeLike) -> jax.Array:
    """An empty NumPy array would become an operand of `shard_map`, and crash JAX 0.11's XLA."""
    return jnp.zeros(0, dtype)


def table_operand(*parts: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Flat, with a last -1: XLA would rebuild a constant or a ramp with a kernel of its own."""
    return np.concatenate([*(part.ravel() for part in parts), [-1]], dtype=dtype)


@partial(jax.jit, static_argnums=(1, 2))
def _pad(x: jax.Array, padding: tuple[tuple[int, int, int], ...], fill: bytes) -> jax.Array:
    return lax.pad(x, np.frombuffer(fill, x.dtype).reshape(()), padding)


def pad_axis(
    x: jax.Array, axis: int, before: int, after: int, fill: np.ndarray | None = None
) -> jax.Array:
    """Pads with `fill`, which has the dtype of `x`, or with zeros. Negative amounts cut."""
    if not (before or after):
        return x
    padding = tuple((before, after, 0) if a == axis % x.ndim else (0, 0, 0) for a in range(x.ndim))
    fill = np.zeros((), x.dtype) if fill is None else fill
    padded: jax.Array = _pad(x, padding, fill.tobytes())
    return padded
