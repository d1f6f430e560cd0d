"""A resize can be cut along every axis that it leaves alone."""

from collections.abc import Sequence

import jax

from jaxops._core.shards import Cut, Run, Seam, Shape, ShardingRule
from jaxops._resize.margins import run_within_margins
from jaxops._resize.plan import ResizePlan


def _seams(plan: ResizePlan, shape: Shape, *addend: Shape) -> list[Seam]:
    resized = {each.axis for each in plan.axes}
    return [
        Seam((axis,) * (1 + len(addend)), axis) for axis in range(len(shape)) if axis not in resized
    ]


def _run_shard(run: Run, cuts: Sequence[Cut], *shards: jax.Array, plan: ResizePlan) -> jax.Array:
    return run_within_margins(run, *shards, plan=plan)


RULE = ShardingRule(_seams, _run_shard)
