"""A target view as the digits of a position, from which each element finds its own terms."""

import math
from typing import NamedTuple

from jaxops._copy.plan import Axis, Walk, nested_groups

SUMMING_LEVELS = 3


class Level(NamedTuple):
    """One digit of a position in the result. docs/custom_calls.md defines the fields."""

    stride: int
    windows: int
    step: int
    length: int
    window_stride: int
    element_stride: int

    @property
    def depth(self) -> int:
        """The most windows that cover one place."""
        if self.step == 0:
            return -(-self.windows // self.length)
        return min(self.windows, -(-self.length // self.step))


def lone(axis: Axis) -> Level:
    return Level(axis.target_stride, 1, axis.length, axis.length, 0, axis.source_stride)


def most_terms(levels: list[Level], repeats: list[Axis]) -> int:
    """How many a kernel may have to add for one element."""
    return math.prod(level.depth for level in levels) * math.prod(a.length for a in repeats)


def _windows(group: list[Axis]) -> tuple[Axis, Axis] | None:
    """The two axes with the most elements that are the positions and the inside of windows."""
    pairs = [
        (group[i], group[j])
        for i in range(len(group))
        for j in range(len(group))
        if i != j and group[i].target_stride % group[j].target_stride == 0
    ]
    return max(
        pairs, key=lambda p: (p[0].length * p[1].length, -abs(p[1].source_stride)), default=None
    )


def arrange(walk: Walk, size: int) -> tuple[list[Level], list[Axis]]:
    """The axes as levels, and those left over, whose every index the kernel has to try."""
    levels, repeats, spare = [], [], SUMMING_LEVELS
    for members in reversed(nested_groups(walk.lengths, walk.target_strides)):
        group = [walk.axes[member] for member in members]
        if spare and (pair := _windows(group)):
            (count, across, far), (length, within, near) = pair
            levels.append(Level(near, count, far // near, length, across, within))
            taken = list(pair)
            spare -= 1
        else:
            taken = [max(group)]
            levels.append(lone(taken[0]))
        for axis in taken:
            group.remove(axis)
        repeats += group
    for axis in sorted((axis for axis in walk.axes if axis.target_stride == 0), reverse=True):
        if spare:
            levels.append(Level(size, axis.length, 0, 1, 0, axis.source_stride))
            spare -= 1
        else:
            repeats.append(axis)
    return levels[::-1], repeats
