"""What ONNX's own node cases leave out, against its reference evaluator."""

import jax
import numpy as np
import pytest
from jax.test_util import check_grads

from jaxops import compat
from jaxops.conventions import Onnx
from tests.reference import random
from tests.resize.frameworks import onnx_node

CROP = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}

ROIS = {
    "inside": [0.31, 0.2, 0.8, 0.55],
    "beyond both ends": [-0.4, 0.3, 1.3, 1.6],
    "reversed": [1, 0.9, 0, 0.2],
    "reversed and beyond": [1.4, 0.5, 0.3, -0.7],
    "wholly outside": [0.2, 1.5, 0.8, 2.5],
    "a point": [0.5, 0.3, 0.5, 0.3],
}


@pytest.mark.parametrize("roi", ROIS)
@pytest.mark.parametrize(
    "options",
    [{"mode": "nearest"}, {"mode": "cubic", "antialias": 1, "exclude_outside": 1}],
    ids=lambda options: options["mode"],
)
def test_crops_and_their_adjoints(run, roi, options):
    x, cotangent = random((2, 23, 9, 3)), random((2, 10, 14, 3), seed=1)
    options = CROP | options | {"roi": np.array(ROIS[roi]), "sizes": [10, 14], "axes": (1, 2)}

    def both_ways(x, cotangent):
        y, pullback = jax.vjp(lambda x: compat.onnx_resize(x, **options, backend=run.backend), x)
        return y, pullback(cotangent)[0]

    y, gradient = run(both_ways, x, cotangent)
    expected = onnx_node(x, **options)
    np.testing.assert_allclose(y, expected, rtol=0, atol=1e-5)
    linear_part = y - onnx_node(np.zeros_like(x), **options)
    np.testing.assert_allclose(np.vdot(x, gradient), np.vdot(linear_part, cotangent), atol=1e-11)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_rois_rounding_decides_what_is_outside(dtype):
    x = np.arange(1.0, 12)
    for start in (0.1, 0.2, 0.4, 0.7, 0.9):
        for m in (1, 7):
            options = CROP | {"roi": np.array([start, 1], dtype), "sizes": [m]}
            np.testing.assert_array_equal(compat.onnx_resize(x, **options), onnx_node(x, **options))


def test_a_reversed_roi_of_the_same_length_flips():
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    y = compat.onnx_resize(x, [0, 1, 1, 0], sizes=x.shape, **CROP)
    np.testing.assert_array_equal(y, x[:, ::-1])


@pytest.mark.parametrize(("value", "stored"), [(300.0, 255), (-1.0, 0), (2.6, 3)])
def test_extrapolated_integers_round_and_saturate(value, stored):
    options = CROP | {"extrapolation_value": value, "roi": np.float32([0, 2]), "sizes": [3]}
    x = np.uint8([10, 20])
    y = compat.onnx_resize(x, **options, mode="linear")
    assert y.dtype == np.uint8
    assert y.tolist() == onnx_node(x, **options, mode="linear").tolist() == [10, 20, stored]


def test_a_crop_has_derivatives_of_second_order():
    def crop(x):
        return compat.onnx_resize(x, [1.2, 0.1], sizes=[6], mode="linear", **CROP) ** 2

    check_grads(crop, (jax.numpy.asarray(random(5)),), order=2)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
@pytest.mark.parametrize("mode", ["half_pixel", "half_pixel_symmetric"])
def test_a_kept_aspect_ratio_keeps_its_scale(policy, mode):
    x = random((13, 2, 22))
    options = {"sizes": [9, 9], "axes": (2, 0), "mode": "linear", "antialias": 1}
    options |= {"keep_aspect_ratio_policy": policy, "coordinate_transformation_mode": mode}
    expected = onnx_node(x, **options)
    for axes in [(2, 0), (-1, -3)]:
        y = compat.onnx_resize(x, **options | {"axes": axes})
        np.testing.assert_allclose(y, expected, rtol=0, atol=1e-13)


def test_scales_are_float32():
    x = np.arange(10.0)
    assert compat.onnx_resize(x, scales=[0.7]).shape == onnx_node(x, scales=np.float32([0.7])).shape


def test_empty_tensors_are_absent_inputs():
    empty = np.zeros(0, np.float32)
    assert compat.onnx_resize(np.ones((2, 3)), empty, empty, np.array([4, 5])).shape == (4, 5)


def test_the_convention_is_a_value():
    assert {Onnx(roi=[0, 1], nearest_mode="Floor")} == {
        Onnx(roi=np.arange(2), nearest_mode="floor")
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of scales and sizes"),
        ({"sizes": [4, 4], "scales": [2, 2]}, "exactly one of scales and sizes"),
        ({"sizes": [4]}, r"\(4,\) does not match axes=\(0, 1\)"),
        ({"sizes": 4, "mode": "area"}, "no method 'area'.*'nearest', 'linear', 'cubic'"),
        ({"sizes": 4, "antialias": 1}, "no antialias.*'linear' or 'cubic'"),
        ({"sizes": 4, "nearest_mode": "flor"}, "Did you mean 'floor'"),
        ({"sizes": 4, "coordinate_transformation_mode": "asymetric"}, "mean 'asymmetric'"),
        ({"sizes": 4, "keep_aspect_ratio_policy": "not-larger"}, "mean 'not_larger'"),
        ({"sizes": 4, "cubic_coeff_a": np.inf}, "cubic_coeff_a=inf"),
        ({"sizes": 4, **CROP}, r"roi=\(\).*2 starts and then 2 ends"),
        ({"sizes": 4, "roi": [0, 0, 1, np.nan], **CROP}, "nan.*not finite"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        compat.onnx_resize(np.zeros((2, 3)), **options)
