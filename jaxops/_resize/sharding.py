"""A resize can be cut along every axis that it leaves alone."""

from jaxops._core.shards import Seam, Shape, ShardingRule
from jaxops._resize.plan import ResizePlan


def _seams(plan: ResizePlan, shape: Shape) -> list[Seam]:
    resized = {each.axis for each in plan.axes}
    return [Seam((axis,), axis) for axis in range(len(shape)) if axis not in resized]


RULE = ShardingRule(_seams)
