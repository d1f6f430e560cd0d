"""A copy from one strided view to another, as a frozen value."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from jaxops._descriptors.tensor import TensorDescriptor


class Axis(NamedTuple):
    length: int
    source_stride: int
    target_stride: int


@dataclass(frozen=True)
class Walk:
    """A copy in its simplest form: no axis of length 1, and none that continues another.

    Target strides descend, and none is negative.
    """

    axes: tuple[Axis, ...]
    source_offset: int
    target_offset: int

    @classmethod
    def of(cls, axes: Iterable[Axis], source_offset: int, target_offset: int) -> Self:
        forward = []
        for length, source, target in axes:
            if length > 1 and target < 0:
                source_offset += (length - 1) * source
                target_offset += (length - 1) * target
                source, target = -source, -target
            if length > 1:
                forward.append(Axis(length, source, target))
        merged: list[Axis] = []
        for axis in sorted(forward, key=lambda a: (a.target_stride, abs(a.source_stride))):
            for i, (length, source, target) in enumerate(merged):
                if axis[1:] == (length * source, length * target):
                    merged[i] = Axis(length * axis.length, source, target)
                    break
            else:
                merged.append(axis)
        return cls(tuple(reversed(merged)), source_offset, target_offset)

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(axis.length for axis in self.axes)

    @property
    def source_strides(self) -> tuple[int, ...]:
        return tuple(axis.source_stride for axis in self.axes)

    @property
    def target_strides(self) -> tuple[int, ...]:
        return tuple(axis.target_stride for axis in self.axes)


def nested_groups(lengths: Sequence[int], strides: Sequence[int]) -> list[list[int]]:
    """The axes that move, by descending stride, in groups that act as the digits of a position.

    All that follows a group stays short of its strides' greatest common divisor. So only axes of
    one group can overlap or interleave.
    """
    moving = [axis for axis, stride in enumerate(strides) if stride]
    reach = sum((lengths[axis] - 1) * abs(strides[axis]) for axis in moving)
    groups, group = [], []
    for axis in sorted(moving, key=lambda axis: -abs(strides[axis])):
        group.append(axis)
        reach -= (lengths[axis] - 1) * abs(strides[axis])
        if reach < math.gcd(*(strides[member] for member in group)):
            groups.append(group)
            group = []
    return groups


@dataclass(frozen=True)
class CopyPlan:
    """Two views of one shape, each of the flattened last axes of an array.

    The arrays' other, leading axes are a batch. As a linear map, the plan adds the source view
    into the target view of an array of zeros.
    """

    source_shape: tuple[int, ...]
    source: TensorDescriptor
    target_shape: tuple[int, ...]
    target: TensorDescriptor

    @property
    def walk(self) -> Walk:
        axes = map(Axis, self.target.shape, self.source.strides, self.target.strides)
        return Walk.of(axes, self.source.offset, self.target.offset)

    @property
    def target_size(self) -> int:
        return math.prod(self.target_shape)

    def batch_shape(self, source_shape: tuple[int, ...]) -> tuple[int, ...]:
        return source_shape[: len(source_shape) - len(self.source_shape)]

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*self.batch_shape(shape), *self.target_shape)

    def transpose(self) -> Self:
        return type(self)(self.target_shape, self.target, self.source_shape, self.source)
