"""The kernel that resizes a box in shared memory, which sums narrow types on tensor cores."""

import jax.numpy as jnp
import numpy as np
import pytest

from tests import reference
from tests.resize.choices import choosing

# In each, the last tile along some axis moves back, and overlaps the one before it.
CASES = {
    "up and down": ((17, 203, 41, 1), (47, 211)),
    "two groups share their inputs": ((83, 131, 7, 1), (29, 101)),
    "several steps": ((1031, 2, 127, 1), (2, 9)),
    "too many taps to multiply": ((53, 5, 997, 1), (23, 31)),
}
OPTIONS = {"axes": (1, 2), "antialias": True}


def forward(kernels, x, size, method, **options):
    with choosing("passes"):
        return kernels.forward(x, size, method, **options)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "bfloat16", "float32"])
@pytest.mark.parametrize("case", CASES)
def test_sums_are_rounded_once_and_repeat(kernels, case, dtype):
    shape, size = CASES[case]
    x = reference.random(shape, dtype)
    y, again = (forward(kernels, x, size, "cubic", **OPTIONS) for _ in range(2))
    reference.assert_rounded_once(y, reference.resize(x, size, "cubic", **OPTIONS), dtype)
    assert y.tobytes() == again.tobytes()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("case", CASES)
def test_a_matrix_product_does_not_spread_nan(kernels, xla, case, dtype):
    """The matrix holds zeros for the inputs of a group's other outputs."""
    shape, size = CASES[case]
    x = reference.random(shape, dtype)
    x.flat[np.random.default_rng(0).integers(0, x.size, 3)] = [np.nan, np.inf, -np.inf]
    actual = forward(kernels, x, size, "linear", **OPTIONS).astype(np.float32)
    expected = xla.forward(x, size, **OPTIONS).astype(np.float32)
    assert 0 < np.isfinite(expected).mean() < 1
    np.testing.assert_allclose(actual, expected, float(jnp.finfo(dtype).eps), 1e-5)


def test_nearest_bytes_in_short_rows(kernels):
    x, size, axes = reference.random((151, 6, 7, 24), "uint8"), (53, 73, 6), (1, 2, 3)
    y = forward(kernels, x, size, "nearest", axes=axes)
    np.testing.assert_array_equal(y, reference.resize(x, size, "nearest", axes=axes))
