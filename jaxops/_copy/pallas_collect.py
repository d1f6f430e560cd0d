"""The Pallas kernel for a target view that overlaps or has gaps.

Each element of the result works out which elements of the source land on it, and adds them in a
fixed order.
"""

import itertools
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax import lax

from jaxops._copy.levels import Level, arrange, most_terms
from jaxops._copy.pallas_move import vector_length
from jaxops._copy.plan import Axis, Walk
from jaxops._core.dtypes import sum_dtype
from jaxops._core.pallas import Buffer, Launch
from jaxops._core.tiles import WARP, Span, column_indices, divided, every, power_above, ramp

WARPS = 4
HELD = 8


class Collection(NamedTuple):
    """A walk seen from the result. All but `vector` counts vectors."""

    levels: list[Level]
    repeats: list[Axis]  # Axes whose every index has to be tried.
    source_offset: int
    target_offset: int
    size: int
    vector: int

    @classmethod
    def of(cls, walk: Walk, size: int, itemsize: int) -> Self:
        broadcast = [axis for axis in walk.axes if axis.target_stride == 0]
        axes = [axis for axis in walk.axes if axis.target_stride]
        offsets = walk.source_offset, walk.target_offset
        vector = vector_length(
            Walk(tuple(axes), *offsets), itemsize, size, *(a.source_stride for a in broadcast)
        )
        if vector > 1:
            axes[-1] = Axis(axes[-1].length // vector, vector, vector)
        axes, broadcast = (
            [Axis(length, source // vector, target // vector) for length, source, target in part]
            for part in (axes, broadcast)
        )
        levels, repeats = arrange(Walk(tuple(axes), 0, 0), size // vector)
        source, target = (offset // vector for offset in offsets)
        return cls(levels, repeats + broadcast, source, target, size // vector, vector)

    @property
    def terms(self) -> int:
        return most_terms(self.levels, self.repeats)


def _sources(levels: list[Level], position: jax.Array) -> list[tuple[Any, Any]]:
    """The offsets that may land on a position, and where they do."""
    found: list[tuple[Any, Any]] = [(position * 0, position >= 0)]
    for level in sorted(levels, reverse=True):
        digit, position = divided(position, level.stride)
        choices = []
        if level.windows == 1:
            choices.append((digit * level.element_stride, digit < level.length))
        else:
            last = lax.min(divided(digit, level.step)[0], np.int32(level.windows - 1))
            for window in (last - back for back in range(level.depth)):
                element = digit - window * level.step
                offset = window * level.window_stride + element * level.element_stride
                choices.append((offset, (window >= 0) & (element < level.length)))
        found = [(a + b, p & q) for (a, p), (b, q) in itertools.product(found, choices)]
    return [(offset, lands & (position == 0)) for offset, lands in found]


def _kernel(plan: Collection, span: Span, block: jax.Array, x: Buffer, y: Buffer) -> None:
    index, exists = span.indices(block, 1) if plan.vector > 1 else column_indices(span, block, 1)
    lane, terms = ramp(plan.vector, 2), []
    for repeat in itertools.product(*(range(axis.length) for axis in plan.repeats)):
        moves = list(zip(repeat, plan.repeats, strict=True))
        source = plan.source_offset + sum(i * axis.source_stride for i, axis in moves)
        target = plan.target_offset + sum(i * axis.target_stride for i, axis in moves)
        for offset, lands in _sources(plan.levels, index - target):
            terms.append(x.load((source + offset) * plan.vector + lane, every(exists, lands)))
    if len(terms) > 1:
        wide = [term.astype(sum_dtype(x.dtype)) for term in terms]
        terms = [sum(wide[1:], wide[0]).astype(y.dtype)]
    y.store(index * plan.vector + lane, terms[0], exists)


def collect(plan: Collection, shape: tuple[int, ...], x: jax.Array) -> jax.Array:
    held = max(1, HELD // power_above(plan.terms) // (2 if plan.vector > 1 else 1))
    span = Span(plan.size, min(power_above(plan.size), WARPS * WARP * held))
    kernel = partial(_kernel, plan, span)
    return Launch("copy_collect", kernel, span.tiles, WARPS, shape, x.dtype)(x)
