"""A scan can be cut along any axis. Along its own, the shards exchange their totals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.dtypes import wide_dtype
from jaxops._core.shards import ANY_COUNT, Cut, Results, Run, Seam, Shape, ShardingRule
from jaxops._core.sums import tree_sum
from jaxops._scan import derivatives
from jaxops._scan.operators import OPERATORS
from jaxops._scan.plan import Operands, ScanPlan
from jaxops._scan.steps import Steps, filled, first_row, is_first, row_numbers, shift


def seams_between(operand: Shape, result: Shape) -> list[Seam]:
    return [Seam((axis,), axis) for axis, length in enumerate(result) if operand[axis] == length]


def _seams(plan: ScanPlan, *shapes: Shape) -> list[Seam]:
    seams = []
    for axis, length in enumerate(shapes[0]):
        axes = tuple(axis if shape[axis] == length else None for shape in shapes)
        later: Any = axes[1:2] if plan.operator == "linear_gradient" else ()
        # A broadcast gate's gradient is summed along the axis, so that cannot end in padding.
        count = length if None in later else ANY_COUNT
        seams.append(Seam(axes, axis, count, later_result_axes=later))
    return seams


def _rows_left(cut: Cut, x: jax.Array, axis: int) -> jax.Array:
    """From this shard's first row to the end of the axis, if that is within the shard."""
    rows = x.shape[axis]
    left = np.clip(cut.length - np.arange(cut.parts) * rows, 0, rows + 1)
    return jnp.asarray(left, row_numbers(x, axis).dtype)[cut.position()]


def _unpadded(cut: Cut, x: jax.Array, axis: int, fill: Any) -> jax.Array:
    if x.shape[axis] * cut.parts == cut.length:
        return x
    return filled(row_numbers(x, axis) >= _rows_left(cut, x, axis), fill, x)


def _is_first(cut: Cut, x: jax.Array, plan: ScanPlan) -> jax.Array:
    if plan.reverse:
        return row_numbers(x, plan.axis) + 1 == _rows_left(cut, x, plan.axis)
    return is_first(x, plan) & (cut.position() == 0)


def _shift(cut: Cut, x: jax.Array, plan: ScanPlan) -> jax.Array:
    x = _unpadded(cut, x, plan.axis, 0)
    edges = shift(cut.gather(first_row(x, plan.transpose())), replace(plan, axis=0))
    edge = lax.dynamic_index_in_dim(edges, cut.position(), keepdims=False)
    return jnp.where(is_first(x, plan), edge, shift(x, plan))


def _carry(local: Steps, cut: Cut, o: Operands, totals: list[jax.Array], plan: ScanPlan) -> Any:
    """The state before this shard. `totals` are inputs of one row that stands for the shard."""
    operator, dtype = OPERATORS[plan.operator], plan.dtype
    if o.reset is not None:
        if plan.reverse:  # A reset in the last row to be scanned leaves nothing to pass on.
            ends = first_row(o.reset, plan.transpose())
            totals[0] = filled(ends, operator.neutral(dtype)[0], totals[0])
        totals.append(o.reset.any(plan.axis, keepdims=True).astype(dtype))
    # One exchange, whatever the number of arrays. The shards then lie along the scan's axis.
    gathered = cut.gather(jnp.stack(jnp.broadcast_arrays(*totals)))
    rows = list(jnp.moveaxis(gathered.squeeze(plan.axis + 2), 0, plan.axis + 1))
    position = cut.position()
    if plan.reverse:
        rows, position = [jnp.flip(row, plan.axis) for row in rows], cut.parts - 1 - position
    reset = None if o.reset is None else rows.pop() != np.zeros((), dtype)
    shards = Operands(*rows)._replace(initial=o.initial, reset=reset)
    plan = replace(plan, exclusive=False, reverse=False)
    before = local.previous(
        local.scan(shards, plan), shards._replace(reset=None), plan, operator.neutral(dtype)[0]
    )
    return lax.dynamic_index_in_dim(before, position, plan.axis)


