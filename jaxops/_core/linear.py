"""JAX primitives that are linear in their arrays."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Protocol, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxops._core.backends import Backend, implementation_for


class LinearPlan(Protocol):
    """A frozen, hashable description of a linear map."""

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]: ...

    def output_dtype(self, dtype: np.dtype) -> np.dtype: ...

    def transpose(self) -> Self: ...

    def with_batch_axis(self, axis: int) -> Self:
        """The same map on an array that has one more axis, at `axis`, which passes through."""


Plan = TypeVar("Plan", bound=LinearPlan)


def backend_primitive(
    name: str,
    implementations: Mapping[Backend, Callable[..., jax.Array]],
    result_type: Callable[..., Any],
) -> Primitive:
    """A primitive bound as `bind(*arrays, plan=..., backend=...)`, which picks its back end late.

    Implementations are called as `(*arrays, plan)`, and never with an empty array or result.
    """
    primitive = Primitive(name)
    compiled = jax.jit(primitive.bind, static_argnames=("plan", "backend"))

    def evaluate(*arrays: jax.Array, **params: Any) -> Any:
        with jax.disable_jit(False):
            return compiled(*arrays, **params)

    def lower(ctx: Any, *arrays: Any, plan: Any, backend: Backend | None, on_cuda: bool) -> Any:
        implementation = implementation_for(
            implementations, backend, ctx.avals_in, plan, on_cuda=on_cuda
        )
        (result,) = ctx.avals_out

        def run(*arrays: jax.Array) -> jax.Array:
            if any(array.size == 0 for array in (*arrays, result)):
                return jnp.zeros(result.shape, result.dtype)
            return implementation(*arrays, plan)

        # Under an explicit mesh, only the result's sharding is typed; XLA works out the rest.
        typed = any(any(array.sharding.spec) for array in (*ctx.avals_in, result))
        body = jax.sharding.auto_axes(run, out_sharding=result.sharding) if typed else run
        return mlir.lower_fun(body, multiple_results=False)(ctx, *arrays)

    primitive.def_impl(evaluate)
    primitive.def_abstract_eval(lambda *arrays, plan, backend: result_type(*arrays, plan=plan))
    mlir.register_lowering(primitive, functools.partial(lower, on_cuda=False))
    mlir.register_lowering(primitive, functools.partial(lower, on_cuda=True), platform="cuda")
    return primitive


def transpose_through_plan(primitive: Primitive) -> None:
    """Declares it linear in its one array, with `plan.transpose()` as its transpose."""

    def transpose(cotangent: jax.Array, _: Any, *, plan: Any, backend: Backend | None) -> Any:
        return [primitive.bind(cotangent, plan=plan.transpose(), backend=backend)]

    ad.deflinear2(primitive, transpose)


def linear_primitive(
    name: str, implementations: Mapping[Backend, Callable[[jax.Array, Plan], jax.Array]]
) -> Primitive:
    """The primitive of a plan that keeps the rank, with every transformation's rule."""

    def result_type(x: Any, *, plan: Plan) -> Any:
        return x.update(
            shape=plan.output_shape(x.shape), dtype=plan.output_dtype(x.dtype), weak_type=False
        )

    def batch(operands: Any, axes: Any, *, plan: Plan, backend: Backend | None) -> Any:
        (x,), (axis,) = operands, axes
        return primitive.bind(x, plan=plan.with_batch_axis(axis), backend=backend), axis

    primitive = backend_primitive(name, implementations, result_type)
    transpose_through_plan(primitive)
    batching.primitive_batchers[primitive] = batch
    return primitive
