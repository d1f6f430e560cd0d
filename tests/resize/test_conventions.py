"""Each convention's weights, against the framework's resize of an identity matrix."""

import functools
import itertools

import numpy as np
import pytest

from jaxops.conventions import Onnx
from tests.resize import frameworks
from tests.resize.presets import (
    check_weights,
    distinct,
    matrices,
    plan,
    presets,
    size_pairs,
    skip_if_too_old,
    tables,
)


@pytest.mark.parametrize("preset", list(presets("torch")), ids=str)
def test_torch(preset):
    check_weights(preset, size_pairs(200), 1e-13)


@pytest.mark.parametrize("preset", list(presets("jax")), ids=str)
def test_jax(preset):
    # JAX compiles each pair.
    check_weights(preset, [(1, 5), (5, 1), *size_pairs(3)[-4:]], 1e-13)


def test_jax_nearest_where_rounding_decides():
    def has_a_tie(n, m):
        return (np.arange(1, 2 * m, 2) * n % (2 * m) == 0).any()

    nearest = next(presets("jax"))
    check_weights(nearest, [pair for pair in size_pairs(200) if has_a_tie(*pair)], 0)


@pytest.mark.parametrize("preset", distinct(presets("pillow"), [((9, 20), (14, 7))]), ids=str)
def test_pillow(preset):
    check_weights(preset, [*size_pairs(200), (1080, 224)], 2e-7)


@pytest.mark.parametrize("preset", list(presets("opencv")), ids=str)
def test_opencv(preset):
    # Its cubic and Lanczos round positions to float32.
    check_weights(preset, size_pairs(200), 1e-5 if preset.method in ("cubic", "lanczos4") else 2e-7)


def test_opencv_area_drops_slivers():
    (area,) = (preset for preset in presets("opencv") if preset.method == "area")
    check_weights(area, [(1333, 1000), (1500, 1201)], 2e-7)


def assert_same_image(x, expected, tolerance, **options):
    down, across = matrices(x.shape, **options)
    np.testing.assert_allclose(down @ x @ across.T, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("preset", [*presets("opencv"), *presets("pillow")], ids=str)
def test_two_axes_at_once(preset):
    """OpenCV's area, for one, changes its filter along one axis when the other grows."""
    skip_if_too_old(preset.like, preset.method)
    rng = np.random.default_rng(0)
    for shape, size in rng.integers(1, 40, (60, 2, 2)).tolist():
        x = rng.random(shape)
        expected = frameworks.RESIZE[preset.like](x, size, preset.method)
        assert_same_image(x, expected, 1e-5, size=size, **preset.options)


SCALES = list(itertools.product([0.25, 1 / 3, 0.5, 0.7, 1, 1.02, 1.7, 2.5], repeat=2))


@pytest.mark.parametrize("preset", list(presets("opencv")), ids=str)
def test_opencv_scales(preset):
    skip_if_too_old(preset.like, preset.method)
    rng = np.random.default_rng(0)
    for scale in SCALES:
        x = rng.random(rng.integers(4, 30, 2))
        expected = frameworks.opencv(x, method=preset.method, scale=scale)
        assert_same_image(x, expected, 1e-5, scale=scale, **preset.options)


@pytest.mark.parametrize("method", ["area", "lanczos3"])
def test_torch_scales(method):
    skip_if_too_old("torch", method)
    rng = np.random.default_rng(0)
    for scale in SCALES:
        # With antialias, PyTorch's CPU kernel repeats the first row of a result one pixel wide.
        x = rng.random(rng.integers(8, 30, 2))
        expected = frameworks.torch(x, method=method, scale=scale)
        assert_same_image(
            x, expected, 1e-13, scale=scale, method=method, antialias=method != "area"
        )


@pytest.mark.parametrize("like", ["jax", "tensorflow", "pillow"])
def test_a_framework_without_scales_takes_the_size(like):
    np.testing.assert_array_equal(
        matrices((37,), scale=[1.7], like=like), matrices((37,), 62, like=like)
    )


ONNX_METHODS = [
    *(
        {"method": "nearest", "nearest_mode": mode}
        for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    ),
    {"method": "linear"},
    {"method": "linear", "antialias": True},
    {"method": "linear", "antialias": True, "exclude_outside": True},
    {"method": "cubic"},
    {"method": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": True},
    {"method": "cubic", "antialias": True},
]


@functools.cache
def onnx_rows_that_slip(n, name, value, mode="half_pixel"):
    """Rows for which the reference evaluator takes its taps one input too far to the left.

    It does where a position is a rounding error above a whole number, which shows in a ramp.
    """
    ramp, extent = np.arange(float(n)), {name: [value]}
    grid = {"coordinate_transformation_mode": mode}
    positions = matrices((n,), **extent, like=Onnx(**grid))[0] @ ramp
    errors = frameworks.onnx(ramp, **extent, **grid) - positions
    return (positions % 1 == 0) & (np.abs(errors + 1) < 1e-9)


@pytest.mark.parametrize("options", ONNX_METHODS, ids=lambda o: "-".join(map(str, o.values())))
@pytest.mark.parametrize(
    "mode",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
)
def test_onnx(mode, options):
    pytest.importorskip("onnx", "1.24")
    grid = {"coordinate_transformation_mode": mode}
    attributes = grid | options
    method, antialias = attributes.pop("method"), attributes.pop("antialias", False)
    # Its cubic has a float32 coefficient, which makes its arithmetic float32.
    tolerance = {"nearest": 0, "linear": 1e-13, "cubic": 5e-6}[method]
    for n, m in size_pairs(25, longest=50):
        for name, value, unchanged in [("size", m, n), ("scale", (m + 0.4) / n, 1)]:
            extent, whole_axes = {name: [value]}, {name: [value, unchanged]}
            expected = frameworks.onnx(np.eye(n), **whole_axes, **grid, **options)
            like = Onnx(**attributes)
            (ours,) = matrices((n,), **extent, method=method, antialias=antialias, like=like)
            sound = ~onnx_rows_that_slip(n, name, value, mode)
            np.testing.assert_allclose(
                ours[sound], expected[sound], rtol=0, atol=tolerance, err_msg=f"{n} {extent}"
            )


def test_onnx_keeps_to_the_specification_where_its_reference_slips():
    (row,) = np.flatnonzero(onnx_rows_that_slip(15, "size", 69))
    assert (
        matrices((15,), 69, "nearest", like="onnx")[0][row].argmax() == (row + 0.5) * 15 / 69 - 0.5
    )


def repeats(preset):
    """All but the tables that a framework's rounding decides."""
    like, method, flags = preset
    stepped = like.startswith("tensorflow") and method == "cubic" and not flags.get("antialias")
    return not (method.startswith("nearest") or method == "gaussian" or stepped)


@pytest.mark.parametrize("preset", list(filter(repeats, presets())), ids=str)
def test_a_long_axis_has_a_small_table(preset):
    corners = preset.flags.get("align_corners", 0)
    (table,) = tables((30_000_000 + corners,), 10_000_000 + corners, **preset.options).values()
    assert len(table.starts) < 1000


@pytest.mark.parametrize("preset", list(presets()), ids=str)
def test_equal_calls_have_equal_plans(preset):
    """Otherwise each eager call would compile again."""
    assert len({plan((9, 20), (14, 7), **preset.options) for _ in range(2)}) == 1
