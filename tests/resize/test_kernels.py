"""Every kernel that the dispatch can choose, at the edges of its tiles."""

import functools
import itertools
from typing import NamedTuple

import jax
import numpy as np
import pytest

from jaxops.conventions import Onnx
from tests import emulator, reference
from tests.resize import frameworks
from tests.resize.choices import choosing

DTYPES = ["uint8", *reference.FLOATS]


class Case(NamedTuple):
    small: tuple[int, ...]
    large: tuple[int, ...]

    @property
    def axes(self):
        return [a for a, n in enumerate(self.small) if n != self.large[a]]


# A block covers a power of two of columns and a multiple of 4 rows. Each group has rows just
# under, at and just over such a boundary, and planes so small that one block holds many.
GROUPS = {
    "channels": [
        Case((2, 5, 63, 16), (2, 11, 127, 16)),
        Case((1, 4, 64, 16), (1, 8, 128, 16)),
        Case((1, 4, 150, 16), (1, 9, 513, 16)),
        Case((1, 5, 21, 304), (1, 13, 47, 304)),
    ],
    "row": [
        Case((2, 5, 1008, 1), (2, 11, 2032, 1)),
        Case((1, 4, 2048, 1), (1, 8, 4096, 1)),
        Case((1, 4, 1104, 3), (1, 9, 2736, 3)),
        Case((67, 5, 16, 1), (67, 13, 48, 1)),
        Case((3, 4, 96, 1), (3, 9, 256, 1)),
    ],
    "ragged": [
        Case((2, 5, 341, 1), (2, 11, 1023, 1)),
        Case((1, 4, 1367, 3), (1, 9, 2731, 3)),
        Case((131, 5, 5, 1), (131, 13, 11, 1)),
        Case((1, 4, 17, 301), (1, 9, 39, 301)),
    ],
    "depth": [
        Case((2, 4, 5, 6, 16), (2, 9, 11, 13, 16)),
        Case((3, 4, 4, 16, 1), (3, 8, 9, 48, 1)),
        Case((2, 5, 2, 4, 3, 5, 1), (2, 11, 2, 9, 3, 13, 1)),
    ],
    "long pixels": [Case((3, 5, 2064), (3, 13, 2064)), Case((3, 5, 2051), (3, 13, 2051))],
    # Several boxes along each axis, the last of which moves back.
    "boxes": [
        Case((2101, 5, 6, 1), (2101, 11, 9, 1)),
        Case((2, 21, 19, 23, 1), (2, 41, 37, 45, 1)),
        Case((5, 203, 41, 3), (5, 47, 211, 3)),
        Case((97, 1001, 1), (97, 2003, 1)),
        Case((3001, 8, 2), (3001, 40, 2)),
        Case((3, 40, 5, 6, 3), (3, 9, 5, 41, 3)),
    ],
    "up and down": [
        Case((6, 40, 9, 3), (6, 4, 50, 3)),
        Case((2, 4, 40, 5, 1), (2, 21, 5, 37, 1)),
    ],
    # Several strips, batches of staged rows and stores of held rows; then many planes in one run.
    "staged": [
        Case((2, 37, 419, 1), (2, 300, 1101, 1)),
        Case((1, 9, 170, 6), (1, 33, 343, 6)),
        Case((7, 17, 23, 1), (7, 70, 101, 1)),
        Case((5, 3, 811, 1), (5, 3, 1709, 1)),
    ],
    # Several tiles of layers, the last in part; then several volumes in one block.
    "layers": [
        Case((1, 9, 37, 41, 1), (1, 20, 75, 99, 1)),
        Case((1, 5, 33, 8, 16), (1, 11, 67, 17, 16)),
        Case((301, 4, 4, 4, 1), (301, 9, 8, 8, 1)),
    ],
    # The walk is along the last axis, which shrinks the more.
    "pixels apart": [Case((2, 23, 5, 64), (2, 9, 41, 64)), Case((1, 19, 5, 75), (1, 9, 41, 75))],
    "direct": [Case((1, 2, 3, 1), (1, 1300, 7, 1)), Case((1, 2, 2, 1), (1, 700, 131, 1))],
    "two calls": [Case((1, 2, 2, 2, 1), (1, 41, 40, 39, 1))],
}
# The same rows with only their own axis resized, so that the walk is along the batch.
GROUPS |= {
    f"{name} in one axis": [Case(c.large[:2] + c.small[2:], c.large) for c in GROUPS[name]]
    for name in ("channels", "row", "ragged")
}

