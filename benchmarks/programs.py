"""A workload as a compiled JAX program."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.workloads import Workload

# Takes the array and the workload.
Function = Callable[[jax.Array, Any], jax.Array]


def compile_program(function: Function, w: Workload, direction: str) -> jax.stages.Compiled:
    def forward(x: jax.Array) -> jax.Array:
        return function(x, w)

    def gradient(cotangent: jax.Array) -> jax.Array:
        return jax.vjp(forward, jnp.zeros(w.input_shape, w.dtype))[1](cotangent)[0]

    operand = jax.ShapeDtypeStruct(w.operand_shape(direction), jnp.dtype(w.dtype))
    return jax.jit(forward if direction == "forward" else gradient).lower(operand).compile()
