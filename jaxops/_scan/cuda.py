"""The CUDA back end: `jaxops_cumsum_v1` for a plain sum, and `jaxops_scan_v1` for the rest."""

import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.arguments import least_size
from jaxops._core.dtypes import bit_width, wide_dtype
from jaxops._core.shards import Results, Shape
from jaxops._scan import derivatives, xla
from jaxops._scan.operators import OPERATORS
from jaxops._scan.plan import Operands, ScanPlan
from jaxops._scan.steps import Steps, filled, first_row, is_first

SUM_TARGET = "jaxops_cumsum_v1"
TARGET = "jaxops_scan_v1"
# Of the lines, or the columns, where an operand is broadcast along some of their axes.
MAX_INDICES = 2**30
# Of a bundle: neighbouring columns that share a factor, whose gradients the kernel sums. With fewer
# columns, the sums would be as much to write and read as the array.
MAX_BUNDLE_BYTES = 128
FEWEST_BUNDLED_COLUMNS = 4


def _is_plain_sum(plan: ScanPlan) -> bool:
    return (plan.operator, plan.operands) == ("sum", ("x",))


def _tile_edges(shape: Shape, plan: ScanPlan) -> int:
    """The most places at which the formats let the kernels cut a line."""
    rows, elements = (256, 1024) if _is_plain_sum(plan) else (128, 512)
    inner = math.prod(shape[plan.axis + 1 :])
    shortest_tile = rows if jax.export.is_symbolic_dim(inner) else max(rows, elements // inner)
    return (shape[plan.axis] - 1) // shortest_tile


def _with_rows(shape: Shape, axis: int, rows: int) -> Shape:
    return (*shape[:axis], rows, *shape[axis + 1 :])


def scratch_bytes(shape: Shape, plan: ScanPlan) -> int:
    """The room that the formats guarantee the kernels for passing states between blocks."""
    size = plan.dtype.itemsize
    if _is_plain_sum(plan):
        node = max(4, size * (2 if jnp.issubdtype(plan.dtype, jnp.integer) else 1))
    else:
        node = 2 * max(4, size) + 8 * ("reset" in plan.operands)
    return 16 + math.prod(_with_rows(shape, plan.axis, _tile_edges(shape, plan) * 16 // 15)) * node


def _in_one_piece(operand: jax.Array, shape: Shape, axis: int) -> jax.Array:
    """Broadcast so that on each side of `axis`, the axes that it has are neighbours."""
    lengths = list(operand.shape)
    for side in (range(axis), range(axis + 1, len(shape))):
        if own := [a for a in side if lengths[a] != 1]:
            is_huge = least_size(tuple(shape[a] for a in side)) > MAX_INDICES
            for a in side if is_huge else range(own[0], own[-1]):
                lengths[a] = shape[a]
    return jnp.broadcast_to(operand, lengths)


def _call_kernels(o: Operands, plan: ScanPlan, sums_shape: Shape | None = None) -> list[jax.Array]:
    shape, plan = o.x.shape, plan.taking(o)
    result = jax.ShapeDtypeStruct(shape, plan.dtype)
    scratch = jax.ShapeDtypeStruct((scratch_bytes(shape, plan),), np.uint8)
    options = {"axis": np.int64(plan.axis), "exclusive": plan.exclusive, "reverse": plan.reverse}
    if _is_plain_sum(plan):
        return [jax.ffi.ffi_call(SUM_TARGET, (result, scratch))(o.x, **options)[0]]
    options |= {"initial": o.initial is not None, "reset": o.reset is not None}
    results = [result] * (1 + (plan.operator == "linear_gradient"))
    if sums_shape:
        results.append(jax.ShapeDtypeStruct(sums_shape, wide_dtype(plan.dtype)))
    call = jax.ffi.ffi_call(TARGET, [scratch, *results])
    operands = (_in_one_piece(x, shape, plan.axis) for x in o.given().values())
    return list(call(*operands, operator=plan.operator, **options)[1:])


def _has_kernels(dtype: np.dtype) -> bool:
    return bit_width(dtype) >= (16 if jnp.issubdtype(dtype, jnp.floating) else 8)


def _without_reset_initial(o: Operands, plan: ScanPlan) -> Operands:
    """The kernels read resets between rows only. `plan` is that of the scan from `o.initial`."""
    if o.initial is None or o.reset is None or plan.reverse:
        return o
    return o._replace(initial=filled(lax.index_in_dim(o.reset, 0, plan.axis), 0, o.initial))


def _scan(o: Operands, plan: ScanPlan) -> jax.Array:
    dtype = plan.dtype
    if jnp.issubdtype(dtype, jnp.complexfloating) and plan.operator in ("max", "min", "logsumexp"):
        return xla.scan_operands(o, plan)
    if _has_kernels(dtype):
        return _call_kernels(_without_reset_initial(o, plan), plan)[0]
    wide = wide_dtype(dtype)
    gate = None if o.gate is None else o.gate.astype(wide)
    y = _scan(o._replace(x=o.x.astype(wide), gate=gate), replace(plan, dtype=wide))
    if plan.exclusive:  # The wide type's identity may be out of range.
        operator = OPERATORS[plan.operator]
        y = operator.merge(operator.neutral_row(dtype)[0], y)
    return y.astype(dtype)


def _first_shared_axis(o: Operands, axis: int) -> int:
    """The first of the last axes, along all of which the gate is broadcast."""
    return 1 + max(a for a, length in enumerate(o.gate.shape) if length != 1 or a == axis)


def _bundle(o: Operands, axis: int) -> int:
    shared = o.x.shape[_first_shared_axis(o, axis) :]
    columns = math.prod(n for n in shared if not jax.export.is_symbolic_dim(n))
    return math.gcd(columns, MAX_BUNDLE_BYTES // o.x.dtype.itemsize)


def _gradient_by_bundles(o: Operands, plan: ScanPlan) -> tuple[jax.Array, jax.Array]:
    shape, bundle, shared = o.x.shape, _bundle(o, plan.axis), _first_shared_axis(o, plan.axis)
    sums_shape = (*shape[: plan.axis + 1], math.prod(shape[plan.axis + 1 :]) // bundle)
    bundles = plan.of("linear_gradient_bundles")
    in_b, sums = _call_kernels(o._replace(initial=None), bundles, sums_shape)
    sums = sums.reshape(*shape[:shared], -1, *o.gate.shape[shared + 1 :])
    in_a = derivatives.summed_to(o.gate.shape, sums)
    if o.initial is None:
        return in_b, in_a
    forward = plan.transpose()
    terms = first_row(in_b, forward).astype(in_a.dtype) * o.initial
    first = derivatives.summed_to(_with_rows(o.gate.shape, plan.axis, 1), terms)
    return in_b, jnp.where(is_first(in_a, forward), first, in_a)


def _linear_gradient(o: Operands, plan: ScanPlan) -> tuple[jax.Array, jax.Array]:
    if _has_kernels(plan.dtype):
        taken = _without_reset_initial(o, plan.transpose())
        if (o.gate.shape, o.gate.dtype) == (o.x.shape, o.x.dtype):
            in_b, in_a = _call_kernels(taken, plan)
            return in_b, in_a
        if o.gate.shape[plan.axis] == 1:
            sums_shape = _with_rows(o.x.shape, plan.axis, _tile_edges(o.x.shape, plan) + 1)
            in_b, sums = _call_kernels(taken, plan.of("linear_gradient_sums"), sums_shape)
            return in_b, derivatives.summed_to(o.gate.shape, sums)
        if _bundle(o, plan.axis) >= FEWEST_BUNDLED_COLUMNS:
            return _gradient_by_bundles(taken, plan)
    return derivatives.linear_gradient(Steps(_scan), o, plan)


def scan(*arguments: Any) -> Results:
    *arrays, plan = arguments
    run = _linear_gradient if plan.operator == "linear_gradient" else _scan
    return run(plan.unpack(arrays), plan)
