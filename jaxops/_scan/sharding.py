"""A scan can be cut along any axis. Along its own, the shards exchange their totals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.dtypes import widened
from jaxops._core.shards import Cut, Run, Seam, Shape, ShardingRule
from jaxops._scan.plan import ScanPlan


def _seams(plan: ScanPlan, shape: Shape) -> list[Seam]:
    return [Seam((axis,), axis) for axis in range(len(shape))]


def _scan_across(run: Run, cut: Cut, plan: ScanPlan, x: jax.Array) -> jax.Array:
    axis, position = plan.axis, cut.position()
    if x.shape[axis] * cut.parts != cut.length:
        indices = lax.broadcasted_iota(np.int32, x.shape, axis)
        is_padding = indices >= cut.length - position * x.shape[axis]
        x = jnp.where(is_padding, jnp.zeros_like(x), x)
    sums = run(x, plan=replace(plan, dtype=x.dtype))
    # The totals come from the scan: XLA may tune the order of a reduction.
    last = partial(lax.index_in_dim, index=0 if plan.reverse else -1, axis=axis)
    totals = cut.gather(last(sums) + last(x) if plan.exclusive else last(sums))
    carries = run(totals, plan=ScanPlan(0, True, plan.reverse, x.dtype))
    carry: jax.Array = lax.dynamic_index_in_dim(carries, position, keepdims=False)
    return sums + carry


def _run_shard(run: Run, cuts: Sequence[Cut], x: jax.Array, *, plan: ScanPlan) -> jax.Array:
    for cut in cuts:
        if cut.seam.result_axis == plan.axis and cut.parts > 1:
            return widened(partial(_scan_across, run, cut, plan), x, plan.dtype)
    return run(x, plan=plan)


RULE = ShardingRule(_seams, _run_shard)
