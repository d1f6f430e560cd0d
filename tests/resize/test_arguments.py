import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import jaxops
from jaxops.conventions import Onnx
from tests.resize.presets import plan


def shape_after(shape, *args, dtype=np.float32, **options):
    x = jax.ShapeDtypeStruct(shape, dtype)
    return jax.eval_shape(lambda x: jaxops.resize(x, *args, **options), x).shape


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((2, 4, 6, 3), {"size": (8, 9)}, (2, 8, 9, 3)),
        ((4, 6, 3), {"size": [8, 9]}, (8, 9, 3)),
        ((4, 6), {"size": np.array([8, 9])}, (8, 9)),
        ((4, 6), {"size": (np.int64(8),)}, (8, 6)),
        ((2, 4, 6, 3), {"size": 5}, (2, 5, 5, 3)),
        ((2, 4, 6, 3), {"scale": 2}, (2, 8, 12, 3)),
        ((2, 4, 6, 3), {"scale": (0.5, 1.6)}, (2, 2, 9, 3)),
        ((2, 3, 4, 6), {"size": (9, 8), "axes": (-1, 2)}, (2, 3, 8, 9)),
        ((2, 3, 4), {"scale": np.float32(1.5), "axes": -1}, (2, 3, 6)),
        ((4, 6), {"size": (8, 9), "method": "BiCubic"}, (8, 9)),
        ((4, 6), {"size": (4, 6)}, (4, 6)),
        ((2**29,), {"size": 2**30}, (2**30,)),
    ],
)
def test_result_shape(shape, options, expected):
    assert shape_after(shape, **options) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": (0, 4)}, r"size=\(0, 4\).*from length 4 to 0.*at least 1"),
        ({"size": (4, -2)}, r"from length 6 to -2.*positive"),
        ({"size": (4.5, 4)}, r"whole numbers.*4\.5.*Round"),
        ({"size": (np.nan, 4)}, r"whole numbers.*nan"),
        ({"size": (2**31, 4)}, r"2147483648.*too large to index.*pieces"),
        ({"size": (2**30, 2**30)}, r"1073741824.*too large to index.*pieces"),
        ({"size": (2**30, 1), "method": "nearest"}, r"4 to 1073741824.*table.*pieces"),
        ({"size": (1, 2, 3, 4, 5)}, r"5 entries.*rank 4"),
        ({"size": ()}, r"at least one axis"),
        ({"scale": np.nan}, r"scale=nan.*finite"),
        ({"scale": (2, np.inf)}, r"inf.*finite"),
        ({"scale": -1}, r"scale=-1.*above zero"),
        ({"scale": 0.1}, r"scale=0.1.*from length 4 to 0"),
        ({"scale": 1e308}, r"too large to index"),
        ({}, r"exactly one of size and scale"),
        ({"size": (4, 4), "scale": 2}, r"exactly one.*size=\(4, 4\).*scale=2"),
        ({"size": (4, 4), "axes": (1, -3)}, r"\(1, -3\) repeats axis 1"),
        ({"size": (4, 4), "axes": (1, 4)}, r"axis 4.*rank 4.*-4 to 3"),
        ({"size": (4, 4), "axes": 1}, r"does not match axes=\(1,\)"),
        ({"size": (4, 4), "method": "cubik"}, r"'cubik'.*Did you mean 'cubic'.*'nearest'"),
        ({"size": (4, 4), "like": "keras"}, r"'keras'.*'torch'"),
        ({"size": (4, 4), "backend": "rocm"}, r"'rocm'.*'xla'"),
        ({"size": (4, 4), "method": "nearest", "antialias": True}, r"no antialias.*'linear'"),
        ({"size": (4, 4), "method": "nearest", "align_corners": True}, r"no align_corners"),
        ({"size": 4, "like": "pilow"}, r"Did you mean 'pillow'"),
        ({"size": 4, "like": "pillow", "method": "area"}, r"'pillow' has no.*'box'.*like='torch'"),
        ({"size": 4, "like": "opencv", "method": "lanczos3"}, r"no method 'lanczos3'.*'lanczos4'"),
        ({"size": 4, "like": "pillow", "method": "haming"}, r"Did you mean 'hamming'"),
        ({"size": 4, "like": "opencv", "antialias": True}, r"no antialias.*none.*'area'"),
        ({"size": 4, "like": "jax", "align_corners": True}, r"no align_corners.*are: antialias"),
        ({"size": 4, "like": "tensorflow", "align_corners": True}, r"'tensorflow1'"),
        ({"size": 4, "method": "lanczos3"}, r"needs antialias.*Pass antialias=True.*'jax'"),
        ({"scale": 1e39, "like": "onnx"}, r"too large to index"),
        (
            {
                "size": 4,
                "align_corners": True,
                "like": Onnx(coordinate_transformation_mode="asymmetric"),
            },
            r"align_corners=True contradicts.*'asymmetric'",
        ),
    ],
)
def test_bad_values(options, message):
    with pytest.raises(ValueError, match=message):
        shape_after((2, 4, 6, 3), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "big"}, "'big'"),
        ({"size": (True, 2)}, "True"),
        ({"size": (4, 4), "antialias": "no"}, "True or False.*'no'"),
        ({"size": (4, 4), "dtype": bool}, "bool.*method='nearest'"),
    ],
)
def test_bad_types(options, message):
    with pytest.raises(TypeError, match=message):
        shape_after((2, 4, 6, 3), **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, n: jaxops.resize(x, (n, 4)),
        lambda x, n: jaxops.resize(x, jnp.array([n, n])),
        lambda x, n: jaxops.resize(x, scale=n, axes=0),
        lambda x, n: jaxops.resize(x, 4, axes=n),
        lambda x, n: jaxops.resize(x, (4, 4), antialias=n > 0),
    ],
)
def test_traced_arguments(call):
    with pytest.raises(TypeError, match=r"must be static.*static_argnames"):
        jax.jit(call)(np.ones((2, 2)), 1)


@pytest.mark.parametrize(
    ("like", "spelling", "method"),
    [
        ("Pillow", Image.Resampling.LANCZOS, "lanczos3"),
        ("pillow", Image.Resampling.BICUBIC, "cubic"),
        ("OpenCV", "Lanczos", "lanczos4"),
        ("opencv", "NEAREST_EXACT", "nearest-exact"),
        ("JAX", jax.image.ResizeMethod.LANCZOS5, "lanczos5"),
        ("tensorflow", "mitchell", "mitchellcubic"),
    ],
)
def test_spellings_of_a_method(like, spelling, method):
    assert plan((9,), 4, spelling, like=like) == plan((9,), 4, method, like=like.lower())


def test_one_scale_needs_axes_below_rank_four():
    with pytest.raises(ValueError, match=r"rank-3.*axes="):
        shape_after((4, 6, 3), scale=2)


def test_an_empty_axis_cannot_grow():
    with pytest.raises(ValueError, match=r"from length 0 to 3.*nothing to sample"):
        shape_after((0, 6), (3, 3))
