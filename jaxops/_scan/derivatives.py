"""The derivative of every scan is a linear scan, or a sum. These are their formulas."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.dtypes import wide_dtype
from jaxops._core.shards import Results, Shape
from jaxops._core.sums import tree_sum
from jaxops._scan.operators import OPERATORS
from jaxops._scan.plan import Operands, ScanPlan
from jaxops._scan.steps import Steps, filled

_fused_sum = partial(tree_sum, fused=True)


def _by_chain_rule(
    steps: Steps, o: Operands, y: jax.Array, dx: jax.Array, plan: ScanPlan
) -> jax.Array:
    """Each result merges the one before with an input. A product's slopes need no division."""
    operator = OPERATORS[plan.operator]
    earlier = steps.previous(y, o, plan, *operator.neutral(plan.dtype))
    gate = jax.jvp(partial(operator.merge, later=o.x), (earlier,), (jnp.ones_like(earlier),))[1]
    own = jax.jvp(partial(operator.merge, earlier), (o.x,), (dx,))[1]
    return steps.scan(Operands(own, gate, reset=o.reset), plan.of("linear"))


def _of_latest_record(
    steps: Steps, o: Operands, y: jax.Array, dx: jax.Array, plan: ScanPlan
) -> jax.Array:
    """Each record starts a segment, in which the other rows add nothing."""
    is_record = (o.x == y) | jnp.isnan(o.x)
    reset = steps.shift(is_record, plan.transpose()) if plan.reverse else is_record
    return steps.scan(Operands(filled(~is_record, 0, dx), reset=reset), plan.of("sum"))


def _softmax_mean(
    steps: Steps, o: Operands, _: jax.Array, dx: jax.Array, plan: ScanPlan
) -> jax.Array:
    """The weights count from the running maximum. The result is too coarse for that if large."""
    real = lax.stop_gradient(o.x.real)
    top = steps.scan(Operands(real, reset=o.reset), plan.of("max", real.dtype))
    earlier, is_infinite = steps.previous(top, o, plan, -np.inf), jnp.isinf(top)
    # Equal infinities are not subtracted: a +inf weighs one, and a -inf nothing.
    gate = jnp.exp(filled(earlier == top, 0, earlier) - filled(earlier == top, 0, top))
    weights = jnp.exp(filled(is_infinite, 0, o.x) - filled(is_infinite, 0, top).astype(plan.dtype))
    weights = filled(is_infinite & (real < np.inf), 0, weights)

    def running_sum(terms: jax.Array) -> jax.Array:
        operands = Operands(terms, gate.astype(plan.dtype), reset=o.reset)
        return steps.scan(operands, plan.of("linear"))

    total = running_sum(weights)
    return running_sum(weights * dx) / filled(total == 0, 1, total)


_RULES: dict[str, Callable[..., jax.Array]] = {
    "max": _of_latest_record,
    "min": _of_latest_record,
    "logsumexp": _softmax_mean,
}


def tangent(steps: Steps, o: Operands, y: jax.Array, dx: jax.Array, plan: ScanPlan) -> jax.Array:
    """Of the scan of one array, whose result is `y`."""
    rule = _RULES.get(plan.operator, _by_chain_rule)
    # A record is exact in any type.
    dtype = plan.dtype if rule is _of_latest_record else wide_dtype(plan.dtype)
    inclusive, o = plan.of(plan.operator, dtype), o._replace(x=o.x.astype(dtype))
    if inclusive != plan:
        y = steps.scan(o, inclusive)
    dy = rule(steps, o, y, dx.astype(dtype), inclusive)
    return (steps.previous(dy, o, plan) if plan.exclusive else dy).astype(plan.dtype)


def linear_tangent(steps: Steps, o: Operands, plan: ScanPlan) -> jax.Array:
    wide = wide_dtype(plan.dtype)
    through_gate = o.gate_tangent.astype(wide) * steps.previous(o.states.astype(wide), o, plan)
    operands = Operands(
        o.x.astype(wide) + through_gate, o.gate.astype(wide), None, o.initial_tangent, o.reset
    )
    return steps.scan(operands, plan.of("linear", wide)).astype(plan.dtype)


def summed_to(shape: Shape, x: jax.Array, summed: Callable[..., jax.Array] = tree_sum) -> jax.Array:
    """The transpose of a broadcast from `shape`."""
    for axis, length in enumerate(shape):
        if x.shape[axis] != length:
            x = jnp.expand_dims(summed(x, axis), axis)
    return x


def linear_gradient(
    steps: Steps, o: Operands, plan: ScanPlan, summed: Callable[..., jax.Array] = _fused_sum
) -> tuple[jax.Array, jax.Array]:
    """In `b`, and in `a` before it is rounded. `plan` runs against the scan of `o.states`."""
    wide = wide_dtype(plan.dtype)
    broadcast = o.gate.shape != o.x.shape
    # In a sum, the terms' rounding errors come to no more than the result's own.
    dtype = plan.dtype if broadcast else wide
    gate = o.gate if broadcast else o.gate.astype(wide)
    operands = Operands(o.x.astype(dtype), gate, reset=o.reset)
    in_b = steps.scan(operands, plan.of("linear_transpose", dtype))
    earlier = steps.previous(o.states.astype(wide), o, plan.transpose())
    return in_b.astype(plan.dtype), summed_to(o.gate.shape, in_b.astype(wide) * earlier, summed)


def transposed_tangent(
    steps: Steps, o: Operands, y: jax.Array, tangents: Operands, plan: ScanPlan
) -> jax.Array:
    """Of a linear_transpose, whose result is `y`."""
    through_gate = steps.previous(tangents.gate * y.astype(o.gate.dtype), o, plan)
    return steps.scan(o._replace(x=tangents.x + through_gate.astype(y.dtype)), plan)


def composed_of(scan: Callable[[Operands, ScanPlan], jax.Array], *arguments: Any) -> Results:
    """A back end, called as `(*arrays, plan)`, from a `scan` that has no derivatives of its own."""

    def any_scan(o: Operands, plan: ScanPlan) -> jax.Array:
        return steps.untransposed(o, plan) if plan.operator == "linear_transpose" else scan(o, plan)

    *arrays, plan = arguments
    o, steps = plan.unpack(arrays), Steps(any_scan)
    if plan.operator == "linear_gradient":
        return linear_gradient(steps, o, plan)
    return any_scan(o, plan)
