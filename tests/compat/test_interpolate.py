import inspect

import numpy as np
import pytest
import torch
from torch.nn import functional

from jaxops import compat
from tests.reference import assert_rounded_once, random
from tests.resize.presets import skip_if_too_old

IMAGE = (2, 3, 9, 11)


def skip_if_pytorch_lacks(options):
    if options.get("mode") == "lanczos":
        skip_if_too_old("torch", "lanczos3")


def test_the_signature_is_pytorchs():
    def defaults(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    assert defaults(compat.interpolate) == [*defaults(functional.interpolate), ("backend", None)]


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        (IMAGE, {"size": 14}),
        (IMAGE, {"scale_factor": 1.7, "mode": "bicubic"}),
        (IMAGE, {"scale_factor": 1.7, "mode": "bicubic", "recompute_scale_factor": True}),
        (IMAGE, {"scale_factor": (0.4, 2), "mode": "bilinear", "antialias": True}),
        (IMAGE, {"scale_factor": [0.6, 1.3], "mode": "lanczos", "antialias": True}),
        (IMAGE, {"scale_factor": 0.6, "mode": "area", "recompute_scale_factor": False}),
        ((2, 3, 4, 5, 6), {"size": [7, 3, 6], "mode": "trilinear", "align_corners": True}),
    ],
)
def test_numbers(run, shape, options):
    skip_if_pytorch_lacks(options)
    x = random(shape)
    y = run(lambda x: compat.interpolate(x, **options, backend=run.backend), x)
    assert_rounded_once(y, functional.interpolate(torch.from_numpy(x), **options).numpy(), x.dtype)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        (IMAGE, {}, "exactly one of size and scale_factor"),
        (IMAGE, {"size": 4, "scale_factor": 2}, "size=4 and scale_factor=2"),
        (IMAGE, {"size": (4,)}, r"size=\(4,\) has 1 entries. Give 2"),
        (IMAGE, {"scale_factor": (2, 2, 2)}, "3 entries. Give 2"),
        (IMAGE, {"size": (4.0, 4.0)}, "integers"),
        (IMAGE, {"size": 4, "recompute_scale_factor": True}, "recompute_scale_factor.*size=4"),
        (IMAGE, {"size": 4, "align_corners": False}, "'nearest' takes no align_corners"),
        (IMAGE, {"size": 4, "mode": "area", "antialias": True}, "no antialias.*'bilinear'"),
        (IMAGE, {"size": 4, "mode": "lanczos"}, "antialias=True"),
        (
            IMAGE,
            {"size": 4, "mode": "lanczos", "antialias": True, "align_corners": True},
            "no align_corners",
        ),
        (IMAGE, {"size": 4, "mode": "linear"}, "rank 3.*got rank 4.*'bilinear'"),
        (IMAGE, {"size": 4, "mode": "bilnear"}, "Did you mean 'bilinear'"),
        ((2, 3, 4), {"size": 4, "mode": "linear", "antialias": True}, "no antialias"),
        ((3, 4), {"size": 4}, "got rank 2.*jaxops.resize"),
    ],
)
def test_what_pytorch_refuses(shape, options, message):
    skip_if_pytorch_lacks(options)
    with pytest.raises((ValueError, TypeError, NotImplementedError)) as theirs:
        functional.interpolate(torch.zeros(shape), **options)
    with pytest.raises(theirs.type, match=message):
        compat.interpolate(np.zeros(shape), **options)


def test_nearest_heeds_a_scale_that_keeps_the_length(run):
    x = np.float32([[[0, 1, 2, 3]]])
    y = run(lambda x: compat.interpolate(x, scale_factor=1.2, backend=run.backend), x)
    assert y.tolist() == [[[0, 0, 1, 2]]]


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("shape", [(1, 1, 4), (1, 1, 4, 3, 4)])
def test_a_scale_that_keeps_the_length_of_a_line_or_a_volume(shape, mode):
    x = random(shape, "float32")
    expected = functional.interpolate(torch.from_numpy(x), None, 1.2, mode)
    np.testing.assert_array_equal(compat.interpolate(x, None, 1.2, mode), expected)


@pytest.mark.parametrize("rows", [1.2, 2])
def test_nearest_copies_each_axis_of_an_image_whose_length_a_scale_keeps(rows):
    """As PyTorch's CUDA kernel does. Its CPU kernel does so in small images only."""
    x = random((1, 1, 4, 4), "float32")
    np.testing.assert_array_equal(compat.interpolate(x, None, (rows, 1.2)), x.repeat(int(rows), 2))
