"""JAX primitives that are linear in their arrays."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Protocol, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxops._core.backends import Backend
from jaxops._core.debugging import naming_invalid_values
from jaxops._core.explicit_mesh import require_settled, resized_type, with_sharding
from jaxops._core.labels import Label
from jaxops._core.lowering import lower
from jaxops._core.shards import Results, ShardingRule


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
    implementations: Mapping[Backend, Callable[..., Results]],
    result_type: Callable[..., Any],
    rule: ShardingRule,
    *,
    multiple_results: bool = False,
) -> Primitive:
    """A primitive bound as `bind(*arrays, plan=, backend=, label=)`, which picks its back end late.

    Implementations are called as `(*arrays, plan)`, with one device's shards and their plan, and
    never with an empty array or result. With `multiple_results` they return a tuple, as
    `result_type` does, and the results are sharded along the seams as the first one is.
    """
    primitive = Primitive(name)
    primitive.multiple_results = multiple_results
    compiled = jax.jit(primitive.bind, static_argnames=("plan", "backend", "label"))

    def evaluate(*arrays: jax.Array, **params: Any) -> Any:
        with jax.disable_jit(False):
            return naming_invalid_values(params["label"], lambda: compiled(*arrays, **params))

    def evaluate_type(*arrays: Any, plan: Any, **_: Any) -> Any:
        for array in arrays:
            require_settled(array)
        return result_type(*arrays, plan=plan)

    lowering = functools.partial(lower, implementations, rule)
    primitive.def_impl(evaluate)
    primitive.def_abstract_eval(evaluate_type)
    mlir.register_lowering(primitive, functools.partial(lowering, on_cuda=False))
    mlir.register_lowering(primitive, functools.partial(lowering, on_cuda=True), platform="cuda")
    return primitive


def batched_in_front(operands: Any, axes: Any) -> list[jax.Array]:
    """For a batching rule: each operand with the mapped axis first, broadcast if it has none."""
    pairs = list(zip(operands, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    return [
        jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in pairs
    ]


def no_tangent(x: jax.Array) -> ad.Zero:
    return ad.Zero(jax.typeof(x).to_tangent_aval())


def transpose_through_plan(primitive: Primitive) -> None:
    """Declares it linear in its one array, with `plan.transpose()` as its transpose."""

    def transpose(cotangent: jax.Array, x: Any, *, plan: Any, label: Label, **params: Any) -> Any:
        pulled = primitive.bind(cotangent, plan=plan.transpose(), label=label.transpose(), **params)
        # The result, and so the cotangent, may be less sharded than the operand.
        return [with_sharding(pulled, x.aval.sharding)]

    ad.deflinear2(primitive, transpose)


def linear_primitive(
    name: str,
    implementations: Mapping[Backend, Callable[[jax.Array, Plan], jax.Array]],
    rule: ShardingRule,
) -> Primitive:
    """The primitive of a plan that keeps the rank, with every transformation's rule."""

    def result_type(x: Any, *, plan: Plan) -> Any:
        return resized_type(x, plan.output_shape(x.shape)).update(dtype=plan.output_dtype(x.dtype))

    def batch(operands: Any, axes: Any, *, plan: Plan, **params: Any) -> Any:
        (x,), (axis,) = operands, axes
        return primitive.bind(x, plan=plan.with_batch_axis(axis), **params), axis

    primitive = backend_primitive(name, implementations, result_type, rule)
    transpose_through_plan(primitive)
    batching.primitive_batchers[primitive] = batch
    return primitive
