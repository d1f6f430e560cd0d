"""Lowering for an NVIDIA GPU needs none, and finds most of what Triton would refuse."""

from functools import partial

import jax
import jax.numpy as jnp
import pytest

import jaxops
from benchmarks import workloads
from tests.runner import compiled_pallas_calls, lowered_for_cuda

SECTIONS = ["resize", "cumsum", "depth_to_space", "as_strided"]


def kernels_for_cuda(function, *args):
    return compiled_pallas_calls(lowered_for_cuda(function, *args))


def apply(section, w, x):
    if section == "resize":
        flags = {"align_corners": w.align_corners, "antialias": w.antialias, "like": w.like}
        return jaxops.resize(x, w.size, w.method, axes=w.axes, **flags, backend="pallas")
    if section == "cumsum":
        return jaxops.cumsum(x, w.axis, exclusive=w.exclusive, reverse=w.reverse, backend="pallas")
    if section == "depth_to_space":
        layout = "NHWC" if w.layout == "last" else "NCHW"
        return jaxops.depth_to_space(x, w.block, layout=layout, order=w.order, backend="pallas")
    return jaxops.as_strided(x, w.shape, w.strides, w.offset, backend="pallas")


@pytest.mark.parametrize(
    ("section", "w"),
    [pytest.param(section, w, id=w.name) for section in SECTIONS for w in workloads.load(section)],
)
def test_no_workload_is_declined(section, w):
    x = jax.ShapeDtypeStruct(w.input_shape, jnp.dtype(w.dtype))
    forward = partial(apply, section, w)
    assert kernels_for_cuda(forward, x) > 0
    if "gradient" in w.directions:
        cotangent = jax.ShapeDtypeStruct(w.output_shape, x.dtype)
        assert kernels_for_cuda(lambda y: jax.linear_transpose(forward, x)(y), cotangent) > 0


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int64", "float8_e5m2", "float16", "float64"]
)
def test_types_that_the_workloads_lack(dtype):
    def moves(x):
        y = jaxops.resize(x, (70, 90), "nearest", backend="pallas")
        return jaxops.as_strided_scatter(y, x, x.shape, (1, 90), backend="pallas")

    x = jax.ShapeDtypeStruct((40, 50), jnp.dtype(dtype))
    assert kernels_for_cuda(moves, x) == 2
    if dtype != "float8_e5m2":
        assert kernels_for_cuda(lambda x: jaxops.cumsum(x, 0, backend="pallas"), x) == 1
    if dtype not in ("bool", "int64", "float8_e5m2"):
        assert kernels_for_cuda(lambda x: jaxops.resize(x, (9, 70), backend="pallas"), x) == 1


def test_looped_and_folded_tables():
    def resize(size, **options):
        return lambda x: jaxops.resize(x, (size,), **options, backend="pallas")

    x = jax.ShapeDtypeStruct((441_000,), jnp.float32)
    assert kernels_for_cuda(resize(100, antialias=True), x) == 1
    assert kernels_for_cuda(resize(480_000), x) == 1