# Rows of each kind of access, with enough of them for 6 and 10 taps.
WIDE_METHODS = ["lanczos3", "lanczos5"]
WIDE_CASES = [
    Case((2, 12, 21, 16), (2, 37, 65, 16)),
    Case((2, 12, 176, 3), (2, 37, 400, 3)),
    Case((3, 12, 101, 1), (3, 70, 513, 1)),
    Case((1, 12, 48, 3), (1, 29, 112, 3)),  # Too few rows for the thumbnail kernel.
]

# Nearest moves pixels in units of 1 to 16 bytes, which these channel counts of uint8 select.
BIT_CASES = (
    [
        Case((3, 4, 100, channels), (3, 9, width, channels))
        for channels in (1, 2, 3, 4, 6, 8, 12, 24, 48)
        for width in (255, 256, 257)
    ]
    + [Case((3, 40, 100, c), (3, 41, 131, c)) for c in (1, 3)]
    + [Case((2, 90, 301, c), (2, 201, 611, c)) for c in (2, 3)]
)


def directions(case, method):
    """(input shape, size, options): up, then down."""
    for shape, result in [(case.small, case.large), (case.large, case.small)]:
        options = {"axes": case.axes}
        if method != "nearest" and shape == case.large:
            options["antialias"] = True
        yield shape, [result[a] for a in case.axes], options


def calls(group, method):
    return [call for case in GROUPS[group] for call in directions(case, method)]


def methods_for(dtype):
    return ["linear", "cubic"] + ["nearest"] * (dtype in ("bfloat16", "float32"))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("group", GROUPS)
def test_tile_edges(kernels, group, dtype):
    for method in methods_for(dtype):
        for shape, size, options in calls(group, method):
            reference.check(kernels, shape, dtype, size, method, **options)


@pytest.mark.parametrize("group", GROUPS)
def test_nan_and_infinity_reach_only_their_own_outputs(kernels, xla, group):
    """A ratio that is not whole leaves zero weights in the bands."""
    for shape, size, options in calls(group, "linear"):
        x = reference.random(shape, "float32")
        places = np.random.default_rng(0).integers(0, x.size, 3)
        x.flat[places] = [np.nan, np.inf, -3e38]
        actual, expected = (run.forward(x, size, **options) for run in (kernels, xla))
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@functools.cache
def lanczos_matrices(case, method, shape):
    """Antialiased, as `directions` has it for the axes that shrink."""
    result = case.large if shape == case.small else case.small
    return {
        a: frameworks.jax_image(np.eye(shape[a]), (result[a], shape[a]), method) for a in case.axes
    }


def apply_matrices(matrices, x):
    for axis, matrix in matrices.items():
        x = np.moveaxis(np.tensordot(matrix, x.astype(float), (1, axis)), 0, axis)
    return x


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("method", WIDE_METHODS)
def test_wide_windows(kernels, method, dtype):
    for case in WIDE_CASES:
        for shape, size, options in directions(case, method):
            x, matrices = reference.random(shape, dtype), lanczos_matrices(case, method, shape)
            y = kernels.forward(x, size, method, like="jax", **options)
            reference.assert_rounded_once(y, apply_matrices(matrices, x), dtype)
            if dtype != "uint8":
                gradient = kernels.gradient(y, shape, size, method, like="jax", **options)
                expected = apply_matrices({a: m.T for a, m in matrices.items()}, y)
                reference.assert_rounded_once(gradient, expected, dtype)


