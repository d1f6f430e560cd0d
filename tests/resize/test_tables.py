import tracemalloc
from fractions import Fraction
from unittest import mock

import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import interpolate

from jaxops._resize import table
from jaxops._resize.convention import Request
from jaxops._resize.conventions import CONVENTIONS
from jaxops._resize.extents import Extent
from jaxops._resize.filters import KeysCubic, Lanczos, MagicKernelSharp, Triangle
from jaxops._resize.sampling import Area, Filtered
from jaxops._resize.table import Table
from tests.resize.presets import entries, pack, plan, presets, tables


def like_torch(inputs, outputs, method, scale=None, antialias=False):
    extent = Extent(0, inputs, outputs, scale)
    return CONVENTIONS["torch"].sample(extent, Request(method, False, antialias, (extent,)))


@st.composite
def periodic_samplings(draw):
    inputs = draw(st.integers(4096, 6000))
    spacing = Fraction(draw(st.integers(1, 24)), draw(st.integers(1, 24)))
    grid = (inputs, int(inputs / spacing), spacing)
    edge = draw(st.sampled_from(["clamp", "drop"]))
    filters = [Triangle(), KeysCubic(-0.5), Lanczos(5), MagicKernelSharp((-1, 6, -1))]
    if (filter := draw(st.sampled_from([*filters, None]))) is None:
        return Area(*grid, edge, whole_inputs=draw(st.booleans()))
    origin = draw(st.sampled_from([Fraction(0), (spacing - 1) / 2, spacing - Fraction(1, 2)]))
    stretch = draw(st.sampled_from([Fraction(1), max(spacing, Fraction(1)), Fraction(7, 5)]))
    return Filtered(*grid, origin, filter, stretch, edge)


@given(periodic_samplings())
def test_folding_loses_nothing(sampling):
    folded, whole = sampling.table(), sampling._whole_table()
    assert folded.fold
    np.testing.assert_array_equal(entries(folded), entries(whole))
    np.testing.assert_array_equal(entries(folded.transpose()), entries(whole.transpose()))


def test_a_long_resampling_has_a_small_table():
    assert len(like_torch(44_100_000, 48_000_000, "linear").table().starts) < 2000


@pytest.mark.parametrize("preset", list(presets("torch", "tensorflow", "opencv")), ids=str)
def test_chunks_leave_no_seam(preset, monkeypatch):
    def packed():
        (starts, weights), attributes = pack(resize, np.dtype("float64"))
        return starts.tolist(), weights.tolist(), attributes["tables"].tolist()

    resize = plan((30, 61, 23), (90, 7, 67), **preset.options)
    whole = packed()
    monkeypatch.setattr(table, "CHUNK_WEIGHTS", 13)
    assert packed() == whole


@pytest.mark.parametrize(
    ("n", "m", "options"),
    [
        (70_001, 500_000, {"method": "cubic"}),
        (500_000, 70_001, {"method": "lanczos3", "antialias": True}),
        (900_000, 400_001, {"method": "area"}),
    ],
)
def test_building_takes_little_more_memory_than_the_table(n, m, options):
    def built(build):
        tracemalloc.start()
        try:
            result, peak = build(), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < 1.5 * (result.starts.nbytes + result.weights.nbytes)
        return result

    (axis,) = plan((n,), m, **options).axes
    built(built(axis.table).transpose)


@pytest.mark.parametrize(("backend", "transposes"), [("xla", 0), ("emulated", 3)])
def test_a_lowering_builds_each_table_once(request, backend, transposes):
    run = request.getfixturevalue(backend)
    with (
        mock.patch.object(Filtered, "table", autospec=True, side_effect=Filtered.table) as built,
        mock.patch.object(Table, "transpose", autospec=True, side_effect=Table.transpose) as turned,
    ):
        jax.jit(lambda x: run.resize(x, (9, 10, 11))).lower(np.zeros((4, 5, 6), np.complex64))
    assert (built.call_count, turned.call_count) == (3, transposes)


@pytest.mark.parametrize("backend", ["xla", "pallas", "emulated"])
def test_a_table_that_no_program_holds_is_refused_unbuilt(request, monkeypatch, backend):
    run = request.getfixturevalue(backend)
    monkeypatch.setattr(Filtered, "table", None)
    function = jax.jit(lambda x: run.resize(x, 200_000_000, "lanczos3", antialias=True))
    with pytest.raises(ValueError, match=r"1000003 to 200000000 needs tables.*pieces"):
        function.lower(jax.ShapeDtypeStruct((1_000_003,), np.float32))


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
            positions = torch.arange(n, dtype=torch.float32, device="cuda")[None, None]
            scale = (m + 0.4) / n
            for extent, given_scale in [
                ({"size": m}, None),
                ({"scale_factor": scale}, scale),
            ]:
                expected = interpolate(positions, mode=method, **extent).ravel().tolist()
                sampling = like_torch(n, m, method, given_scale)
                assert (
                    sampling.table().starts.tolist() if sampling else list(range(n))
                ) == expected


@pytest.mark.parametrize("method", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("rank", [4, 5])
def test_nearest_follows_them_in_images_and_volumes(cuda, rank, method):
    rng = np.random.default_rng(0)
    for _ in range(200):
        shape, size = rng.integers(2, 200 if rank == 4 else 40, (2, rank - 2))
        # Many axes keep their lengths, where the kernels of each rank have their own rule.
        size = np.where(rng.random(rank - 2) < 0.3, shape, size)
        shape, size, scale = shape.tolist(), size.tolist(), ((size + 0.7) / shape).tolist()
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        for extent in [(size, None), (None, scale)]:
            expected = interpolate(torch.from_numpy(x).cuda()[None, None], *extent, method)
            ours = x
            for axis, each in tables(shape, extent[0], method, scale=extent[1]).items():
                ours = ours.take(each.starts, axis)
            np.testing.assert_array_equal(ours, expected[0, 0].cpu(), f"{shape} {extent}")
