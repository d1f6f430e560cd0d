from fractions import Fraction

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import interpolate

from jaxops._resize.conventions import CONVENTIONS, AxisRequest
from jaxops._resize.sampling import Filtered, KeysCubic, Triangle


def like_torch(inputs, outputs, method, scale=None):
    request = AxisRequest(inputs, outputs, scale, method, align_corners=False, antialias=False)
    return CONVENTIONS["torch"].sample(request)


def entries(table):
    """The rows, columns and values of the whole matrix's non-zero entries."""
    rows = np.arange(len(table.starts))
    stored, shift = rows, 0
    if fold := table.fold:
        rows = np.arange(len(rows) + fold.count * fold.period)
        skipped = np.clip((rows - fold.head) // fold.period, 0, fold.count)
        stored, shift = rows - skipped * fold.period, skipped * fold.step
    row, tap = np.nonzero(table.weights[stored])
    return row, (table.starts[stored] + shift)[row] + tap, table.weights[stored][row, tap]


@given(
    st.integers(4096, 6000),
    st.builds(Fraction, st.integers(1, 24), st.integers(1, 24)),
    st.booleans(),
    st.sampled_from([Triangle(), KeysCubic(-0.5)]),
    st.booleans(),
    st.sampled_from(["clamp", "drop"]),
)
def test_folding_loses_nothing(inputs, spacing, half_pixel, filter, antialias, edge):
    outputs = int(inputs / spacing)
    sampling = Filtered(inputs, outputs, spacing, half_pixel, filter, antialias, edge)
    folded, whole = sampling.table(), sampling._whole_table()
    assert folded.fold
    np.testing.assert_array_equal(entries(folded), entries(whole))
    np.testing.assert_array_equal(entries(folded.transpose()), entries(whole.transpose()))


def test_a_long_resampling_has_a_small_table():
    assert len(like_torch(44_100_000, 48_000_000, "linear").table().starts) < 2000


def test_nearest_rounds_as_pytorch_does():
    for n in range(1, 120):
        positions = torch.arange(n, dtype=torch.float32)[None, None]
        for m in set(range(1, 120)) - {n}:
            expected = interpolate(positions, m, mode="nearest").ravel()
            assert like_torch(n, m, "nearest").table().starts.tolist() == expected.tolist()


def test_nearest_follows_pytorchs_cuda_kernels(cuda):
    rng = np.random.default_rng(0)
    for method in ("nearest", "nearest-exact"):
        for n, m in [(4, 110), *rng.integers(2, 200, (1500, 2)).tolist()]:
            positions = torch.arange(n, dtype=torch.float32, device="cuda")[None, None, None]
            scale = (m + 0.4) / n
            for extent, given_scale in [
                ({"size": (1, m)}, None),
                ({"scale_factor": (1, scale)}, scale),
            ]:
                expected = interpolate(positions, mode=method, **extent).ravel().tolist()
                sampling = like_torch(n, m, method, given_scale)
                assert (
                    sampling.table().starts.tolist() if sampling else list(range(n))
                ) == expected
