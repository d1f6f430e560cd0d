"""Inputs that no output reads. They are sliced off, and their gradient is a border of zeros."""

from dataclasses import replace
from functools import partial

import jax
from jax import lax

from jaxops._core.constants import pad_axis
from jaxops._core.dtypes import moving_bits
from jaxops._core.shards import Run
from jaxops._resize.plan import ResizePlan


def run_within_margins(run: Run, x: jax.Array, *addends: jax.Array, plan: ResizePlan) -> jax.Array:
    cropped = [axis for axis in plan.axes if any(axis.margins)]
    for axis in (axis for axis in cropped if not axis.transposed):
        start, end = axis.margins[0], axis.inputs - axis.margins[1]
        inside = partial(lax.slice_in_dim, start_index=start, limit_index=end, axis=axis.axis)
        x = moving_bits(inside, x)
    y = run(
        x,
        *addends,
        plan=replace(plan, axes=tuple(replace(axis, margins=(0, 0)) for axis in plan.axes)),
    )
    for axis in (axis for axis in cropped if axis.transposed):
        y = pad_axis(y, axis.axis, *axis.margins)
    return y
