"""Where a copy can be cut, worked out from its two views.

Cutting an array's axis into parts cuts each period of the flattened array, the run of elements
that this axis and the later ones span. A copy passes through if a digit of one axis of its walk
spans exactly a period on both sides, and all else that moves stays below that digit's stride
within the period.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax

from jaxops._copy.plan import Axis, CopyPlan, Walk
from jaxops._core.shards import Cut, Run, Seam, Shape, ShardingRule
from jaxops._descriptors.tensor import TensorDescriptor


class _Side(NamedTuple):
    shape: Shape
    strides: tuple[int, ...]
    offset: int


class _Passage(NamedTuple):
    walk_axis: int
    span: int  # The steps along it that make up one period.
    source_axis: int | None  # None if the source is broadcast along it.
    target_axis: int
    most_parts: int


def _sides(plan: CopyPlan, walk: Walk) -> tuple[_Side, _Side]:
    return (
        _Side(plan.source_shape, walk.source_strides, walk.source_offset),
        _Side(plan.target_shape, walk.target_strides, walk.target_offset),
    )


def _periods_and_rest(stride: int, period: int) -> tuple[int, int]:
    """The nearest whole number of periods, and what is left, which may be negative."""
    periods = (2 * stride + period) // (2 * period)
    return periods, stride - periods * period


def _spanned_axes(side: _Side, lengths: Shape, walk_axis: int) -> dict[int, int]:
    """The array's axes that a walk's axis alone leads through, by the steps in their period."""
    stride, spanned = side.strides[walk_axis], {}
    for axis, length in enumerate(side.shape):
        period = math.prod(side.shape[axis:])
        if stride <= 0 or length == 1 or period % stride or lengths[walk_axis] % (period // stride):
            continue
        reaches = [
            (lengths[other] - 1) * _periods_and_rest(side.strides[other], period)[1]
            for other in range(len(lengths))
            if other != walk_axis
        ]
        lowest = side.offset % period + sum(reach for reach in reaches if reach < 0)
        if lowest >= 0 and lowest + sum(map(abs, reaches)) < stride:
            spanned[period // stride] = axis
    return spanned


def _passages(plan: CopyPlan) -> Iterator[_Passage]:
    if plan.target.size == 0:
        return
    walk = plan.walk
    source, target = _sides(plan, walk)
    for walk_axis in range(len(walk.axes)):
        read = _spanned_axes(source, walk.lengths, walk_axis)
        for span, written in _spanned_axes(target, walk.lengths, walk_axis).items():
            count = math.gcd(span, target.shape[written])
            if span in read:
                count = math.gcd(count, source.shape[read[span]])
            if count > 1 and (span in read or source.strides[walk_axis] == 0):
                yield _Passage(walk_axis, span, read.get(span), written, count)


def _part_of(side: _Side, axis: int | None, parts: int) -> _Side:
    """The same strides and offset, in an array that has one part of `axis`."""
    if axis is None:
        return side
    period = math.prod(side.shape[axis:])
    removed = period - period // parts
    return _Side(
        (*side.shape[:axis], side.shape[axis] // parts, *side.shape[axis + 1 :]),
        tuple(stride - _periods_and_rest(stride, period)[0] * removed for stride in side.strides),
        side.offset - side.offset // period * removed,
    )


def shard_plan(plan: CopyPlan, target_axis: int, parts: int) -> CopyPlan:
    """The plan of every part, when an axis of `target_shape` is cut along its seam."""
    (passage,) = (each for each in _passages(plan) if each.target_axis == target_axis)
    walk, span = plan.walk, passage.span
    length, *within = walk.axes[passage.walk_axis]
    axes = list(walk.axes)
    axes[passage.walk_axis] = Axis(length // span, span * within[0], span * within[1])
    outer = Walk(tuple(axes), walk.source_offset, walk.target_offset)
    source, target = (
        _part_of(side, axis, parts)
        for side, axis in zip(_sides(plan, outer), (passage.source_axis, target_axis), strict=True)
    )
    dtype, lengths = plan.target.dtype, (*outer.lengths, span // parts)
    return CopyPlan(
        source.shape,
        TensorDescriptor(dtype, lengths, (*source.strides, within[0]), source.offset),
        target.shape,
        TensorDescriptor(dtype, lengths, (*target.strides, within[1]), target.offset),
    )


def seams(plan: CopyPlan, src: Shape, dst: Shape | None = None) -> list[Seam]:
    source_rank = len(plan.batch_shape(src))
    batch_rank = source_rank if dst is None else len(dst) - len(plan.target_shape)

    def seam(source_axis: int | None, axis: int, *count: int) -> Seam:
        return Seam((source_axis,) if dst is None else (source_axis, axis), axis, *count)

    return [seam(axis if source_rank else None, axis) for axis in range(batch_rank)] + [
        seam(None if read is None else source_rank + read, batch_rank + written, count)
        for _, _, read, written, count in _passages(plan)
    ]


def _run_shard(run: Run, cuts: Sequence[Cut], *shards: jax.Array, plan: CopyPlan) -> jax.Array:
    viewed = plan.source_shape if len(shards) == 1 else plan.target_shape
    batch_rank = shards[-1].ndim - len(viewed)
    for cut in cuts:
        if cut.seam.result_axis >= batch_rank and cut.parts > 1:
            plan = shard_plan(plan, cut.seam.result_axis - batch_rank, cut.parts)
    return run(*shards, plan=plan)


RULE = ShardingRule(seams, _run_shard)
