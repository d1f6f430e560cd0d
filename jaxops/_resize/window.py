"""Axes that a table cannot hold alone: its rows run forward, and all are sums of inputs."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.constants import pad_axis
from jaxops._resize.sampling import Sampling


@dataclass(frozen=True)
class Window:
    """The outputs of `sampling`, reversed or not, between runs of the constant `fill`."""

    sampling: Sampling
    reverse: bool
    before: int
    after: int  # Negative to drop outputs.
    fill: float
    margins: tuple[int, int] = (0, 0)  # As in `AxisPlan`.

    def frame(self, sampled: jax.Array, axis: int) -> jax.Array:
        if self.reverse:
            sampled = lax.rev(sampled, [axis])
        fill = _saturated(self.fill, sampled.dtype)
        return pad_axis(sampled, axis, self.before, self.after, fill)


def _saturated(value: float, dtype: np.dtype) -> np.ndarray:
    if not jnp.issubdtype(dtype, jnp.integer):
        with np.errstate(over="ignore"):
            return np.array(value).astype(dtype)
    limits = jnp.iinfo(dtype)
    whole = round(float(np.nan_to_num(value)))
    return np.array(min(max(whole, int(limits.min)), int(limits.max)), dtype)
