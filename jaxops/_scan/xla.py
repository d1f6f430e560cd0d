"""The XLA back end: a loop along the axis on a CPU, and a tree of pairs elsewhere."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.arguments import least_size
from jaxops._core.dtypes import allowing, wide_dtype, widened
from jaxops._scan import derivatives
from jaxops._scan.operators import OPERATORS, Operator, Segmented, State
from jaxops._scan.plan import Operands, ScanPlan
from jaxops._scan.steps import Steps, filled, is_first, shift

# On a CPU the tree is quicker for lines up to this long, if a row is shorter than a vector.
SHORT_LINE, SHORT_ROW = 64, 16
_DOUBLED: dict[Any, Any] = {np.dtype("f4"): np.dtype("f8"), np.dtype("c8"): np.dtype("c16")}


def by_loop(operator: Operator, inputs: list[jax.Array], plan: ScanPlan) -> jax.Array:
    """One chain of steps stays accurate only if it is in double precision."""
    arrays, dtype = [jnp.moveaxis(x, plan.axis, 0) for x in inputs], inputs[0].dtype

    def doubled(x: jax.Array) -> jax.Array:
        return x.astype(_DOUBLED.get(x.dtype, x.dtype))

    def step(state: State, sliced: list[jax.Array | None]) -> tuple[State, jax.Array]:
        row = (x[0] if own is None else own for x, own in zip(arrays, sliced, strict=True))
        state = operator.combine(state, operator.read(*map(doubled, row)))
        return state, operator.result(state).astype(dtype)

    with allowing(_DOUBLED.get(dtype, dtype)):
        length, *row_shape = arrays[0].shape
        start = (jnp.broadcast_to(doubled(x), row_shape) for x in operator.identity(plan.dtype))
        rows = [x if x.shape[0] == length else None for x in arrays]
        _, results = lax.scan(step, tuple(start), rows, reverse=plan.reverse)
    return jnp.moveaxis(results, 0, plan.axis)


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
    length, inner = x.shape[plan.axis], least_size(x.shape[plan.axis + 1 :])
    if jax.export.is_symbolic_dim(length):
        y = by_loop(*arguments)
    elif length <= SHORT_LINE and inner < SHORT_ROW:
        y = by_tree(*arguments)
    else:
        loop, tree = partial(by_loop, *arguments), partial(by_tree, *arguments)
        y = lax.platform_dependent(cpu=loop, default=tree)
    return y.astype(plan.dtype)


scan = partial(derivatives.composed_of, scan_operands)
