"""A head can be cut along its batch axes. A back end sees them as one, with int32 labels."""

import math
from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.shards import Cut, Results, Run, Seam, Shape, ShardingRule
from jaxops._head.plan import HeadPlan


def seams(plan: HeadPlan, logits: Shape, *others: Shape) -> list[Seam]:
    return [
        Seam((axis,) * (1 + len(others)), axis, later_result_axes=(axis,) * plan.keeps_log_sum_exp)
        for axis in range(len(plan.batch_shape(logits)))
    ]


def as_int32(labels: jax.Array, count: int, plan: HeadPlan) -> tuple[jax.Array, HeadPlan]:
    """A label that int32 cannot hold must stay ignored, or stay out of range."""
    if jnp.iinfo(labels.dtype).max <= np.iinfo(np.int32).max:
        return labels.astype(np.int32), plan
    narrow = jnp.where((labels >= 0) & (labels < count), labels.astype(np.int32), count)
    if plan.ignore_index is None:
        return narrow, plan
    ignored = labels == labels.dtype.type(plan.ignore_index)
    return jnp.where(ignored, -1, narrow), replace(plan, ignore_index=-1)


def _run_shard(run: Run, cuts: Sequence[Cut], *shards: jax.Array, plan: HeadPlan) -> Results:
    batch = plan.batch_shape(shards[0].shape)
    logits, *pixels = (x.reshape(math.prod(batch), *x.shape[len(batch) :]) for x in shards)
    if pixels:
        pixels[0], plan = as_int32(pixels[0], logits.shape[plan.class_axis], plan)
    return jax.tree.map(lambda y: y.reshape(*batch, *y.shape[1:]), run(logits, *pixels, plan=plan))


RULE = ShardingRule(seams, _run_shard)
