"""The CUDA kernels, at the edges of their tiles, and on data that no rule would give them."""

import itertools

import jax
import numpy as np
import pytest

from jaxops._core import extension
from jaxops._crop import cuda
from tests import emulator
from tests.crop.reference import check, cropper
from tests.reference import random

WIDE = {"antialias": True}
CUBIC = {"method": "cubic"}
PLANAR = {"layout": "NCHW"}
# The images, channels last; their dtype; the boxes; the size.
CASES = {
    "bytes": ((2, 70, 160, 3), "uint8", 5, (37, 70), WIDE | {"out": "bfloat16"}),
    "ragged bytes": ((2, 150, 333, 3), "uint8", 4, (9, 21), WIDE | CUBIC | {"out": "float32"}),
    "planes of bytes": ((1, 40, 304, 5), "uint8", 3, (33, 150), WIDE | PLANAR),
    "four bytes a pixel": ((2, 30, 301, 4), "uint8", 4, (65, 19), CUBIC | {"out": "float16"}),
    "bytes in a huge box": ((1, 60, 90, 3), "uint8", [[-200, -290, 260, 400]], (40, 35), WIDE),
    "two bytes a pixel": ((1, 60, 90, 2), "uint8", 3, (40, 35), WIDE),
    "nearest in fours": ((2, 19, 23, 3), "uint8", 3, (17, 36), {"method": "nearest"}),
    "single channels": ((2, 40, 45, 7), "float32", 3, (3, 5), PLANAR),
    "bytes that grow": ((1, 9, 12, 3), "uint8", 6, (150, 16), CUBIC | {"out": "float32"}),
    "one long band": ((1, 200, 700, 1), "uint8", 2, (2, 1), WIDE),
    "floats": ((2, 90, 140, 3), "float32", 4, (5, 50), WIDE),
    "planes that grow": ((1, 9, 11, 4), "float16", 3, (70, 133), CUBIC | PLANAR),
    "many channels in a tile": ((1, 20, 30, 29), "float32", 3, (6, 9), WIDE),
    "regions": ((2, 21, 19, 264), "bfloat16", 7, (7, 7), {}),
    "smooth regions": ((1, 40, 37, 40), "float32", 4, (3, 5), WIDE),
    "transposed regions": ((1, 9, 10, 32), "float32", 4, (3, 5), PLANAR),
    "batches of boxes": ((2, 18, 9, 8), "float16", 700, (2, 3), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_tile_edges(kernels, case):
    *arguments, options = CASES[case]
    check(kernels, *arguments, **options)


@pytest.mark.parametrize(
    ("shape", "dtype", "boxes", "size"),
    [
        ((5, 150, 131, 3), "float32", 10, (90, 40)),
        ((3, 99, 130, 1), "float32", 60, (20, 30)),
        ((4, 70, 21, 256), "bfloat16", 8, (45, 6)),
    ],
)
def test_threads_that_take_several_groups_of_the_gradients_rows(kernels, shape, dtype, boxes, size):
    """They do where the blocks are many for the GPU."""
    extension.module().force_limits(1, 64 * 1024)
    try:
        check(kernels, shape, dtype, boxes, size, **WIDE)
    finally:
        extension.module().restore_limits()


@pytest.mark.parametrize("like", ["torch", "resized_crop", "roi_align", "jax", "tensorflow"])
@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("float32", 3), ("bfloat16", 40)])
def test_any_box_stays_within_the_buffers(cuda, like, dtype, channels):
    """For compute-sanitizer: every combination of odd edges. XLA says what they give."""
    edges = [np.nan, np.inf, -3e38, -1e12, -7.5, 0, 0.5, 21, 1e9]
    boxes = np.float32(list(itertools.product(edges, edges))).repeat(2, axis=1)
    boxes = np.vstack(
        [boxes, boxes[:, [0, 2, 1, 3]], boxes[:, [2, 0, 3, 1]] + np.float32([0, 0, 9, 9])]
    )
    indices = np.resize(np.int32([0, 1, 1, 0, -1, 2, 2**31 - 1]), len(boxes))
    x = random((2, 21, 35, channels), dtype)
    options = {
        "like": like,
        "antialias": like not in ("roi_align", "tensorflow"),
        "dtype": "float32",
    }

    def both(run, x, boxes):
        y, pull_back = jax.vjp(lambda *a: cropper(run, (5, 6), **options)(*a, indices), x, boxes)
        by_images, by_boxes = pull_back(jax.numpy.ones_like(y))
        return y, by_boxes if dtype == "uint8" else by_images.astype("float32"), by_boxes

    found = cuda(lambda *arrays: both(cuda, *arrays), x, boxes)
    expected = jax.jit(lambda *arrays: both(type(cuda)("xla"), *arrays))(x, boxes)
    for one, other in zip(found, expected, strict=True):
        assert np.isfinite(found[2]).all()
        np.testing.assert_allclose(one, other, 0.01, 1e-4 * np.nanmax(abs(other)))


