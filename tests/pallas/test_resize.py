"""Every path of the Pallas resize, with tiles that are cut short. None may be declined."""

import numpy as np
import pytest

from tests import reference

# Input shape, axes, size, method, flags.
CASES = {
    "wide channels": ((2, 5, 9, 64), (1, 2), (11, 19), "linear", {}),
    "channels in pairs": ((1, 6, 7, 38), (1, 2), (13, 17), "cubic", {}),
    "three channels": ((2, 7, 50, 3), (1, 2), (21, 132), "cubic", {"align_corners": True}),
    "aligned rows": ((3, 8, 272), (1, 2), (16, 544), "linear", {}),
    "odd rows": ((3, 9, 131), (1, 2), (19, 333), "linear", {}),
    "small planes": ((67, 3, 5), (1, 2), (7, 9), "linear", {}),
    "one inner axis": ((19, 260), (1,), (650,), "linear", {}),
    "one outer axis": ((2, 9, 601), (1,), (31,), "cubic", {}),
    "three axes": ((2, 3, 5, 20, 4), (1, 2, 3), (7, 9, 44), "linear", {}),
    "axes apart": ((5, 3, 6, 2, 17), (0, 2, 4), (9, 4, 40), "linear", {}),
    "thumbnail": ((2, 90, 200, 3), (1, 2), (11, 23), "cubic", {"antialias": True}),
    "looped taps": ((2, 300, 210), (1, 2), (3, 2), "linear", {"antialias": True}),
    "skipped inputs": ((2, 50, 300), (1, 2), (9, 70), "linear", {}),
    "up and down": ((2, 5, 400), (1, 2), (37, 50), "linear", {"antialias": True}),
    "nearest rows": ((3, 10, 167), (1, 2), (20, 333), "nearest", {}),
    "nearest channels": ((2, 3, 5, 6, 48), (1, 2, 3), (6, 11, 12), "nearest", {}),
}


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("dtype", "as_if_large"), [("float32", True), ("bfloat16", False), ("uint8", False)]
)
@pytest.mark.parametrize("case", CASES)
def test_tile_edges(pallas, case, dtype, as_if_large, monkeypatch):
    if as_if_large:
        monkeypatch.setattr("jaxops._resize.pallas.LARGE", 0)
    shape, axes, size, method, flags = CASES[case]
    options = {"size": size, "method": method, "axes": axes, **flags}
    x = reference.random(shape, dtype)
    forward = pallas.compile(lambda x: pallas.resize(x, **options), x)
    expected = reference.resize(x, **options)
    reference.assert_rounded_once(np.asarray(forward(x)), expected, dtype)
    cotangent_dtype = "float16" if dtype == "uint8" else dtype
    reference.check_gradient(pallas, shape, expected.shape, cotangent_dtype, **options)
    if dtype != "uint8":
        x.flat[[0, x.size // 2 + 1, -1]] = np.nan
        reached = np.abs(reference.resize(np.isnan(x), **options)) > 1e-12
        np.testing.assert_array_equal(np.isnan(forward(x)), reached)
