"""Kinds of shapes on which an H100 runs any other kernel far more slowly."""

import math
from dataclasses import replace

import pytest

from jaxops._resize.cuda_call import estimate
from tests.resize.choices import call_for

# The shape, the result's shape, the dtype and the method; then the kernel.
KINDS = {
    "feature maps": (((16, 128, 128, 256), (16, 256, 256, 256), "bfloat16", "cubic"), "upsample"),
    "small ragged planes": (((178_571, 12, 14), (178_571, 24, 28), "float16", "linear"), "tile_up"),
    "photos": (((96, 1080, 1920), (96, 224, 224), "float32", "lanczos3"), "downsample"),
    "photos of bytes": (
        ((64, 1080, 1920, 3), (64, 224, 224, 3), "uint8", "cubic"),
        "downsample_u8",
    ),
    "nearest that skips inputs": (
        ((35, 2610, 2204), (35, 1305, 1102), "bfloat16", "nearest"),
        "nearest",
    ),
    "nearest of odd masks": (((1024, 257, 257), (1024, 513, 513), "uint8", "nearest"), "tile_up"),
    "one axis up and one down": (
        ((20, 456, 6851, 2), (20, 912, 703, 2), "float16", "cubic"),
        "passes",
    ),
    "thousands of taps": (((512, 20_000), (512, 4), "float32", "linear"), "fallback"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_kernel_for_a_kind_of_shape(emulated, kind):
    arguments, kernel = KINDS[kind]
    (best, _, _), *_ = estimate(call_for(*arguments).question())
    assert best[0] == kernel


@pytest.mark.parametrize("lines", [1, 2**12, 2**18])
def test_a_long_axis_that_no_tile_fits_has_an_estimate(emulated, lines):
    call = call_for((lines, 64, 2**16), (lines, 128, 2**16), "float32", "linear", antialias=False)
    assert 0 < replace(call, computes_taps=True).microseconds < math.inf
