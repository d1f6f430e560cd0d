"""Kinds of shapes on which the wrong kernel is from twice to twenty times as slow."""

import pytest

from tests import reference
from tests.resize.choices import choosing

# The shape, dtype, axes, size and method; then the kernel.
KINDS = {
    "tiny planes around an untouched axis": (
        ((2200, 4, 4, 4), "bfloat16", (1, 3), (8, 8), "linear"),
        "expand",
    ),
    "nearest of long ragged pixels": (((5, 87, 2004), "float16", (1,), (16,), "nearest"), "flat"),
    "nearest that skips inputs": (((300, 24, 39), "float16", (1, 2), (8, 8), "nearest"), "flat"),
    "nearest into tiny rows": (((300, 7, 8), "bfloat16", (1, 2), (21, 24), "nearest"), "stretch"),
    "one line of wide pixels": (((1, 1801, 285), "float32", (1,), (5403,), "linear"), "passes"),
    "short lines of bytes": (((81_000, 8), "uint8", (1,), (97,), "linear"), "passes"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_kernel_for_a_kind_of_shape(kernels, kind):
    (shape, dtype, axes, size, method), kernel = KINDS[kind]
    x = reference.random(shape, dtype)
    with choosing(kernel):
        y = kernels.forward(x, size, method, axes=axes)
    reference.assert_rounded_once(y, reference.resize(x, size, method, axes=axes), dtype)
