"""The benchmarks compare like with like, and their meters can tell."""

import time

import jax
import numpy as np
import pytest

from benchmarks import scaling, workloads
from benchmarks.jax_functions import (
    jitted,
    random_array,
    with_jaxops,
    with_plain_jax,
    with_unfused_epilogue,
    with_unfused_head,
)
from tests.reference import random

SMALL = [w for s in workloads.FIXED for w in workloads.load(s, "small_workloads.toml")]


@pytest.mark.parametrize("w", SMALL, ids=lambda w: w.name)
def test_plain_jax_does_the_same_work_on_small_inputs(w):
    with jax.enable_x64(False), jax.numpy_dtype_promotion("standard"):
        x = random_array(w, "forward")
        ours, plain = (jitted(f, w, "forward")(x) for f in (with_jaxops("xla"), with_plain_jax))
    assert ours.dtype == plain.dtype
    tolerance = 2 if w.dtype == "bfloat16" and isinstance(w, workloads.ResizeWorkload) else 0.01
    np.testing.assert_allclose(np.float64(ours), np.float64(plain), rtol=1e-6, atol=tolerance)


def test_plain_jax_slices_a_crop():
    (w,) = (w for w in workloads.load("as_strided") if w.name == "crop")
    x = jax.ShapeDtypeStruct(w.input_shape, w.dtype)
    assert "stablehlo.slice" in jitted(with_plain_jax, w, "forward").lower(x).as_text()


def test_scaling_cases_grow_tenfold():
    for base, large in zip(scaling.cases(1, 1), scaling.cases(10, 1), strict=True):
        growth = large.bytes_moved("gradient") / base.bytes_moved("gradient")
        assert growth == pytest.approx(10, rel=1e-3), base.name


@pytest.mark.skipif(not scaling.PEAK_RESET.exists(), reason="needs Linux's peak of resident memory")
def test_memory_counts_though_it_is_freed_again():
    for mebibytes in (160, 40):
        _, growth = scaling.time_and_growth(
            lambda size=mebibytes * 2**20: np.ones(size, np.uint8).any(), time.process_time
        )
        assert growth / 2**20 == pytest.approx(mebibytes, abs=20)


@pytest.mark.parametrize("section", workloads.HEADS)
def test_an_unfused_head_does_the_same_work(section):
    (w,) = workloads.load(section, "small_workloads.toml")
    rng, direction = np.random.default_rng(0), w.directions[-1]
    operands = [(5 * rng.random(shape)).astype(dtype) for shape, dtype in w.operands(direction)]
    ours, *peers = (
        jitted(function, w, direction)(*operands)
        for function in (with_jaxops("xla"), with_plain_jax, with_unfused_head(gather=False))
    )
    np.testing.assert_allclose(peers, [ours, ours], atol=1e-4)


@pytest.mark.parametrize("section", ["resize_add", "resize_dtype"])
def test_an_unfused_epilogue_does_the_same_work(section):
    (w,) = workloads.load(section, "small_workloads.toml")
    operands = [random(shape, dtype) for shape, dtype in w.operands("forward")]
    functions = with_jaxops("xla"), with_plain_jax, with_unfused_epilogue
    with jax.numpy_dtype_promotion("standard"):
        ours, *peers = (jitted(function, w, "forward")(*operands) for function in functions)
    np.testing.assert_allclose(peers, [ours, ours], atol=1e-4)
    assert w.bytes_moved("forward") == sum(array.nbytes for array in (*operands, ours))
