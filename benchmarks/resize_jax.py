"""A workload as a JAX function."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

import jaxops
from benchmarks.workloads import ResizeWorkload

Resize = Callable[[jax.Array, ResizeWorkload], jax.Array]


def with_jaxops(backend: str) -> Resize:
    return lambda x, w: jaxops.resize(
        x,
        w.size,
        w.method,
        axes=w.axes,
        align_corners=w.align_corners,
        antialias=w.antialias,
        like=w.like,
        backend=backend,
    )


def with_jax_image(x: jax.Array, w: ResizeWorkload) -> jax.Array:
    """The nearest equivalent: it has no align_corners, and its cubic and nearest differ."""
    y = jax.image.resize(x, w.output_shape, w.method, antialias=w.antialias)
    return y if y.dtype == x.dtype else jnp.clip(jnp.round(y), 0, 255).astype(x.dtype)
