"""Depth to space and back, against PyTorch and the ONNX reference."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator

import jaxops
from tests.copy.views import DTYPES, any_bits, assert_same_bits

LAYOUTS = ["NHWC", "NCHW", "NCHW_VECT_C"]


def laid_out(x, layout):
    """From [..., C, H, W]."""
    if layout == "NCHW_VECT_C":
        *batch, channels, height, width = x.shape
        return np.moveaxis(x.reshape(*batch, channels // 4, 4, height, width), -3, -1)
    return np.moveaxis(x, -3, -1) if layout == "NHWC" else x


def with_onnx(op, x, **attributes):
    node = onnx.helper.make_node(op, ["x"], ["y"], **attributes)
    return ReferenceEvaluator(node).run(None, {"x": x})[0]


def numbered(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def check_both_ways(run, deep, wide, block, layout, order):
    options = {"block": block, "layout": layout, "order": order, "backend": run.backend}
    there = functools.partial(jaxops.depth_to_space, **options)
    back = functools.partial(jaxops.space_to_depth, **options)
    deep, wide = laid_out(deep, layout), laid_out(wide, layout)
    results = run(lambda deep, wide: (there(deep), back(wide)), deep, wide)
    assert_same_bits(results[0], wide)
    assert_same_bits(results[1], deep)


@pytest.mark.sampled
@pytest.mark.parametrize(("layout", "order"), list(itertools.product(LAYOUTS, ["DCR", "CRD"])))
@pytest.mark.parametrize("block", [1, 2, 3, 4, 6, 8])
def test_against_onnx(run, block, layout, order):
    x = numbered(2, (8 if layout == "NCHW_VECT_C" else 3) * block**2, 5, 7)
    expected = with_onnx("DepthToSpace", x, blocksize=block, mode=order)
    check_both_ways(run, x, expected, block, layout, order)


def test_space_to_depth_against_onnx(run):
    x = numbered(2, 5, 6, 9)
    check_both_ways(run, with_onnx("SpaceToDepth", x, blocksize=3), x, 3, "NCHW", "DCR")


@pytest.mark.sampled
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("batch", [(), (2, 1, 3)], ids=str)
@pytest.mark.parametrize("block", [2, 3, 4])
def test_against_pixel_shuffle(run, block, batch, layout):
    x = numbered(*batch, 12 * block**2, 11, 13)
    expected = torch.nn.functional.pixel_shuffle(torch.from_numpy(x), block).numpy()
    check_both_ways(run, x, expected, block, layout, "CRD")


@pytest.mark.parametrize("dtype", DTYPES)
def test_blocks_move_bits(run, dtype):
    x = any_bits((2, 36, 5, 7), dtype)
    places = with_onnx("DepthToSpace", numbered(*x.shape), blocksize=3).astype(int)
    check_both_ways(run, x, x.ravel()[places], 3, "NHWC", "DCR")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_is_the_other_s_gradient(run, layout):
    options = {"block": 3, "layout": layout, "order": "CRD", "backend": run.backend}
    there = functools.partial(jaxops.depth_to_space, **options)
    back = functools.partial(jaxops.space_to_depth, **options)

    def gradients(deep):
        wide = there(deep)
        return wide, jax.vjp(there, deep)[1](wide)[0], jax.vjp(back, wide)[1](deep)[0]

    deep = laid_out(numbered(2, 72, 4, 5), layout)
    wide, to_deep, to_wide = run(gradients, deep)
    assert_same_bits(to_deep, deep)
    assert_same_bits(to_wide, wide)


@pytest.mark.parametrize("shape", [(0, 2, 3, 8), (2, 0, 3, 8), (2, 2, 3, 0)])
def test_empty_arrays(shape):
    y = jaxops.depth_to_space(jnp.zeros(shape), 2)
    assert y.shape == (shape[0], 2 * shape[1], 6, shape[3] // 4)
    assert jaxops.space_to_depth(y, 2).shape == shape


@pytest.mark.parametrize(
    ("function", "shape", "options", "message"),
    [
        (jaxops.depth_to_space, (1, 2, 2, 10), {"block": 3}, "depth of 10 .* of 9, as block=3"),
        (jaxops.space_to_depth, (1, 6, 7, 1), {"block": 3}, "width of 7 .* block=3"),
        (jaxops.space_to_depth, (1, 6, 7, 3), {"block": 3, "layout": "nchw"}, "height of 7"),
        (jaxops.depth_to_space, (1, 2, 2, 2, 4), {"layout": "NCHW_VECT_C"}, "depth of 8 .* of 16"),
        (jaxops.depth_to_space, (1, 4, 2, 2, 3), {"layout": "NCHW_VECT_C"}, r"C / 4, H, W, 4\]"),
        (jaxops.depth_to_space, (4, 4), {}, r"needs the shape \[\.\.\., H, W, C\]"),
        (jaxops.depth_to_space, (1, 1, 4), {"block": 0}, "block=0"),
        (jaxops.depth_to_space, (1, 1, 4), {"order": "CDR"}, "Unknown order 'CDR'.*'DCR', 'CRD'"),
        (jaxops.depth_to_space, (1, 1, 4), {"layout": "NWHC"}, "Did you mean 'N"),
    ],
)
def test_bad_arguments_raise(function, shape, options, message):
    with pytest.raises(ValueError, match=message):
        function(jnp.zeros(shape), **{"block": 2, **options})
