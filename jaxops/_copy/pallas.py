"""The Pallas back end: picks the kernel for a copy."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._copy.pallas_collect import Collection, collect
from jaxops._copy.pallas_move import move
from jaxops._copy.plan import Axis, CopyPlan, Walk, nested_groups
from jaxops._copy.views import may_overlap
from jaxops._core.pallas import Kernels, dtype_obstacle, moving

# The kernel has a load for each, so this bounds the time to compile.
MOST_TERMS = 64
LARGE = 2**20
MANY_AXES = 8


def _batched_walk(plan: CopyPlan, src: Any, shape: tuple[int, ...]) -> Walk:
    """With the batch as one more axis. A source without one is shared."""
    walk = plan.walk
    stride = math.prod(plan.source_shape) if plan.batch_shape(src.shape) else 0
    batch = Axis(math.prod(shape) // plan.target_size, stride, plan.target_size)
    return Walk.of([batch, *walk.axes], walk.source_offset, walk.target_offset)


def _collection(x: Any, plan: CopyPlan) -> Collection:
    shape = plan.output_shape(x.shape)
    return Collection.of(_batched_walk(plan, x, shape), math.prod(shape), x.dtype.itemsize)


def _place(x: jax.Array, plan: CopyPlan) -> jax.Array:
    shape = plan.output_shape(x.shape)
    walk = _batched_walk(plan, x, shape)
    if plan.target.size == plan.target_size:
        return move(walk, shape, x)
    # Collecting writes the gaps in the same pass, but it neither transposes nor unweaves.
    collection = _collection(x, plan)
    if collection.terms == 1 and walk.source_strides[-1:] in [(1,), (-1,)]:
        return collect(collection, shape, x)
    return move(walk, shape, x, jnp.zeros(shape, x.dtype))


def _copy(x: jax.Array, plan: CopyPlan) -> jax.Array:
    if may_overlap(plan.target):
        return collect(_collection(x, plan), plan.output_shape(x.shape), x)
    return moving(partial(_place, plan=plan), x)


def _copy_obstacle(x: Any, plan: CopyPlan) -> str | None:
    shape = plan.output_shape(x.shape)
    sums = plan.target.size > 0 and may_overlap(plan.target)
    if obstacle := dtype_obstacle(x.dtype, sums=sums):
        return obstacle
    if sums and not jnp.issubdtype(x.dtype, jnp.floating):
        return f"its kernel adds the overlaps of floats only, and not of dtype {x.dtype}"
    if sums and 0 not in shape and (terms := _collection(x, plan).terms) > MOST_TERMS:
        return f"the view overlaps itself up to {terms} times, and its kernel adds {MOST_TERMS}"
    return None


def _copy_beats_xla(x: Any, plan: CopyPlan) -> bool:
    """XLA is within a few percent of the limit on most copies, and can fuse them."""
    walk, steps = plan.walk, [abs(stride) for stride in plan.walk.source_strides]
    if max(x.size, math.prod(plan.output_shape(x.shape))) < LARGE or 0 in walk.target_strides:
        return False
    permutes_bytes = x.dtype.itemsize == 1 and steps != sorted(steps, reverse=True)
    takes_patches = sum(len(group) > 1 for group in nested_groups(walk.lengths, steps)) > 1
    return may_overlap(plan.target) or permutes_bytes or takes_patches or len(steps) >= MANY_AXES


def _update(src: jax.Array, dst: jax.Array, plan: CopyPlan) -> jax.Array:
    return moving(partial(move, _batched_walk(plan, src, dst.shape), dst.shape), src, dst)


def _update_obstacle(src: Any, dst: Any, plan: CopyPlan) -> str | None:
    return dtype_obstacle(dst.dtype, sums=False)


def _update_beats_xla(src: Any, dst: Any, plan: CopyPlan) -> bool:
    return False  # No update has been timed against XLA's.


copy = Kernels(_copy, _copy_obstacle, _copy_beats_xla)
update = Kernels(_update, _update_obstacle, _update_beats_xla)
