"""Every back end against PyTorch in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.nn import functional

import jaxops
from jaxops._head import sliced
from tests.head.reference import assert_agrees, check, in_pytorch, operands, ours
from tests.reference import as_torch

FIRST = {"class_axis": 1}
CASES = {
    "image": ((2, 4, 5, 11), (9, 16), "bfloat16", {"ignore_index": 3, "label_smoothing": 0.1}),
    "volume": ((1, 3, 2, 3, 2), (5, 4, 6), "float32", FIRST | {"align_corners": True}),
    # No CUDA kernel takes the next ones.
    "float64 line": ((2, 3, 5), (11,), "float64", FIRST),
    "cubic, up and down": ((1, 4, 13, 3), (9, 4), "float16", {"method": "cubic"}),
    "huge ratio": ((1, 2, 2), (700,), "float32", {}),
}


@pytest.mark.parametrize("case", CASES)
def test_loss_gradient_and_argmax(run, case):
    shape, size, dtype, options = CASES[case]
    check(run, operands(shape, size, dtype, options.get("class_axis", -1)), **options)


def test_the_reference_is_pytorchs_own_call():
    """The other tests resize one axis after another, and pick out the labels that count."""
    arrays = logits, labels, _ = operands((2, 5, 3, 4), (7, 9), "float64", class_axis=1)
    options = {"ignore_index": 2, "label_smoothing": 0.3}
    large = functional.interpolate(as_torch(logits), labels.shape[1:], mode="bilinear")
    loss = functional.cross_entropy(large, torch.tensor(labels).long(), reduction="none", **options)
    np.testing.assert_allclose(in_pytorch(*arrays, **FIRST, **options).loss, loss, 1e-13)


@pytest.mark.parametrize(("like", "method"), [("jax", "cubic"), ("tensorflow1", "linear")])
def test_another_convention(kernels, like, method):
    logits, labels, _ = operands((1, 3, 4, 5), (8, 9))

    def both(x):
        large = jaxops.resize(x, (8, 9), method, like=like, backend="cuda")
        own = jnp.take_along_axis(jax.nn.log_softmax(large), labels[..., None], -1)[..., 0]
        return jaxops.resize_cross_entropy(x, labels, method, like=like, backend="cuda"), -own

    np.testing.assert_allclose(*kernels(both, logits), atol=1e-5)


def odd_logits():
    """A kind of trouble in each image, for 11 classes."""
    logits, labels, cotangent = operands((9, 4, 5, 11), (12, 10))
    logits[0] *= 30
    logits[1] -= 500
    logits[2, ..., [0, 1, 2, 3, 4, 9]] = -np.inf
    logits[3, 1, 2, 4] = -np.inf
    logits[3, 3, 0] = -np.inf
    logits[4, 1, 1, 7] = np.nan
    logits[5, 2, 3, 10] = np.inf
    logits[6, ..., 5] = -1e9
    labels[6] %= 5
    labels[7, :6] = 255
    logits[7, 0] = np.nan
    cotangent[8, 4, 4] = np.nan
    return logits, labels, cotangent


def check_odd_logits(run, smoothing):
    """At a ratio of 3, a third of the rows have a zero weight."""
    arrays, options = odd_logits(), {"ignore_index": 255, "label_smoothing": smoothing}
    actual = run(ours(run.backend, **options), *arrays)
    for image in range(len(arrays[0])):
        part = [x[image : image + 1] for x in arrays]
        expected = in_pytorch(*part, **options)
        assert_agrees(type(actual)(*(x[image : image + 1] for x in actual)), expected, part[0])
    assert np.isfinite(actual.gradient[[0, 1, 2, 6, 7]]).all()
    assert 0 < np.isnan(actual.gradient[4]).mean() < 0.5


def test_logits_that_are_large_or_not_finite(run, monkeypatch):
    monkeypatch.setattr(sliced, "LEAST_SLICE", 4 * 9 * 12 * 10)  # 4 classes.
    check_odd_logits(run, smoothing=0.25)


def test_such_logits_without_smoothing(kernels):
    check_odd_logits(kernels, smoothing=0)


@pytest.mark.optimized
def test_huge_logits_keep_their_probabilities(run):
    """Their log-sum-exp is their maximum, whatever the other classes hold."""
    logits, labels, cotangent = operands((4, 2, 3, 5), (8, 6))
    logits[0] *= 1e30
    logits[1] = 2.0**100
    logits[2] = -(2.0**127)
    logits[3, ..., :2] = 2.0**30
    actual = run(ours(run.backend), logits, labels, cotangent)
    expected = in_pytorch(logits, labels, cotangent)
    np.testing.assert_allclose(actual.loss[0], expected.loss[0], atol=1e25)
    np.testing.assert_allclose(actual.loss[1:], expected.loss[1:], 1e-6)
    np.testing.assert_allclose(actual.gradient, expected.gradient, atol=1e-5)
    np.testing.assert_array_equal(actual.classes, expected.classes.argmax(1))


@pytest.mark.optimized
def test_a_certain_label_costs_nothing(run):
    """With one class, and with one that is far ahead. Rounding never makes a loss negative."""
    logits, labels, _ = operands((2, 3, 4, 3), (7, 9))
    logits[..., 0] += np.float32([50, 400])[:, None, None]

    def losses(x):
        return [
            jaxops.resize_cross_entropy(y, 0 * labels, backend=run.backend) for y in (x, x[..., :1])
        ]

    assert not np.any(run(losses, logits))


def test_the_first_of_equal_classes_wins(run, monkeypatch):
    monkeypatch.setattr(sliced, "LEAST_SLICE", 3 * 12 * 20)
    logits = np.random.default_rng(0).integers(0, 2, (1, 3, 5, 70)).astype(jnp.bfloat16)
    classes = run(lambda x: jaxops.resize_argmax(x, (12, 20), backend=run.backend), logits)
    large = functional.interpolate(as_torch(logits).movedim(-1, 1), (12, 20), mode="bilinear")
    assert ((large == large.amax(1, True)).sum(1) > 1).float().mean() > 0.5
    np.testing.assert_array_equal(classes, large.argmax(1))


LABELS = {
    "int4": (-8, 7),
    "uint8": (255, 6),
    "int16": (-100, -1),
    "int32": (-(2**31), 2**31 - 1),
    "uint32": (2**32 - 1, 2**31 + 1),
    "int64": (2**40 + 1, 2**32 + 2),
    "uint64": (2**64 - 1, 2**63),
}


@pytest.mark.parametrize("dtype", LABELS)
def test_labels_of_any_type_ignored_and_out_of_range(kernels, dtype):
    """As int32, the wide ones would name a class."""
    (ignored, wrong), (logits, labels, cotangent) = LABELS[dtype], operands((1, 3, 5), (8,))
    given = np.array([[ignored, wrong, 5, *labels[0, 3:].tolist()]], jnp.dtype(dtype))
    actual = kernels(ours("cuda", ignore_index=ignored), logits, given, cotangent)
    labels[0, :3] = -1
    expected = in_pytorch(logits, labels, cotangent, ignore_index=-1)
    expected.loss[0, 1:3] = np.nan
    assert_agrees(actual, expected, logits)


def test_labels_out_of_range(run):
    """An `ignore_index` that the labels' dtype cannot hold matches none of them."""
    logits, labels, _ = operands((1, 3, 5), (4,))
    labels = np.uint8([[156, 5, 255, 4]])

    def loss(x, labels):
        return jaxops.resize_cross_entropy(x, labels, ignore_index=-100, backend=run.backend)

    assert np.isnan(run(loss, logits, labels)).tolist() == [[True, True, True, False]]


@pytest.mark.parametrize(("shape", "size"), [((0, 3, 4, 5), (6, 8)), ((2, 0, 4, 5), (0, 8))])
def test_empty(shape, size):
    actual = jax.jit(ours(None))(*operands(shape, size))
    pixels = (shape[0], *size)
    assert [(x.shape, x.dtype.name) for x in actual] == [
        (pixels, "float32"),
        (shape, "float32"),
        (pixels, "int32"),
    ]


def test_xla_needs_a_tenth_of_the_large_logits(xla):
    shape = (4, 128, 128, 150)
    arrays = [(shape, "float32"), ((4, 512, 512), "int32"), ((4, 512, 512), "float32")]
    specs = [jax.ShapeDtypeStruct(*array) for array in arrays]
    program = xla.compile(ours("xla"), *specs)
    assert program.memory_analysis().temp_size_in_bytes < 4 * 150 * 512 * 512 * 4 / 10