def _beyond_a_reset(reset: jax.Array, plan: ScanPlan) -> jax.Array:
    """The rows that the state before a shard does not reach."""
    rows = row_numbers(reset, plan.axis)
    if plan.reverse:
        return rows < filled(~reset, 0, rows).max(plan.axis, keepdims=True)
    return rows >= filled(~reset, reset.shape[plan.axis], rows).min(plan.axis, keepdims=True)


def _scan_across(local: Steps, cut: Cut, o: Operands, plan: ScanPlan) -> jax.Array:
    if plan.operator == "linear_transpose":
        return _across(local, cut).untransposed(o, plan)
    operator, axis, dtype = OPERATORS[plan.operator], plan.axis, plan.dtype
    # Floats are rounded once, at the end.
    wide = wide_dtype(dtype) if jnp.issubdtype(dtype, jnp.inexact) else dtype
    plan, neutral = replace(plan, dtype=wide), operator.neutral(dtype)
    x = _unpadded(cut, o.x.astype(wide), axis, neutral[0])
    reset = None if o.reset is None else _unpadded(cut, o.reset, axis, False)
    o = o._replace(x=x, reset=reset)
    # The totals come from scans: XLA may tune the order of a reduction.
    last = partial(first_row, plan=plan.transpose())

    if plan.operator == "linear":
        shape = (*o.gate.shape[:axis], x.shape[axis], *o.gate.shape[axis + 1 :])
        gate = jnp.broadcast_to(o.gate.astype(wide), shape)
        o = o._replace(gate=_unpadded(cut, gate, axis, 1))
        from_zero = local.scan(o._replace(initial=None), plan)
        totals = [last(from_zero), last(local.scan(Operands(o.gate), plan.of("product")))]
        carry = _carry(local, cut, o, totals, plan)
        return local.scan(o._replace(initial=carry), plan).astype(dtype)

    def merge(earlier: jax.Array, later: jax.Array) -> jax.Array:
        return operator.merge(earlier, later).astype(wide)

    y = local.scan(o, plan)
    total = merge(last(y), last(x)) if plan.exclusive else last(y)
    carry = _carry(local, cut, o, [total], plan)
    if reset is not None:
        carry = filled(_beyond_a_reset(reset, plan), neutral[0], carry)
    if wide != dtype and np.isfinite(neutral[0]):
        carry = merge(jnp.full_like(carry, neutral[0]), carry)  # The type has no infinity.
    return merge(carry, y).astype(dtype)


def _across(local: Steps, cut: Cut) -> Steps:
    return Steps(partial(_scan_across, local, cut), partial(_shift, cut), partial(_is_first, cut))


def _along(cuts: Sequence[Cut], plan: ScanPlan) -> Cut | None:
    return next((c for c in cuts if c.seam.result_axis == plan.axis and c.parts > 1), None)


def _run_shard(run: Run, cuts: Sequence[Cut], *shards: jax.Array, plan: ScanPlan) -> Results:
    local = Steps(lambda o, plan: run(*o.given().values(), plan=plan.taking(o)))
    o, cut = plan.unpack(shards), _along(cuts, plan)
    steps = _across(local, cut) if cut else local
    if plan.operator == "linear_tangent":
        return derivatives.linear_tangent(steps, o, plan)
    if plan.operator != "linear_gradient":
        return steps.scan(o, plan)
    summed = [c for c in cuts if None in c.seam.later_result_axes and c.parts > 1]
    # A back end may round the gradient in a gate that looks whole within one shard.
    if cut or (summed and o.gate.shape == o.x.shape):
        in_b, in_a = derivatives.linear_gradient(steps, o, plan)
    else:
        in_b, in_a = local.scan(o, plan)
    for each in summed:
        in_a = tree_sum(each.gather(in_a), 0)
    return in_b, in_a.astype(o.gate.dtype)


def _shift_shard(run: Run, cuts: Sequence[Cut], x: jax.Array, *, plan: ScanPlan) -> jax.Array:
    cut = _along(cuts, plan)
    return _shift(cut, x, plan) if cut else run(x, plan=plan)


RULE = ShardingRule(_seams, _run_shard)
SHIFT_RULE = ShardingRule(_seams, _shift_shard)
