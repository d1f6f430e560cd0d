"""Against TensorFlow itself: `make test-tensorflow`."""

import inspect
import itertools
from functools import partial

import jax
import numpy as np
import pytest
import tensorflow as tf

from jaxops import compat
from jaxops.conventions import TensorFlow1
from tests.resize import frameworks
from tests.resize.presets import Preset, check_weights, presets, size_pairs

METHODS = [value for name, value in vars(tf.image.ResizeMethod).items() if name.isupper()]

# TensorFlow rounds positions to float32, which below 128 is an error of up to 2**-17 a step.
TOLERANCE = 2e-5


def image(shape, dtype="float32"):
    return (255 * np.random.default_rng(0).random(shape)).astype(dtype)


def assert_same(ours, theirs):
    theirs = theirs.numpy()
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=255 * TOLERANCE)


@pytest.mark.parametrize("preset", list(presets("tensorflow", "tensorflow1")), ids=str)
def test_weights(preset):
    check_weights(preset, size_pairs(400), TOLERANCE)


@pytest.mark.parametrize("method", ["nearest", "linear", "cubic"])
def test_weights_of_the_old_ops_with_half_pixels(method):
    preset = Preset(TensorFlow1(half_pixel_centers=True), method, {})
    theirs = partial(frameworks.tensorflow1, half_pixel_centers=True)
    check_weights(preset, size_pairs(100), TOLERANCE, theirs)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(compat.tf_resize, tf.image.resize), (compat.tf1_resize, tf.compat.v1.image.resize)],
)
def test_the_signature_starts_as_tensorflows(ours, theirs):
    def defaults(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    assert defaults(ours)[: len(defaults(theirs))] == defaults(theirs)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_all_eight_methods(method, antialias):
    assert len(METHODS) == 8
    for x, size in [
        (image((2, 31, 17, 3)), (12, 40)),
        (image((9, 8, 1), "uint8"), (9, 8)),
        (image((9, 8, 1), "float64"), (9, 5)),
        (image((9, 8, 1), "float16"), (20, 8)),
    ]:
        assert_same(
            *(f(x, size, method, False, antialias) for f in (compat.tf_resize, tf.image.resize))
        )


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("method", range(4))
def test_tensorflow_1(method, align_corners):
    x = image((2, 33, 17, 3), "uint8")
    for size, keeps_ratio in itertools.product([(12, 40), (33, 17), (33, 40)], [False, True]):
        arguments = x, size, method, align_corners, keeps_ratio
        assert_same(compat.tf1_resize(*arguments), tf.compat.v1.image.resize(*arguments))


def test_preserve_aspect_ratio():
    cases = np.random.default_rng(0).integers(8, 60, (400, 2, 2)).tolist()
    for shape, size in [((10, 20), (9, 5)), ((14, 20), (30, 5)), *cases]:
        x, options = image((*shape, 1)), {"size": size, "preserve_aspect_ratio": True}
        ours = jax.eval_shape(partial(compat.tf_resize, **options), x)
        assert ours.shape == tuple(tf.image.resize(x, **options).shape)


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"area"}))  # Area has no gradient there.
def test_gradients(method):
    x, cotangent = tf.constant(image((1, 13, 9, 2))), image((1, 6, 20, 2))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.image.resize(x, (6, 20), method)
    _, pullback = jax.vjp(lambda x: compat.tf_resize(x, (6, 20), method), x.numpy())
    assert_same(pullback(cotangent)[0], tape.gradient(y, x, tf.constant(cotangent)))
