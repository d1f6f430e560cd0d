"""A workload as a compiled JAX program."""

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
        backend=backend,
    )


def with_jax_image(x: jax.Array, w: ResizeWorkload) -> jax.Array:
    """The nearest equivalent: it has no align_corners, and its cubic and nearest differ."""
    y = jax.image.resize(x, w.output_shape, w.method, antialias=w.antialias)
    return y if y.dtype == x.dtype else jnp.clip(jnp.round(y), 0, 255).astype(x.dtype)


def compile_program(resize: Resize, w: ResizeWorkload, direction: str) -> jax.stages.Compiled:
    def forward(x: jax.Array) -> jax.Array:
        return resize(x, w)

    def gradient(cotangent: jax.Array) -> jax.Array:
        return jax.vjp(forward, jnp.zeros(w.shape, w.dtype))[1](cotangent)[0]

    operand = jax.ShapeDtypeStruct(w.operand_shape(direction), jnp.dtype(w.dtype))
    return jax.jit(forward if direction == "forward" else gradient).lower(operand).compile()