def bands(taps, dtype="float32", boxes=3, outputs=9):
    """The bands' operands, in which output `j` is a copy of input `j`."""
    first = np.tile(np.int32([*range(outputs)] * 2), (boxes, 1))
    return [
        first,
        np.ones_like(first),
        *[np.ones(first.shape, dtype)] * (2 if taps in (1, 2) else 5),
    ]


def call(run, x, taps, operands=None, shape=None, dtype=None, owners=None, **attributes):
    """The gradient's call, if it has three `owners`."""
    first, count, *terms = operands or bands(taps, "float64" if x.dtype == "float64" else "float32")
    owners = [np.int32([])] if owners is None else owners
    target = cuda.GRADIENT_TARGET if len(owners) == 3 else cuda.TARGET
    function = jax.ffi.ffi_call(target, jax.ShapeDtypeStruct(shape or x.shape, dtype or x.dtype))
    given = {
        "planar": False,
        "filter": np.int64(1),
        "parameter": np.float32(0),
        "taps": np.int64(taps),
    }
    return run(
        lambda *arrays: function(*arrays, **given | attributes), x, first, count, *owners, *terms
    )


OWNERS = [np.int32([0, 1, 2]), np.int32([0, 1, 2, 3]), np.int32([[0, 9, 0, 9]] * 3)]


def test_every_instantiation_runs(emulated):
    ran = set()

    def copy(x, *arguments, **options):
        y = call(emulated, x, *arguments, **options)
        np.testing.assert_array_equal(y, x)
        ran.add(emulator.last_kernel())

    for dtype in ("uint8", "float16", "bfloat16", "float32", "float64"):
        for channels, taps in [(1, 0), (1, 2), (33, 0), (40, 0), (40, 2)]:
            copy(random((3, 9, 9, channels), dtype), taps)
        for channels in (1, 8) if dtype != "uint8" else ():
            copy(random((3, 9, 9, channels), dtype), 2, owners=OWNERS)
    for channels in (1, 2, 4, 8, 16):
        copy(random((3, 9, 9, channels), "uint8"), 1)
        copy(random((3, 8, 8, channels), "uint8"), 1, bands(1, outputs=8))
    for channels in (2, 3, 4):
        copy(random((3, 9, 9, channels), "uint8"), 0)
    assert ran == emulator.kernel_templates("crop")


@pytest.mark.parametrize(
    ("dtype", "channels", "taps"),
    [("uint8", 3, 0), ("float32", 3, 0), ("float32", 40, 0), ("float32", 4, 2), ("float32", 1, 1)],
)
def test_wild_bands_stay_within_the_buffers(kernels, dtype, channels, taps):
    """The images are ones and the weights whole, so anything else that is read shows."""
    rng, x = np.random.default_rng(0), np.ones((3, 50, 300, channels), dtype)

    def wild(*shape):
        return rng.choice(np.int32([-(2**31), -1, 0, 1, 2, 7, 49, 280, 2**31 - 1]), shape)

    operands, shape = [wild(3, 18), wild(3, 18), *bands(taps)[2:]], (3, 9, 9, channels)
    options = {"filter": np.int64(0), "dtype": "float32"}
    y = call(kernels, x, taps, operands, shape, owners=[np.int32([2, 3, 0])], **options)
    owners = [np.int32([0, 7, 2]), np.int32([-5, 9, 1, 2**31 - 1]), np.int32([[-9, 999] * 2] * 3)]
    gradient = call(kernels, np.ones_like(y), taps, operands, x.shape, owners=owners, **options)
    for sums in (y, gradient):
        np.testing.assert_array_equal(sums, sums.round().clip(0, 50 * 300))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": (3, 9, 9, 5)}, "the same channels"),
        ({"shape": (3, 9, 8, 2)}, "the bands must have the shape"),
        ({"dtype": "uint8"}, "the result must have the input's type"),
        ({"dtype": "int32"}, "cannot be summed"),
        ({"filter": np.int64(5)}, "`filter` is out of range"),
        ({"filter": np.int64(4)}, "the number of terms"),
        ({"operands": bands(2)}, "the number of terms"),
        ({"operands": bands(0, "float64")}, "the terms must be float32"),
        ({"owners": [np.int32([0])]}, "each box needs an index"),
        ({"owners": [OWNERS[0], OWNERS[0], OWNERS[2]]}, "do not suit the shapes"),
    ],
)
def test_a_malformed_call_is_refused(emulated, change, message):
    with pytest.raises(Exception, match=f"jaxops_crop_.*v1: .*{message}"):
        call(emulated, np.ones((3, 9, 9, 2), np.float32), 0, **change)
