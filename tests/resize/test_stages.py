"""Resizes that take several calls, with sums between them."""

import re

import jax
import numpy as np
import pytest

from jaxops._resize import cuda, cuda_stages
from tests import reference

NARROW = ["uint8", "float16", "bfloat16"]
ONE, TWO, STAGED = [cuda.TARGET], [cuda.TARGET] * 2, [cuda.STAGE_TARGET] * 2


def targets_in(text):
    return re.findall(r"custom_call @(jaxops_\w+)", text)


def targets_of(run, shape, dtype, size, method, **options):
    function = jax.jit(lambda x: run.resize(x, size, method, **options))
    return targets_in(function.lower(jax.ShapeDtypeStruct(shape, dtype)).as_text())


@pytest.mark.parametrize(
    ("shape", "size", "dtype", "expected"),
    [
        ((48, 48, 48), (8, 8, 8), "float32", ONE),  # Small.
        ((64, 64, 64), (8, 8, 8), "float32", TWO),  # Small, but with very wide bands.
        ((64, 64, 64), (8, 8, 8), "bfloat16", STAGED),
        ((240, 240, 240), (40, 40, 40), "float32", TWO),
        ((240, 240, 240), (40, 40, 40), "bfloat16", STAGED),
        ((240, 240, 240), (120, 120, 120), "float32", ONE),  # The intermediate would be large.
        ((60, 60, 60), (240, 240, 240), "float32", ONE),
        ((800, 80, 80), (100, 320, 320), "float32", TWO),
    ],
)
def test_when_a_volume_takes_two_calls(emulated, shape, size, dtype, expected):
    assert targets_of(emulated, shape, dtype, size, "cubic", antialias=True) == expected


@pytest.mark.parametrize(("method", "expected"), [("linear", ONE), ("cubic", TWO)])
def test_a_thicker_halo_is_worth_a_larger_intermediate(emulated, method, expected):
    shape, size = (240, 240, 240), (80, 80, 80)
    assert targets_of(emulated, shape, "float32", size, method, antialias=True) == expected


def test_sums_of_blocks_take_one_call(emulated):
    assert targets_of(emulated, (240, 240, 240), "float32", (40, 40, 40), "area") == ONE


@pytest.mark.parametrize("dtype", [*NARROW, "float32"])
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((2, 41, 67, 59, 1), (7, 9, 8)),
        ((2, 21, 33, 48, 16), (5, 4, 6)),
        ((3, 47, 9, 11, 3), (5, 31, 37)),
        ((1, 9, 61, 53, 5), (31, 7, 6)),
        ((131, 16, 16, 3, 1), (2, 2, 17)),
    ],
    ids=str,
)
def test_two_calls_round_once(kernels, monkeypatch, shape, size, dtype):
    monkeypatch.setattr(cuda_stages, "FEWEST_STAGED_ELEMENTS", 0)
    expected = STAGED if dtype in NARROW else TWO
    options = {"axes": (1, 2, 3), "antialias": True}
    assert targets_of(kernels, shape, dtype, size, "cubic", **options) == expected
    reference.check(kernels, shape, dtype, size, "cubic", **options)


@pytest.mark.parametrize("dtype", NARROW)
def test_seven_axes_need_no_conversion(kernels, dtype):
    shape, size, axes = (3, 2, 5, 2, 4, 2, 3), (4, 3, 2, 3, 3, 5, 2), range(7)
    expected = [cuda.STAGE_TARGET, cuda.TARGET, cuda.STAGE_TARGET]
    assert targets_of(kernels, shape, dtype, size, "linear", axes=axes) == expected
    reference.check(kernels, shape, dtype, size, axes=axes)


def test_an_export_needs_no_stage_target(emulated):
    function = jax.jit(lambda x: emulated.resize(x, (8, 8, 8), "cubic", antialias=True))
    x = reference.random((64, 64, 64), "bfloat16")
    assert targets_in(function.lower(x).as_text()) == STAGED
    allowed = [jax.export.DisabledSafetyCheck.custom_call(cuda.TARGET)]
    exported = jax.export.export(function, platforms=["cpu"], disabled_checks=allowed)(x)
    assert targets_in(exported.mlir_module()) == TWO
    expected = reference.resize(x, (8, 8, 8), "cubic", axes=(0, 1, 2), antialias=True)
    reference.assert_rounded_once(np.asarray(exported.call(x)), expected, "bfloat16")
