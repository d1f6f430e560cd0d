"""The primitive of a crop, and of its transpose.

Its derivative in the boxes is the same primitive, with the derivatives of the weights.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.interpreters import ad, batching

from jaxops._core.dtypes import sum_dtype
from jaxops._core.explicit_mesh import joined, type_along_seams, with_sharding
from jaxops._core.labels import Label
from jaxops._core.linear import backend_primitive, batched_in_front, no_tangent
from jaxops._core.shards import Seam
from jaxops._core.varying import varying_like
from jaxops._crop import cuda, pallas, sharding, xla
from jaxops._crop.plan import CropPlan, Derivative


def _seams_of_boxes(plan: CropPlan) -> list[Seam]:
    return [Seam((seam.result_axis,), seam.result_axis) for seam in sharding.seams(plan)]


def _result_type(x: Any, boxes: Any, *_: Any, plan: CropPlan) -> Any:
    shape = plan.output_shape(x.shape, boxes.shape)
    result = type_along_seams(boxes, shape, partial(_seams_of_boxes, plan))
    return result.update(dtype=plan.output_dtype)


crop_p = backend_primitive(
    "jaxops_crop",
    {"cuda": cuda.crop, "pallas": pallas.crop, "xla": xla.crop},
    _result_type,
    sharding.RULE,
)


def bind(x: jax.Array, boxes: jax.Array, *indices: jax.Array, **params: Any) -> jax.Array:
    """With the boxes, which decide the result's type, spread over a mesh as any operand is."""
    boxes = varying_like(joined(boxes, x, partial(sharding.seams, params["plan"])), x)
    for each in indices:
        boxes = varying_like(joined(boxes, each, partial(_seams_of_boxes, params["plan"])), each)
    x, *others = (varying_like(each, boxes) for each in (x, *indices))
    result: jax.Array = crop_p.bind(x, boxes, *others, **params)
    return result


def _batch(operands: Any, axes: Any, *, plan: CropPlan, **params: Any) -> Any:
    is_shared = axes[0] is None and not plan.transposed
    if is_shared:
        operands = operands[0][None], *batched_in_front(operands[1:], axes[1:])
    else:
        operands = batched_in_front(operands, axes)
    return bind(*operands, plan=replace(plan, shared=(is_shared, *plan.shared)), **params), 0


def _derivatives(plan: CropPlan) -> list[Derivative]:
    """Those that any motion of the boxes is made of."""
    kinds = (True, False) if plan.rule.places(1) is None else (True,)
    return [Derivative(axis, both_edges) for axis in (0, 1) for both_edges in kinds]


@partial(jax.jit, static_argnums=(1, 2))
def _amount(direction: jax.Array, derivative: Derivative, plan: CropPlan) -> jax.Array:
    """How much of one derivative a motion has, in a shape that broadcasts to the crops."""
    axis, wide = derivative.axis, sum_dtype(plan.dtype)
    begin, end = (direction[..., i, None, None, None].astype(wide) for i in (axis, axis + 2))
    if (places := plan.rule.places(plan.size[axis])) is None:
        return begin if derivative.both_edges else end - begin
    shape = [-1 if a == begin.ndim - 3 + plan.planar + axis else 1 for a in range(begin.ndim)]
    # A constant would be kept for the backward pass on the host, and copied in each eager call.
    places = lax.optimization_barrier(places.reshape(shape).astype(wide))
    amount: jax.Array = begin + (end - begin) * places
    return amount


def _by_boxes(
    direction: jax.Array, x: jax.Array, *others: jax.Array, plan: CropPlan, **params: Any
) -> jax.Array:
    wide, terms = sum_dtype(plan.dtype), []
    for derivative in _derivatives(plan):
        amount = _amount(direction, derivative, plan)
        moved = replace(plan, dtype=wide, derivatives=(*plan.derivatives, derivative))
        if plan.transposed:
            terms.append(bind(x.astype(wide) * amount, *others, plan=moved, **params))
        else:
            terms.append(bind(x, *others, plan=moved, **params) * amount)
    return sum(terms[1:], terms[0]).astype(plan.output_dtype)


def _jvp(primals: Any, tangents: Any, *, plan: CropPlan, **params: Any) -> Any:
    result, terms = crop_p.bind(*primals, plan=plan, **params), []
    if not jnp.issubdtype(result.dtype, jnp.floating):
        return result, no_tangent(result)
    moves = [not isinstance(x, ad.Zero) and x.dtype != jax.dtypes.float0 for x in tangents]
    if moves[0]:
        terms.append(crop_p.bind(tangents[0], *primals[1:], plan=plan, **params))
    if moves[1] and plan.rule.is_smooth:
        terms.append(_by_boxes(tangents[1], *primals, plan=plan, **params))
    return result, sum(terms[1:], terms[0]) if terms else no_tangent(result)


def _transpose(
    cotangent: Any, x: Any, *others: jax.Array, plan: CropPlan, label: Label, **params: Any
) -> Any:
    pulled = None
    if not isinstance(cotangent, ad.Zero):
        pulled = bind(cotangent, *others, plan=plan.transpose(), label=label.transpose(), **params)
        pulled = with_sharding(pulled, x.aval.sharding)
    return [pulled, *(None for _ in others)]


ad.primitive_jvps[crop_p] = _jvp
ad.primitive_transposes[crop_p] = _transpose
batching.primitive_batchers[crop_p] = _batch
