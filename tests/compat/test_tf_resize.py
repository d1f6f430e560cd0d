"""What needs no TensorFlow. tests/tensorflow compares with it."""

import numpy as np
import pytest
from PIL import Image

from jaxops import compat

RAMP = np.uint8([0, 3, 6]).reshape(1, 3, 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 0.75, 2.25, 3.75, 5.25, 6]),
        ({"half_pixel_centers": False}, [0, 1.5, 3, 4.5, 6, 6]),
        ({"align_corners": True}, [0, 1.2, 2.4, 3.6, 4.8, 6]),
        ({"align_corners": True, "half_pixel_centers": False}, [0, 1.2, 2.4, 3.6, 4.8, 6]),
    ],
)
def test_the_three_grids(run, options, expected):
    y = run(lambda x: compat.tf_resize(x, (1, 6), **options, backend=run.backend), RAMP)
    assert y.dtype == np.float32
    np.testing.assert_allclose(y.ravel(), expected, 1e-6)


@pytest.mark.parametrize("method", ["nearest", "NEAREST", 1])
def test_nearest_keeps_the_dtype(method):
    assert compat.tf_resize(RAMP, 4, method).dtype == np.uint8


def test_preserve_aspect_ratio():
    assert compat.tf_resize(np.ones((2, 10, 25, 1)), (8, 8), "area", True).shape == (2, 3, 8, 1)


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (RAMP[0], {}, r"shape \(3, 1\).*3 or 4 dimensions"),
        (RAMP[:0], {}, "at least one pixel"),
        (RAMP, {"size": (1, 2, 3)}, "3 entries. Give 2"),
        (RAMP, {"size": (0, 2)}, "at least 1"),
        (RAMP, {"size": (1, 1), "preserve_aspect_ratio": True}, "from length 1 to 0"),
        (RAMP, {"method": "gausian"}, "Did you mean 'gaussian'"),
        (RAMP, {"method": "lanczos3", "align_corners": True}, "no method 'lanczos3'.*'area'"),
        (RAMP, {"antialias": True, "half_pixel_centers": False}, "no antialias"),
        (RAMP, {"align_corners": True, "half_pixel_centers": True}, "Drop one"),
    ],
)
def test_bad_arguments(images, options, message):
    with pytest.raises(ValueError, match=message):
        compat.tf_resize(images, **{"size": (4, 4)} | options)


def test_complex_images_are_refused():
    with pytest.raises(TypeError, match=r"complex64.*method='nearest'"):
        compat.tf_resize(RAMP.astype(np.complex64), (4, 4))


@pytest.mark.parametrize("method", range(4))
def test_tensorflow_1_returns_images_that_have_the_size(method):
    np.testing.assert_array_equal(compat.tf1_resize(RAMP, (1, 3), method), RAMP, strict=True)
    assert compat.tf1_resize(RAMP, (5, 3), method, False, True).dtype == np.uint8


def test_tensorflow_1_takes_align_corners_fourth():
    expected = {False: [0, 1.5, 3, 4.5, 6, 6], True: [0, 1.2, 2.4, 3.6, 4.8, 6]}
    for align_corners, values in expected.items():
        y = compat.tf1_resize(RAMP, (1, 6), 0, align_corners)
        np.testing.assert_allclose(y.ravel(), np.float32(values), 1e-6, strict=True)


def test_another_frameworks_enum_is_not_read_as_a_number():
    with pytest.warns(UserWarning, match="comes from PIL"):
        y = compat.tf_resize(RAMP, (1, 6), Image.Resampling.BICUBIC)
    np.testing.assert_array_equal(y, compat.tf_resize(RAMP, (1, 6), "bicubic"))
