"""The benchmark's workloads, as programs to lower."""

from functools import partial

import jax
import jax.numpy as jnp
import pytest

import jaxops
from benchmarks import workloads

SECTIONS = ["resize", "cumsum", "depth_to_space", "as_strided"]

each_workload = pytest.mark.parametrize(
    ("section", "w"),
    [pytest.param(section, w, id=w.name) for section in SECTIONS for w in workloads.load(section)],
)


def _apply(section, w, backend, x):
    if section == "resize":
        flags = {"align_corners": w.align_corners, "antialias": w.antialias, "like": w.like}
        return jaxops.resize(x, w.size, w.method, axes=w.axes, **flags, backend=backend)
    if section == "cumsum":
        return jaxops.cumsum(x, w.axis, exclusive=w.exclusive, reverse=w.reverse, backend=backend)
    if section == "depth_to_space":
        layout = "NHWC" if w.layout == "last" else "NCHW"
        return jaxops.depth_to_space(x, w.block, layout=layout, order=w.order, backend=backend)
    return jaxops.as_strided(x, w.shape, w.strides, w.offset, backend=backend)


def program(section, w, direction, backend):
    """The function, and the type of its operand."""
    forward = partial(_apply, section, w, backend)
    x = jax.ShapeDtypeStruct(w.input_shape, jnp.dtype(w.dtype))
    if direction == "forward":
        return forward, x
    cotangent = jax.ShapeDtypeStruct(w.output_shape, x.dtype)
    return lambda y: jax.linear_transpose(forward, x)(y), cotangent
