"""The single custom calls that can make up a resize, and the time of every kernel on each."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np

from benchmarks.contenders import COMPILING_THREADS
from benchmarks.gpu_clock import kernel_microseconds
from benchmarks.jax_functions import with_jaxops
from benchmarks.operands import jax_call
from benchmarks.workloads import ResizeWorkload
from jaxops._core import extension
from jaxops._core.dtypes import sum_dtype
from jaxops._resize import cuda_choice, cuda_line, cuda_tables
from jaxops._resize.plan import ResizePlan, tables_built_once
from jaxops._resize.primitive import resize_p

REPEATS = 3


def _plans_in(jaxpr: jax.extend.core.Jaxpr) -> Iterator[ResizePlan]:
    for equation in jaxpr.eqns:
        if equation.primitive is resize_p:
            yield equation.params["plan"]
        elif "jaxpr" in equation.params:
            yield from _plans_in(equation.params["jaxpr"].jaxpr)


def plan_of(w: ResizeWorkload, direction: str) -> ResizePlan:
    x = jax.ShapeDtypeStruct(w.shape, jnp.float32)
    (plan,) = _plans_in(jax.make_jaxpr(partial(with_jaxops("xla"), w=w))(x).jaxpr)
    return plan if direction == "forward" else plan.transpose()


def calls_of(w, direction):
    plan, shape, dtype = plan_of(w, direction), tuple(w.operand_shape(direction)), jnp.dtype(w.dtype)
    if not plan.axes:
        return
    rows = max(max(a.sampling.stored_size.rows, a.sampling.stored_size.columns) for a in plan.axes)
    if rows <= 2**20:
        yield "whole", shape, plan, dtype, dtype
    if len(plan.axes) == 1 and cuda_line.attributes_of(plan.axes[0]):
        yield "line", shape, plan, dtype, dtype
    if len(plan.axes) == 3 and not plan.moves_bits:
        axes = sorted(plan.axes, key=lambda a: a.outputs / a.inputs)
        for count in (1, 2):
            first, last = ResizePlan.of(axes[:count]), ResizePlan.of(axes[count:])
            mid = first.output_shape(shape)
            wide = sum_dtype(dtype)
            if 2 * np.prod(mid) * wide.itemsize < 1.0 * w.bytes_moved("gradient"):
                yield f"first{count}", shape, first, dtype, wide
                yield f"last{count}", mid, last, wide, dtype


@tables_built_once()
def prepare(role, shape, plan, dtype, result):
    with jax.enable_x64(True):
        if role == "line":
            out = jax.ShapeDtypeStruct(plan.output_shape(shape), dtype)
            attributes = cuda_line.attributes_of(plan.axes[0])
            f = lambda x: jax.ffi.ffi_call(cuda_line.TARGET, out)(x, **attributes)
            found = [("long_axis", "")]
        else:
            f = lambda x: cuda_tables.call(x, plan, result)
            found = [c[:2] for c in cuda_choice.candidates(shape, plan, dtype, result)]
        return jax.jit(f).lower(jax.ShapeDtypeStruct(shape, dtype)).compile(), found


def time_all(program, found):
    with jax.enable_x64(True):
        run = jax_call(program).run
        watch = extension.module().watch_resizes

        def forced(choice):
            watch(choice)
            return run()

        return kernel_microseconds([partial(forced, c) for c in found], REPEATS)
