"""Axes that a table cannot hold alone: its rows run forward, and all are sums of inputs."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._resize.sampling import Sampling


@dataclass(frozen=True)
class Window:
    """The outputs of `sampling`, reversed or not, between runs of the constant `fill`."""

    sampling: Sampling
    reverse: bool
    before: int
    after: int  # Negative to drop outputs.
    fill: float

    def frame(self, sampled: jax.Array, axis: int) -> jax.Array:
        if self.reverse:
            sampled = lax.rev(sampled, [axis])
        if not (self.before or self.after):
            return sampled
        padding = [(0, 0, 0)] * sampled.ndim
        padding[axis] = (self.before, self.after, 0)
        return lax.pad(sampled, _saturated(self.fill, sampled.dtype), padding)


def _saturated(value: float, dtype: np.dtype) -> np.ndarray:
    if not jnp.issubdtype(dtype, jnp.integer):
        with np.errstate(over="ignore"):
            return np.array(value).astype(dtype)
    limits = jnp.iinfo(dtype)
    whole = round(float(np.nan_to_num(value)))
    return np.array(min(max(whole, int(limits.min)), int(limits.max)), dtype)
