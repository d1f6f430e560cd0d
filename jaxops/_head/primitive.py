"""The primitives of a head.

The loss's derivative is `tangent_p`, which is linear in its last array, and `gradient_p` is the
transpose of that. Both take `(logits, labels, log_sum_exp, array)`. The log-sum-exp only spares
them work, so nothing is differentiated through it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from jaxops._core.dtypes import sum_dtype
from jaxops._core.explicit_mesh import joined, type_along_seams, whole_along, with_sharding
from jaxops._core.labels import Label
from jaxops._core.linear import backend_primitive, batched_in_front, no_tangent
from jaxops._core.shards import Results, Shape
from jaxops._core.varying import varying_like
from jaxops._head import cuda, pallas, sharding, sliced
from jaxops._head.plan import HeadPlan
from jaxops._head.softmax import errors_of
from jaxops._resize import xla as resize_xla
from jaxops._resize.primitive import resize_p


def _result_type(logits: Any, plan: HeadPlan, shape: Shape, dtype: Any) -> Any:
    seams = partial(sharding.seams, plan, logits.shape)
    return type_along_seams(logits, shape, seams).update(dtype=np.dtype(dtype))


def _pixels_type(logits: Any, *_: Any, plan: HeadPlan) -> Any:
    return _result_type(logits, plan, plan.output_shape(logits.shape), sum_dtype(logits.dtype))


def _loss_types(logits: Any, _: Any, *, plan: HeadPlan) -> tuple[Any, ...]:
    return (_pixels_type(logits, plan=plan),) * (1 + plan.keeps_log_sum_exp)


def _gradient_type(logits: Any, *_: Any, plan: HeadPlan) -> Any:
    return _result_type(logits, plan, logits.shape, logits.dtype)


def _argmax_type(logits: Any, *, plan: HeadPlan) -> Any:
    return _result_type(logits, plan, plan.output_shape(logits.shape), np.int32)


def bind(primitive: Primitive, logits: jax.Array, *others: jax.Array, **params: Any) -> Results:
    """With the logits, which decide the result's type, spread over a mesh as any operand is."""
    seams = partial(sharding.seams, params["plan"], logits.shape)
    for other in others:
        logits = varying_like(joined(logits, other, seams), other)
    return primitive.bind(logits, *(varying_like(other, logits) for other in others), **params)


def _batch(primitive: Primitive, operands: Any, axes: Any, **params: Any) -> Any:
    results = bind(primitive, *batched_in_front(operands, axes), **params)
    return results, [0] * len(results) if primitive.multiple_results else 0


def _primitive(name: str, result_type: Callable[..., Any], *, many: bool = False) -> Primitive:
    """Each back end has a function of this name."""
    implementations: Any = {
        "cuda": getattr(cuda, name),
        "pallas": getattr(pallas, name),
        "xla": partial(getattr(sliced, name), resize=resize_xla.resize),
    }
    primitive = backend_primitive(
        f"jaxops_head_{name}", implementations, result_type, sharding.RULE, multiple_results=many
    )
    batching.primitive_batchers[primitive] = partial(_batch, primitive)
    return primitive


loss_p = _primitive("loss", _loss_types, many=True)
tangent_p = _primitive("tangent", _pixels_type)
gradient_p = _primitive("gradient", _gradient_type)
argmax_p = _primitive("argmax", _argmax_type)


def _loss_jvp(primals: Any, tangents: Any, *, plan: HeadPlan, **params: Any) -> Any:
    results = loss_p.bind(*primals, plan=replace(plan, keeps_log_sum_exp=True), **params)
    plain, kept = replace(plan, keeps_log_sum_exp=False), 1 + plan.keeps_log_sum_exp
    direction = ad.instantiate_zeros(tangents[0])
    tangent = tangent_p.bind(*primals, results[1], direction, plan=plain, **params)
    return results[:kept], [tangent, no_tangent(results[1])][:kept]


def _argmax_jvp(primals: Any, _: Any, **params: Any) -> Any:
    classes = argmax_p.bind(*primals, **params)
    return classes, no_tangent(classes)


def _unfused(
    primitive: Primitive, logits: jax.Array, labels: jax.Array, x: jax.Array, **params: Any
) -> jax.Array:
    """`tangent_p` or `gradient_p` on whole large logits, which JAX can differentiate again."""
    plan, dtype = params.pop("plan"), sum_dtype(logits.dtype)
    batch, axis = len(plan.batch_shape(logits.shape)), plan.class_axis_of(logits.shape)
    resize = plan.resize(plan.class_axis)
    for _ in range(batch - 1):
        resize = resize.with_batch_axis(0)

    def whole(x: jax.Array) -> jax.Array:
        return whole_along(x, range(batch, x.ndim))

    def large(x: jax.Array) -> jax.Array:
        y: jax.Array = resize_p.bind(whole(x).astype(dtype), plan=resize, **params)
        return y

    count = logits.shape[axis]
    classes = jnp.arange(count, dtype=np.int32).reshape(
        [-1 if a == axis else 1 for a in range(logits.ndim)]
    )
    labels, plan = sharding.as_int32(jnp.expand_dims(whole(labels), axis), count, plan)
    errors = errors_of(jax.nn.softmax(large(logits), axis), classes, labels, count, plan)
    if primitive is tangent_p:
        return (errors * large(x)).sum(axis)
    small: jax.Array = resize_p.bind(
        errors * jnp.expand_dims(whole(x), axis), plan=resize.transpose(), **params
    )
    return small.astype(logits.dtype)


def _define_derivatives(primitive: Primitive, transposed: Primitive) -> None:
    def by_logits(
        direction: jax.Array, logits: jax.Array, *others: jax.Array, **params: Any
    ) -> Any:
        labels, _, x = others
        function = partial(_unfused, primitive, labels=labels, x=x, **params)
        return jax.jvp(function, (logits,), (direction,))[1]

    def by_array(direction: jax.Array, *primals: jax.Array, **params: Any) -> Any:
        return primitive.bind(*primals[:-1], direction, **params)

    def transpose(cotangent: Any, *primals: Any, label: Label, **params: Any) -> Any:
        *known, x = primals
        if isinstance(cotangent, ad.Zero):
            return [None] * len(primals)
        pulled = transposed.bind(*known, cotangent, label=label.transpose(), **params)
        return [*(None for _ in known), with_sharding(pulled, x.aval.sharding)]

    ad.defjvp(primitive, by_logits, None, None, by_array)
    ad.primitive_transposes[primitive] = transpose


ad.primitive_jvps[loss_p] = _loss_jvp
ad.primitive_jvps[argmax_p] = _argmax_jvp
_define_derivatives(tangent_p, gradient_p)
_define_derivatives(gradient_p, tangent_p)
