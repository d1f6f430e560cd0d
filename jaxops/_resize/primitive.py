"""The resize primitives. The transpose of a resize is a resize, with the transposed tables."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad, batching

from jaxops._core.backends import Backend
from jaxops._core.explicit_mesh import joined, with_sharding
from jaxops._core.labels import Label
from jaxops._core.linear import backend_primitive, batched_in_front, linear_primitive, no_tangent
from jaxops._core.varying import varying_like
from jaxops._resize import cuda, pallas, sharding, xla
from jaxops._resize.plan import ResizePlan

# Each takes the array, the addend if there is one, and the plan.
_BACKENDS: dict[Backend, Any] = {"cuda": cuda.resize, "pallas": pallas.resize, "xla": xla.resize}

resize_p = linear_primitive("jaxops_resize", _BACKENDS, sharding.RULE)
resize_add_p = backend_primitive(
    "jaxops_resize_add",
    _BACKENDS,
    lambda x, addend, *, plan: addend.update(dtype=plan.output_dtype(x.dtype), weak_type=False),
    sharding.RULE,
)


def resize_add(x: jax.Array, addend: jax.Array, *, plan: ResizePlan, **params: Any) -> jax.Array:
    addend = joined(addend, x, lambda: sharding.RULE.seams(plan, x.shape, addend.shape))
    x, addend = varying_like(x, addend), varying_like(addend, x)
    result: jax.Array = resize_add_p.bind(x, addend, plan=plan, **params)
    return result


def _jvp(primals: Any, tangents: Any, **params: Any) -> Any:
    result, (x, addend) = resize_add_p.bind(*primals, **params), tangents
    if not jnp.issubdtype(result.dtype, jnp.inexact):
        return result, no_tangent(result)
    if isinstance(x, ad.Zero):
        return result, addend.astype(result.dtype)
    if isinstance(addend, ad.Zero):
        return result, with_sharding(resize_p.bind(x, **params), jax.typeof(result).sharding)
    return result, resize_add_p.bind(x, addend, **params)


def _transpose(
    cotangent: Any, x: Any, addend: Any, *, plan: ResizePlan, label: Label, **params: Any
) -> Any:
    to_x = to_addend = None
    if ad.is_undefined_primal(x) and not isinstance(cotangent, ad.Zero):
        pulled = resize_p.bind(cotangent, plan=plan.transpose(), label=label.transpose(), **params)
        to_x = with_sharding(pulled, x.aval.sharding)
    if ad.is_undefined_primal(addend) and not isinstance(cotangent, ad.Zero):
        is_real = not jnp.issubdtype(addend.aval.dtype, jnp.complexfloating)
        to_addend = (cotangent.real if is_real else cotangent).astype(addend.aval.dtype)
    return [to_x, to_addend]


def _batch(operands: Any, axes: Any, *, plan: ResizePlan, **params: Any) -> Any:
    x, addend = batched_in_front(operands, axes)
    return resize_add(x, addend, plan=plan.with_batch_axis(0), **params), 0


ad.primitive_jvps[resize_add_p] = _jvp
ad.primitive_transposes[resize_add_p] = _transpose
batching.primitive_batchers[resize_add_p] = _batch
