"""A head in PyTorch, in float64, and the comparison of all three of ours with it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.nn.functional import cross_entropy

import jaxops
from tests import reference

LOSS_OPTIONS = ("ignore_index", "label_smoothing")


class Head(NamedTuple):
    loss: np.ndarray
    gradient: np.ndarray
    classes: np.ndarray


def operands(shape, size, dtype="float32", class_axis=-1, scale=3):
    """Logits, labels, and a cotangent for the loss."""
    pixels = (shape[0], *size)
    logits = (scale * reference.random(shape)).astype(jnp.dtype(dtype))
    labels = np.random.default_rng(1).integers(0, shape[class_axis], pixels, np.int32)
    return (
        logits,
        labels,
        reference.random(pixels, "float64" if dtype == "float64" else "float32", 2),
    )


def ours(backend, **options):
    """A function of `operands`."""
    resizing = {name: value for name, value in options.items() if name not in LOSS_OPTIONS}

    def head(logits, labels, cotangent):
        def loss(x):
            return jaxops.resize_cross_entropy(x, labels, **options, backend=backend)

        value, pull_back = jax.vjp(loss, logits)
        classes = jaxops.resize_argmax(logits, labels.shape[1:], **resizing, backend=backend)
        return Head(value, *pull_back(cotangent), classes)

    return head


def _resized_by_taps(x, size, **options):
    """PyTorch's weights, of which a zero is no tap. Its own resize makes NaN of 0 * inf."""
    for axis, m in enumerate(size, 2):
        matrix = reference.separable(torch.eye(x.shape[axis]).double(), [m], axes=[1], **options)
        inputs, outputs = (matrix.abs() > 1e-12).nonzero(as_tuple=True)
        terms = x.movedim(axis, -1)[..., inputs] * matrix[inputs, outputs]
        x = terms.new_zeros(*terms.shape[:-1], m).index_add(-1, outputs, terms).movedim(-1, axis)
    return x


def in_pytorch(logits, labels, cotangent, class_axis=-1, ignore_index=None, **options):
    """With the large logits, channels first, in place of their argmax."""
    x, size = reference.as_torch(logits).requires_grad_(), labels.shape[1:]
    smoothing, first = options.pop("label_smoothing", 0), x.movedim(class_axis, 1)
    if x.isfinite().all() and np.isfinite(cotangent).all():
        large = reference.separable(first, size, axes=range(2, x.ndim), **options)
    else:
        large = _resized_by_taps(first, size, **options)
    kept = torch.from_numpy(np.asarray(labels != ignore_index))
    target = torch.from_numpy(labels.astype(np.int64))[kept]
    loss = torch.zeros(labels.shape, dtype=torch.float64)
    pixels = large.movedim(1, -1)[kept]
    loss[kept] = cross_entropy(pixels, target, reduction="none", label_smoothing=smoothing)
    loss.backward(reference.as_torch(cotangent))
    return Head(loss.detach().numpy(), x.grad.numpy(), large.detach().numpy())


def assert_agrees(actual, expected, logits):
    """To the rounding of the large logits, which is that of float32 unless they are float64."""
    wide = np.float64 if logits.dtype == np.float64 else np.float32
    assert (actual.loss.dtype, actual.gradient.dtype) == (wide, logits.dtype)
    assert actual.classes.dtype == np.int32
    large = expected.classes
    error = 4 * np.finfo(wide).eps * np.abs(large[np.isfinite(large)]).max(initial=4)
    np.testing.assert_allclose(actual.loss, expected.loss, 8 * np.finfo(wide).eps, error)
    largest = np.abs(expected.gradient[np.isfinite(expected.gradient)]).max(initial=1)
    rounding = float(jnp.finfo(logits.dtype).eps) / 2
    gradient = actual.gradient.astype(np.float64)
    np.testing.assert_allclose(gradient, expected.gradient, rounding, min(error, 1e-3) * largest)
    # Another class may win only by rounding: never where the two are equal.
    chosen, best = np.take_along_axis(large, actual.classes[:, None], 1)[:, 0], large.max(1)
    close = (chosen < best) & (chosen >= best - error)
    assert ((actual.classes == large.argmax(1)) | close).all()


def check(run, arrays, **options):
    actual = run(ours(run.backend, **options), *arrays)
    assert_agrees(actual, in_pytorch(*arrays, **options), arrays[0])
    return actual
