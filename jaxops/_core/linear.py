"""JAX primitives that are linear in their one array."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Protocol, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxops._core.backends import Backend, backend_for


class LinearPlan(Protocol):
    """A frozen, hashable description of a linear map."""

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]: ...

    def output_dtype(self, dtype: np.dtype) -> np.dtype: ...

    def transpose(self) -> Self: ...

    def with_batch_axis(self, axis: int) -> Self:
        """The same map on an array that has one more axis, at `axis`, which passes through."""


Plan = TypeVar("Plan", bound=LinearPlan)


def linear_primitive(
    name: str, implementations: Mapping[Backend, Callable[[jax.Array, Plan], jax.Array]]
) -> Primitive:
    """A primitive bound as `bind(x, plan=..., backend=...)`, with every transformation's rule."""
    primitive = Primitive(name)
    compiled = jax.jit(primitive.bind, static_argnames=("plan", "backend"))

    def evaluate(x: jax.Array, **params: Any) -> Any:
        with jax.disable_jit(False):
            return compiled(x, **params)

    def abstract(x: Any, *, plan: Plan, backend: Backend | None) -> Any:
        return x.update(
            shape=plan.output_shape(x.shape), dtype=plan.output_dtype(x.dtype), weak_type=False
        )

    def transpose(cotangent: jax.Array, _: Any, *, plan: Plan, backend: Backend | None) -> Any:
        return [primitive.bind(cotangent, plan=plan.transpose(), backend=backend)]

    def batch(operands: Any, axes: Any, *, plan: Plan, backend: Backend | None) -> Any:
        (x,), (axis,) = operands, axes
        return primitive.bind(x, plan=plan.with_batch_axis(axis), backend=backend), axis

    def lower(ctx: Any, x: Any, *, plan: Plan, backend: Backend | None, on_cuda: bool) -> Any:
        implementation = implementations[backend_for(backend, on_cuda=on_cuda)]

        def run(x: jax.Array) -> jax.Array:
            if x.size == 0:
                return jnp.zeros(plan.output_shape(x.shape), plan.output_dtype(x.dtype))
            return implementation(x, plan)

        # Under an explicit mesh, only the result's sharding is typed; XLA works out the rest.
        sharding = ctx.avals_out[0].sharding
        body = jax.sharding.auto_axes(run, out_sharding=sharding) if any(sharding.spec) else run
        return mlir.lower_fun(body, multiple_results=False)(ctx, x)

    primitive.def_impl(evaluate)
    primitive.def_abstract_eval(abstract)
    ad.deflinear2(primitive, transpose)
    batching.primitive_batchers[primitive] = batch
    mlir.register_lowering(primitive, functools.partial(lower, on_cuda=False))
    mlir.register_lowering(primitive, functools.partial(lower, on_cuda=True), platform="cuda")
    return primitive
