"""Every preset on every back end, against the matrices that test_conventions.py checks."""

import jax
import numpy as np
import pytest

from jaxops.conventions import Onnx
from tests.reference import assert_rounded_once, random
from tests.resize.presets import distinct, matrices, presets

# An enlargement, a thumbnail and one of each.
CASES = [((11, 13), (25, 20)), ((37, 45), (10, 12)), ((9, 31), (21, 13))]


def blended(down, x, across):
    return np.einsum("ih,nhwc,jw->nijc", down, x.astype(np.float64), across, optimize=True)


@pytest.mark.parametrize("preset", distinct(presets(), CASES), ids=str)
def test_forward_and_gradient(run, preset):
    # XLA and Pallas take long to compile each size. The last case both grows and shrinks.
    cases = CASES if run.backend == "cuda" else CASES[-1:]
    images = [random((2, *shape, 3), "float32") for shape, _ in cases]
    cotangents = [random((2, *size, 3), "float32", seed=1) for _, size in cases]

    def both_ways(x, cotangent):
        y, pullback = jax.vjp(lambda x: run.resize(x, cotangent.shape[1:3], **preset.options), x)
        return y, pullback(cotangent)[0]

    results = run(lambda *operands: list(map(both_ways, *operands)), images, cotangents)
    for case, x, cotangent, (y, gradient) in zip(cases, images, cotangents, results, strict=True):
        down, across = matrices(*case, **preset.options)
        assert_rounded_once(y, blended(down, x, across), "float32")
        assert_rounded_once(gradient, blended(down.T, cotangent, across.T), "float32")


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", ["uint8", "bfloat16"])
@pytest.mark.parametrize(
    ("like", "method"), [("pillow", "lanczos3"), ("jax", "lanczos5"), ("opencv", "area")]
)
def test_thumbnails_of_narrow_types(run, like, method, dtype):
    x, options = random((1, 135, 240, 3), dtype), {"like": like, "antialias": like == "jax"}
    down, across = matrices((135, 240), (28, 28), method, **options)
    y = run.forward(x, (28, 28), method, **options)
    assert_rounded_once(y, blended(down, x, across), dtype)


@pytest.mark.parametrize(("like", "method"), [("pillow", "lanczos3"), ("torch", "area")])
def test_folded_tables(run, like, method):
    x = random((1, 2, 4410, 1), "float32")
    down, across = matrices((2, 4410), (2, 480), method, like=like)
    y = run.forward(x, (2, 480), method, like=like)
    assert_rounded_once(y, blended(down, x, across), "float32")


@pytest.mark.optimized
def test_lanczos_zeros_are_no_taps(run):
    """Tripling puts every third output on an input, where all other weights are exactly zero."""
    x = np.zeros(20, np.float32)
    x[10] = np.nan
    y = run.forward(x, 60, "lanczos3", like="jax", antialias=True)
    np.testing.assert_array_equal(np.isnan(y[1::3]), np.isnan(x))


@pytest.mark.optimized
def test_nearest_moves_bits_beside_axes_that_stay(run):
    x = random((2, 3, 4, 5, 4), "uint8").view(np.float32)[..., 0]
    x.view(np.uint32)[0, 0] = 0xFFC12345
    y = run.forward(x, method="nearest", scale=(1, 1, 2, 1), axes=range(4), like=Onnx())
    np.testing.assert_array_equal(y.view(np.uint32), x.view(np.uint32).repeat(2, 2))
