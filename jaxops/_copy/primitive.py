"""The copy primitives.

`copy_p` adds a view of its operand into a view of zeros; its transpose swaps the views. `update_p`
writes a view of its first operand over a view of its second.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad, batching

from jaxops._copy import cuda, pallas, sharding, xla
from jaxops._copy.plan import CopyPlan
from jaxops._core.constants import scalar_zero
from jaxops._core.explicit_mesh import joined, type_along_seams, with_sharding
from jaxops._core.labels import Label
from jaxops._core.linear import backend_primitive, transpose_through_plan
from jaxops._core.varying import varying_like
from jaxops._descriptors.tensor import TensorDescriptor


def _copy_type(x: Any, *, plan: CopyPlan) -> Any:
    return type_along_seams(x, plan.output_shape(x.shape), lambda: sharding.seams(plan, x.shape))


copy_p = backend_primitive(
    "jaxops_copy",
    {"cuda": cuda.copy, "pallas": pallas.copy, "xla": xla.copy},
    _copy_type,
    sharding.RULE,
)
transpose_through_plan(copy_p)


def _batch_copy(operands: Any, axes: Any, **params: Any) -> Any:
    return copy_p.bind(jnp.moveaxis(operands[0], axes[0], 0), **params), 0


batching.primitive_batchers[copy_p] = _batch_copy

# The source's batch axes have the destination's lengths, or are all absent.
update_p = backend_primitive(
    "jaxops_update",
    {"cuda": cuda.update, "pallas": pallas.update, "xla": xla.update},
    lambda src, dst, *, plan: dst.update(weak_type=False),
    sharding.RULE,
)


def update(src: jax.Array, dst: jax.Array, *, plan: CopyPlan, **params: Any) -> jax.Array:
    if plan.target.size == 0 or dst.size == 0:
        return dst
    dst = joined(dst, src, lambda: sharding.seams(plan, src.shape, dst.shape))
    src, dst = varying_like(src, dst), varying_like(dst, src)
    result: jax.Array = update_p.bind(src, dst, plan=plan, **params)
    return result


def _cleared(dst: jax.Array, *, plan: CopyPlan, **params: Any) -> jax.Array:
    view = plan.target
    scalar = TensorDescriptor(view.dtype, view.shape, (0,) * view.rank)
    plan = replace(plan, source_shape=(), source=scalar)
    return update(scalar_zero(dst.dtype), dst, plan=plan, **params)


def _update_jvp(primals: Any, tangents: Any, **params: Any) -> Any:
    result, (src, dst) = update_p.bind(*primals, **params), tangents
    if isinstance(src, ad.Zero):
        return result, _cleared(dst, **params)
    if isinstance(dst, ad.Zero):
        written = jnp.broadcast_to(copy_p.bind(src, **params), result.shape)
        return result, with_sharding(written, jax.typeof(result).sharding)
    return result, update_p.bind(src, dst, **params)


def _update_transpose(
    cotangent: Any, src: Any, dst: Any, *, plan: CopyPlan, label: Label, **params: Any
) -> Any:
    if isinstance(cotangent, ad.Zero):
        return [None, None]
    params["label"] = label.transpose()
    to_src = to_dst = None
    if ad.is_undefined_primal(src):
        to_src = copy_p.bind(cotangent, plan=plan.transpose(), **params)
        if shared := tuple(range(to_src.ndim - src.aval.ndim)):
            to_src = to_src.sum(shared)
        to_src = with_sharding(to_src, src.aval.sharding)
    if ad.is_undefined_primal(dst):
        to_dst = _cleared(cotangent, plan=plan, **params)
    return [to_src, to_dst]


def _batch_update(operands: Any, axes: Any, *, plan: CopyPlan, **params: Any) -> Any:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    src, dst = (
        x if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands, axes, strict=True)
    )
    if axes[1] is None:
        dst = jnp.broadcast_to(dst, (size, *dst.shape))
    if has := plan.batch_shape(src.shape):
        batch = plan.transpose().batch_shape(dst.shape)
        if axes[0] is not None:
            src = jnp.expand_dims(src, range(1, 1 + len(batch) - len(has)))
        else:
            src = src[None]
        src = jnp.broadcast_to(src, (*batch, *plan.source_shape))
    return update(src, dst, plan=plan, **params), 0


ad.primitive_jvps[update_p] = _update_jvp
ad.primitive_transposes[update_p] = _update_transpose
batching.primitive_batchers[update_p] = _batch_update
