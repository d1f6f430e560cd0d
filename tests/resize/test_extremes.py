"""Extreme ratios: sums stay accurate, and time and memory stay in proportion to the job."""

import functools
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._resize import like_onnx, sampling
from jaxops.conventions import Onnx
from tests import reference
from tests.reference import assert_rounded_once, random
from tests.resize.presets import matrices, presets


def crop(start, end):
    return Onnx(coordinate_transformation_mode="tf_crop_and_resize", roi=(start, end))


def peak_bytes(run, action):
    # A back end's first use imports tens of megabytes.
    run.forward(np.ones(4, np.float32), 8, "linear")
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_long_mean_does_not_drift(run):
    np.testing.assert_allclose(run.forward(np.ones(10**6, np.float32), 1, "area"), 1, 1e-5)


def test_a_long_gradient_does_not_drift(run):
    gradient = run.gradient(np.full(200_000, 0.1, np.float32), (2,), 200_000, "nearest")
    np.testing.assert_allclose(gradient, 10_000, 1e-5)


def test_wide_bands_of_a_folded_table_keep_infinities_apart(run):
    x = random((301 * 40, 2), "float32")
    x[300, 0], x[-1, 1] = np.inf, np.nan
    expected = x.astype(float).reshape(40, 301, 2).mean(1)
    np.testing.assert_allclose(run.forward(x, 40, "area", axes=0), expected, atol=1e-6)


def test_wide_bands_give_pytorchs_numbers(run):
    x, options = random((2, 701)), {"size": (3,), "axes": [1], "antialias": True}
    assert_rounded_once(run.forward(x, **options), reference.resize(x, **options), "float64")


@pytest.mark.parametrize("preset", list(presets()), ids=str)
def test_a_band_weighed_in_pieces_has_the_same_weights(preset, monkeypatch):
    whole = matrices((41, 5), (3, 8), **preset.options)
    monkeypatch.setattr(sampling, "WIDE_BAND", 3)
    for ours, expected in zip(matrices((41, 5), (3, 8), **preset.options), whole, strict=True):
        np.testing.assert_allclose(ours, expected, 0, 1e-14)


@pytest.mark.parametrize("backend", ["xla", "pallas"])
def test_lowering_one_wide_row_takes_a_few_times_its_memory(request, backend):
    run, x = request.getfixturevalue(backend), jax.ShapeDtypeStruct((200_000,), np.float32)
    function = jax.jit(lambda x: run.resize(x, 1, "lanczos3", antialias=True))
    assert peak_bytes(run, lambda: function.lower(x)) < 64 * x.size


def test_a_table_that_cannot_fit_is_refused_unbuilt(run):
    x = jax.ShapeDtypeStruct((2**31 - (2**21 if run.backend == "pallas" else 1),), np.float32)

    def lower():
        for options in [
            {"size": 7, "method": "box", "like": "pillow"},
            {"size": 7, "method": "gaussian", "like": "tensorflow", "antialias": True},
            {"size": 1001, "method": "area", "like": "opencv"},
            {"size": 7, "method": "linear", "like": crop(0, 1), "antialias": True},
        ]:
            with pytest.raises(ValueError, match="needs tables of at least"):
                jax.jit(functools.partial(run.resize, **options)).lower(x)

    assert peak_bytes(run, lower) < 2**24


def test_the_gradient_of_a_small_crop_is_not_quadratic(run):
    pullback = run.pullback((10_000,), "float64", 10_000, "cubic", like=crop(0.5, 0.5003))
    cotangent, results = random(10_000), []
    assert peak_bytes(run, lambda: results.append(run(pullback, cotangent))) < 2**24
    (gradient,) = results
    assert 4 <= np.count_nonzero(gradient[4990:5010]) == np.count_nonzero(gradient) <= 8
    np.testing.assert_allclose(gradient.sum(), cotangent.sum())


def test_a_small_crop_has_the_numbers_of_the_whole_table(monkeypatch):
    def crops(x):
        resize = functools.partial(jaxops.resize, x, 150, axes=1)
        return [
            resize("cubic", antialias=True, like=crop(0.52, 0.5)),
            resize("linear", like=crop(-0.01, 0.03)),
            resize("nearest", like=crop(0.97, 1)),
        ]

    x = random((2, 200))
    sliced = jax.jit(crops)(x)
    monkeypatch.setattr(like_onnx, "_SMALL_CROP", np.inf)
    np.testing.assert_array_equal(sliced, jax.jit(lambda x: crops(x))(x))


@pytest.mark.parametrize(
    "op",
    [
        lambda x: jaxops.resize(x, (7, 9), "cubic", backend="xla"),
        lambda x: jaxops.resize(x, (7, 9), "nearest", backend="xla"),
        lambda x: jaxops.cumsum(jnp.resize(x, (7, 9, 2)), 1, backend="xla"),
    ],
    ids=["cubic", "nearest", "cumsum"],
)
def test_a_constant_is_not_evaluated_by_the_compiler(op):
    """XLA's evaluator takes seconds for a million elements."""
    constant = random((5, 5, 2), "float32")
    text = jax.jit(lambda: op(constant)).lower().compile().as_text()
    assert " gather(" in text or " reduce-window(" in text
