"""Exact scales, and other frameworks' enums and constants as the method."""

from fractions import Fraction

import cv2
import jax
import numpy as np
import pytest
from PIL import Image

from jaxops._resize.conventions import CONVENTIONS
from tests.resize.presets import matrices, plan
from tests.resize.test_arguments import shape_after


@pytest.mark.parametrize("like", CONVENTIONS)
@pytest.mark.parametrize("method", ["nearest", "linear"])
def test_a_fraction_is_exact(like, method):
    for n, m in [(277, 224), (49, 1), (23, 13)]:
        (ours,) = matrices((n,), scale=[Fraction(m, n)], method=method, like=like)
        np.testing.assert_array_equal(ours, matrices((n,), m, method, like=like)[0], strict=True)


@pytest.mark.parametrize(
    ("member", "like", "owner"),
    [
        (Image.Resampling.BICUBIC, "torch", "pillow"),
        (Image.Resampling.BICUBIC, "opencv", "pillow"),
        (jax.image.ResizeMethod.CUBIC, "pillow", "jax"),
    ],
)
def test_an_enum_of_another_framework_warns(member, like, owner):
    with pytest.warns(UserWarning, match=f"numbers of like='{like}'.*like='{owner}'"):
        ours = plan((9,), 4, member, like=like)
    assert ours == plan((9,), 4, "cubic", like=like)


def test_integer_constants():
    for member in Image.Resampling:
        assert plan((9,), 4, member.value, like="pillow") == plan((9,), 4, member, like="pillow")
    for method in CONVENTIONS["opencv"].methods:
        number = np.int32(getattr(cv2, "INTER_" + method.upper().replace("-", "_")))
        assert plan((9,), 4, number, like="opencv") == plan((9,), 4, method, like="opencv")


@pytest.mark.parametrize(
    ("method", "like", "message"),
    [
        (3, "torch", "method=3 is a number.*like='pillow' or 'opencv'"),
        (7, "opencv", r"no method 7.*3 \(area\)"),
        (True, "pillow", "Unknown method True"),
    ],
)
def test_a_number_that_means_nothing(method, like, message):
    with pytest.raises(ValueError, match=message):
        shape_after((9,), 4, method, like=like)
