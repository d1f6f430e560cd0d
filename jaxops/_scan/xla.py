"""The XLA back end: blocks of a few rows on a CPU, and a tree of pairs elsewhere."""

from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.dtypes import allowing, wide_dtype, widened
from jaxops._scan import derivatives
from jaxops._scan.operators import OPERATORS, Operator, Segmented, State
from jaxops._scan.plan import Operands, ScanPlan
from jaxops._scan.steps import Steps, filled, is_first, shift

# Each result of a block combines all its rows anew. XLA makes that one pass of vector instructions.
# Padding costs a copy of each array, so a block takes the first of these sizes that divides a line.
BLOCK_SIZES, LONGEST_WHOLE_LINE = (8, 4, 5, 3, 7), 23
_DOUBLED: dict[Any, Any] = {np.dtype("f4"): np.dtype("f8"), np.dtype("c8"): np.dtype("c16")}


def _states_before(operator: Operator, spans: State, plan: ScanPlan) -> State:
    """One chain of steps stays accurate only if it is in double precision."""

    def doubled(state: State) -> State:
        return tuple(x.astype(_DOUBLED.get(x.dtype, x.dtype)) for x in state)

    def step(state: State, span: State) -> tuple[State, State]:
        before = tuple(x.astype(like.dtype) for x, like in zip(state, span, strict=True))
        return operator.combine(state, doubled(span)), before

    with allowing(_DOUBLED.get(spans[0].dtype, spans[0].dtype)):
        rows = tuple(jnp.moveaxis(x, plan.axis, 0) for x in spans)
        start = (jnp.broadcast_to(x, rows[0].shape[1:]) for x in operator.identity(plan.dtype))
        _, states = lax.scan(step, doubled(tuple(start)), rows, reverse=plan.reverse)
    return tuple(jnp.moveaxis(x, 0, plan.axis) for x in states)


def by_blocks(operator: Operator, inputs: list[jax.Array], plan: ScanPlan, size: int) -> jax.Array:
    """A loop combines the totals of blocks of `size` rows."""
    shape, axis, inside = inputs[0].shape, plan.axis, plan.axis + 1
    count = (shape[axis] + size - 1) // size
    padding = [(0, count * size - shape[axis] if a == axis else 0, 0) for a in range(len(shape))]
    blocked = (*shape[:axis], count, size, *shape[inside:])

    def in_blocks(x: jax.Array, neutral: jax.Array) -> jax.Array:
        # A factor for all rows needs no padding: the rows that are added are dropped, or stay zero.
        if x.shape[axis] != shape[axis]:
            return jnp.broadcast_to(jnp.expand_dims(x, axis), blocked)
        return lax.pad(jnp.broadcast_to(x, shape), neutral, padding).reshape(blocked)

    blocks = list(map(in_blocks, inputs, operator.neutral_row(plan.dtype)))
    order = range(size)[:: -1 if plan.reverse else 1]
    rows = [operator.read(*(lax.index_in_dim(x, t, inside) for x in blocks)) for t in order]
    state = rows[0]
    if count != 1:
        totals = reduce(operator.combine, rows)
        state = operator.combine(_states_before(operator, totals, plan), state)
    place = lax.broadcasted_iota(np.int32, blocked, inside)
    for t, row in zip(order[1:], rows[1:], strict=True):
        reaches, joined = place <= t if plan.reverse else place >= t, operator.combine(state, row)
        state = tuple(jnp.where(reaches, *pair) for pair in zip(joined, state, strict=True))
    y = operator.result(state).reshape(*shape[:axis], count * size, *shape[inside:])
    return lax.slice_in_dim(y, 0, shape[axis], axis=axis)


def by_tree(operator: Operator, inputs: list[jax.Array], plan: ScanPlan) -> jax.Array:
    rows = tuple(jnp.broadcast_arrays(*operator.read(*inputs)))
    return operator.result(lax.associative_scan(operator.combine, rows, plan.reverse, plan.axis))


def scan_operands(o: Operands, plan: ScanPlan) -> jax.Array:
    # XLA would scan a constant while it compiles, at half a minute for a million elements.
    x = lax.optimization_barrier(o.x)
    if plan.operator == "sum" and o.reset is None:
        # A shift, not `inclusive - x`, which turns infinities into NaN and loses small terms.
        x = shift(x, plan) if plan.exclusive else x
        return widened(lambda x: lax.cumsum(x, plan.axis, plan.reverse), x, plan.dtype)

    operator, wide, steps = OPERATORS[plan.operator], wide_dtype(plan.dtype), Steps(scan_operands)
    x, *gate = (each.astype(wide) for each in (x, o.gate) if each is not None)
    restarts = [] if o.reset is None else [steps.restarts(o.reset, plan)]
    if plan.exclusive:
        x = steps.previous(x, o, plan, *operator.neutral(plan.dtype))
    if o.initial is not None:
        continues = is_first(x, plan) & ~restarts[0] if restarts else is_first(x, plan)
        x = operator.combine((filled(~continues, 0, o.initial), *gate), (x, *gate))[0]
    arguments = Segmented(operator) if restarts else operator, [x, *gate, *restarts], plan
    length = x.shape[plan.axis]
    if jax.export.is_symbolic_dim(length):
        y = by_blocks(*arguments, 1)
    else:
        dividing = next((n for n in BLOCK_SIZES if length % n == 0), BLOCK_SIZES[0])
        size = length if length <= LONGEST_WHOLE_LINE else dividing
        blocks, tree = partial(by_blocks, *arguments, size), partial(by_tree, *arguments)
        y = lax.platform_dependent(cpu=blocks, default=tree)
    return y.astype(plan.dtype)


scan = partial(derivatives.composed_of, scan_operands)
