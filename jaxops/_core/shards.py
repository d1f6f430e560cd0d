"""What an op declares so that it can run shard by shard, whatever the kind of mesh."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import jax

Shape = tuple[int, ...]
# What an op gives: an array, or a tuple of them if its primitive has `multiple_results`.
Results = Any

# Every number of parts divides it.
ANY_COUNT = 0


@dataclass(frozen=True)
class Seam:
    """Axes along which an op can be cut: part `i` of the result comes from part `i` of each."""

    operand_axes: tuple[int | None, ...]  # None where every part needs the whole operand.
    result_axis: int
    # The number of parts must divide it. With ANY_COUNT the axes have one length, and may be cut
    # unevenly, so that the last shards end in padding.
    count: int = ANY_COUNT
    # One for each result after the first.
    later_result_axes: tuple[int, ...] = field(default=(), kw_only=True)

    @property
    def axes(self) -> tuple[int | None, ...]:
        return (*self.operand_axes, self.result_axis, *self.later_result_axes)


@dataclass(frozen=True)
class Cut:
    """A seam as a mesh has cut it, seen from one device."""

    seam: Seam
    parts: int
    length: int  # Of the first result's axis, before it was cut.
    position: Callable[[], jax.Array]
    # Stacks a value from each part, in their order, along a new first axis.
    gather: Callable[[jax.Array], jax.Array]


class Run(Protocol):
    """Runs a plan on one device, with the back end that suits the arrays it is given.

    An op with several results gets their tuple instead.
    """

    def __call__(self, *arrays: jax.Array, plan: Any) -> jax.Array: ...


def _unchanged(run: Run, cuts: Sequence[Cut], *shards: jax.Array, plan: Any) -> Results:
    return run(*shards, plan=plan)


@dataclass(frozen=True)
class ShardingRule:
    # Called as (plan, *operand_shapes).
    seams: Callable[..., list[Seam]]
    # Called as (run, cuts, *shards, plan=plan), for this device's shard of each result.
    run_shard: Callable[..., Results] = _unchanged