# A warp takes 128 bytes of 16 rows at a time, and finishes 8 rows together.
THUMBNAILS = [
    ((2, 64, 256, 1), (16, 64), "cubic"),
    ((2, 65, 257, 1), (17, 31), "cubic"),
    # Several strips. The rows are odd, and 2, 4, 8 and 16 bytes past a sector.
    *(((1, 47, 736 + extra, 3), (9, 101), "cubic") for extra in (1, 22, 12, 24, 16)),
    ((1, 33, 160, 32), (7, 37), "cubic"),
    # Several chunks of rows; a slight ratio; groups of many steps.
    ((1, 700, 300, 2), (131, 45), "lanczos3"),
    ((3, 90, 130, 3), (83, 120), "lanczos3"),
    ((1, 600, 400, 1), (10, 7), "cubic"),
    # Several planes in a block, and fewer in the last; then steps that feed three groups.
    ((1201, 33, 251, 1), (8, 20), "cubic"),
    ((1201, 32, 256, 1), (23, 20), "lanczos3"),
]
THUMBNAIL_OPTIONS = {"axes": (1, 2), "like": "jax", "antialias": True}


@pytest.mark.parametrize(("shape", "size", "method"), THUMBNAILS, ids=str)
def test_thumbnails_of_bytes(kernels, shape, size, method):
    x = reference.random(shape, "uint8")
    with choosing("thumbnail"):
        y = kernels.forward(x, size, method, **THUMBNAIL_OPTIONS)
    matrices = {
        a: frameworks.jax_image(np.eye(shape[a]), (length, shape[a]), method)
        for a, length in enumerate(size, 1)
    }
    reference.assert_rounded_once(y, apply_matrices(matrices, x), "uint8")


def test_thumbnails_round_ties_to_even(kernels):
    x = reference.random((64, 512), "uint8")
    with choosing("thumbnail"):
        y = kernels.forward(x, (16, 128), "area", axes=(0, 1), like="opencv")
    np.testing.assert_array_equal(y, np.rint(x.reshape(16, 4, 128, 4).mean((1, 3))))


def test_thumbnails_with_weights_beyond_float16(kernels, xla):
    x, size = reference.random((64, 512), "uint8"), (27, 201)
    options = {"axes": (0, 1), "like": Onnx(cubic_coeff_a=-2000)}
    expected = xla.forward(x.astype(np.float32), size, "cubic", **options)
    reference.assert_rounded_once(kernels.forward(x, size, "cubic", **options), expected, "uint8")


@pytest.mark.parametrize("case", BIT_CASES, ids=str)
def test_nearest_units(kernels, case):
    for shape, size, options in directions(case, "nearest"):
        reference.check(kernels, shape, "uint8", size, "nearest", **options)


def test_emulated_cases_reach_every_kernel(emulated):
    """Plans depend on shapes alone, so the GPU runs the kernels that the emulator sees here."""
    launched = set()

    def launch(shape, dtype, size, method, options):
        y = emulated.forward(np.zeros(shape, jax.numpy.dtype(dtype)), size, method, **options)
        launched.add(emulator.last_kernel())
        if dtype != "uint8":
            emulated.gradient(y, shape, size, method, **options)
            launched.add(emulator.last_kernel())

    for group, dtype, method in itertools.product(GROUPS, DTYPES, ["linear", "cubic"]):
        # These reach every kernel of the floats, and the others would double the time.
        if dtype != "uint8" and group.split()[0] not in ("channels", "row", "ragged", "direct"):
            continue
        for shape, size, options in calls(group, method):
            launch(shape, dtype, size, method, options)
    for case, dtype, method in itertools.product(WIDE_CASES, DTYPES, WIDE_METHODS):
        for shape, size, options in directions(case, method):
            launch(shape, dtype, size, method, {**options, "like": "jax"})
    for case in BIT_CASES:
        for shape, size, options in directions(case, "nearest"):
            launch(shape, "uint8", size, "nearest", options)

    for shape, size, method in THUMBNAILS[:2]:
        launch(shape, "uint8", size, method, THUMBNAIL_OPTIONS)

    # direct_nearest, the one kernel that is no template, needs the sizes of test_large.py.
    # test_separable_tile.py reaches the tile kernels.
    assert launched == {k for k in emulator.kernel_templates("resize") if "::tile_" not in k}
