"""`layout=`, and the warning where the default layout looks like a mistake."""

import re

import numpy as np
import pytest

import jaxops
from tests.reference import random
from tests.resize.presets import plan
from tests.resize.test_arguments import shape_after


@pytest.mark.parametrize(
    ("layout", "rank", "axes"),
    [
        ("NHW", 3, (1, 2)),
        ("chw", 3, (1, 2)),
        ("HWC", 3, (0, 1)),
        ("HW", 2, (0, 1)),
        ("NCHW", 4, (2, 3)),
        ("NCHW", 3, (1, 2)),
        ("NHWC", 5, (2, 3)),
        ("NCDHW", 5, (2, 3, 4)),
        ("NCL", 3, (2,)),
        ("HWCN", 4, (0, 1)),
        ("NCHW_VECT_C", 5, (2, 3)),
    ],
)
def test_a_layout_names_axes(layout, rank, axes):
    shape, size = (4,) * rank, (5, 6, 7)[: len(axes)]
    assert plan(shape, size, layout=layout) == plan(shape, size, axes=axes)
    assert plan(shape, scale=2, layout=layout) == plan(shape, scale=2, axes=axes)


def test_masks(run):
    masks = random((4, 6, 5), "uint8")
    y = run.forward(masks, (12, 15), "nearest", layout="NHW")
    np.testing.assert_array_equal(y, masks.repeat(2, 1).repeat(3, 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "NHW", "axes": (1, 2)}, "layout or axes, not both"),
        ({"layout": "BHW"}, "Unknown layout 'BHW'.*N for the batch"),
        ({"layout": "NHH"}, "Unknown layout"),
        ({"layout": "NC"}, "Unknown layout"),
        ({"layout": 3}, "Unknown layout 3"),
        ({"layout": "HW"}, r"needs the shape \[H, W\], but x has \(4, 6, 5\)"),
        ({"layout": "NCDHW"}, r"needs the shape \[..., C, D, H, W\]"),
        ({"layout": "NCL"}, r"size=\(8, 8\) does not match"),
    ],
)
def test_bad_layouts(options, message):
    with pytest.raises(ValueError, match=message):
        shape_after((4, 6, 5), (8, 8), **options)


@pytest.mark.parametrize(
    ("shape", "options", "meant"),
    [
        ((4, 75, 100), {"size": (32, 32)}, (4, 32, 32)),
        ((3, 32, 32), {"size": (224, 224)}, (3, 224, 224)),
        ((1, 1080, 1920), {"size": (224, 224)}, (1, 224, 224)),
        ((8, 3, 224, 224), {"size": 32}, (8, 3, 32, 32)),
        ((8, 21, 256, 256), {"scale": 2}, (8, 21, 512, 512)),
        ((2, 1, 32, 64, 64), {"size": (16, 32, 32)}, (2, 1, 16, 32, 32)),
        ((2, 4000), {"size": (2000,)}, (2, 2000)),
        ((2, 4000), {"scale": (0.5,)}, (2, 2000)),
        ((32, 1, 44_100), {"size": (16_000,)}, (32, 1, 16_000)),
    ],
)
def test_a_likely_mistake_warns_and_names_both_remedies(shape, options, meant):
    with pytest.warns(UserWarning, match="takes the last axis for channels") as caught:
        default = shape_after(shape, **options)
    (warning,) = caught
    assert warning.filename == shape_after.__code__.co_filename
    remedy, as_it_was = re.findall(r"layout='(\w+)'", str(warning.message))
    assert shape_after(shape, **options, layout=remedy) == meant
    assert shape_after(shape, **options, layout=as_it_was) == default


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((8, 4, 4, 512), {"size": (8, 8)}),
        ((8, 4, 4, 512), {"size": (512, 512)}),
        ((8, 4, 4, 512), {"scale": 2}),
        ((8, 1, 1, 256), {"size": (33, 65)}),
        ((8, 3, 4, 256), {"size": (64, 64)}),
        ((8, 1, 64, 128), {"scale": (1, 2)}),
        ((8, 4, 32, 256), {"size": (8, 64)}),
        ((8, 2, 7, 7, 512), {"size": (16, 14, 14)}),
        ((4, 4, 512), {"size": (64, 64)}),
        ((20, 900, 3), {"size": (224, 224)}),
        ((8, 4, 512), {"size": (256,)}),
        ((77, 768), {"size": (248,)}),
        ((4000, 2), {"size": (2,)}),
        ((4, 75), {"size": (32, 32)}),
        ((0, 75, 100), {"size": (0, 32)}),
    ],
)
def test_channels_last_does_not_warn(shape, options, recwarn):
    shape_after(shape, **options)
    assert not recwarn.list


def test_an_eager_call_warns_at_its_own_line():
    with pytest.warns(UserWarning, match=r"\(4, 75, 100\) becomes \(32, 32, 100\)") as caught:
        jaxops.resize(np.zeros((4, 75, 100), np.uint8), (32, 32), "nearest")
    assert caught[0].filename == __file__
