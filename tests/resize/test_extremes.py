"""Extreme ratios: sums stay accurate, and time and memory stay in proportion to the job."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._resize import like_onnx, sampling
from jaxops.conventions import Onnx
from tests import reference
from tests.reference import random
from tests.resize.presets import matrices, presets


def crop(start, end):
    return Onnx(coordinate_transformation_mode="tf_crop_and_resize", roi=(start, end))


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("shape", "size", "options"),
    [
        ((10**6,), (1,), {"method": "area"}),
        ((30_001, 4), (3,), {"method": "cubic", "antialias": True, "axes": 0}),
    ],
    ids=["line", "columns"],
)
def test_a_long_mean_does_not_drift(run, shape, size, options):
    y = run.forward(np.ones(shape, np.float32), size, **options)
    np.testing.assert_allclose(y, 1, 1e-5)


def test_a_long_gradient_does_not_drift(run):
    gradient = run.gradient(np.full(200_000, 0.1, np.float32), (2,), 200_000, "nearest")
    np.testing.assert_allclose(gradient, 10_000, 1e-5)


def test_wide_bands_of_a_folded_table_keep_infinities_apart(run):
    x = random((301 * 40, 2), "float32")
    x[300, 0], x[-1, 1] = np.inf, np.nan
    expected = x.astype(float).reshape(40, 301, 2).mean(1)
    np.testing.assert_allclose(run.forward(x, 40, "area", axes=0), expected, atol=1e-6)


def test_wide_bands_give_pytorchs_numbers(run):
    reference.check(run, (2, 701), "float32", (3,), "linear", axes=[1], antialias=True)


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
    assert peak_bytes(lambda: function.lower(x)) < 64 * x.size


@pytest.mark.parametrize(
    "options",
    [
        {"method": "box", "like": "pillow"},
        {"method": "gaussian", "like": "tensorflow", "antialias": True},
        {"method": "area", "like": "opencv", "size": 1001},
        {"method": "linear", "like": crop(0, 1), "antialias": True},
        {"method": "area"},
    ],
    ids=["box", "gaussian", "opencv", "crop", "area"],
)
def test_a_table_that_cannot_fit_is_refused_unbuilt(run, options):
    length = 2**31 - (2**21 if run.backend == "pallas" else 1)
    function = jax.jit(lambda x: run.resize(x, **{"size": 7} | options))

    def lower():
        with pytest.raises(ValueError, match="needs tables of at least"):
            function.lower(jax.ShapeDtypeStruct((length,), np.float32))

    assert peak_bytes(lower) < 2**24


@pytest.mark.parametrize("method", ["nearest", "cubic"])
def test_the_gradient_of_a_small_crop_is_not_quadratic(run, method):
    pullback = run.pullback((10_000,), "float64", 10_000, method, like=crop(0.5, 0.5003))
    cotangent, results = random(10_000), []
    assert peak_bytes(lambda: results.append(run(pullback, cotangent))) < 2**24
    (gradient,) = results
    assert 4 <= np.count_nonzero(gradient[4990:5010]) == np.count_nonzero(gradient) <= 8
    np.testing.assert_allclose(gradient.sum(), cotangent.sum())


def test_a_small_crop_has_the_numbers_of_the_whole_table(monkeypatch):
    def both_ways(x):
        results = []
        for bounds, options in [
            ((0.52, 0.5), {"method": "cubic", "antialias": True}),
            ((-0.01, 0.03), {"method": "linear"}),
            ((0.97, 1), {"method": "nearest"}),
        ]:
            y, pullback = jax.vjp(
                lambda x, b=bounds, o=options: jaxops.resize(x, 150, axes=1, like=crop(*b), **o), x
            )
            results += [y, *pullback(y)]
        return results

    x = random((2, 200))
    sliced = jax.jit(lambda x: both_ways(x))(x)
    monkeypatch.setattr(like_onnx, "_SMALL_CROP", np.inf)
    for ours, expected in zip(sliced, jax.jit(lambda x: both_ways(x))(x), strict=True):
        np.testing.assert_allclose(ours, expected, 0, 1e-12)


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
