"""The values and gradients of every back end, against PyTorch's."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests.grid.reference import (
    PADDINGS,
    WINDOWS,
    check,
    flow,
    operands,
    results,
    scattered,
    torch_results,
)
from tests.reference import FLOATS, random

TYPES_AND_LAYOUTS = list(zip(FLOATS, ["NHWC", "NCHW"] * 2, strict=True))


@pytest.mark.sampled
@pytest.mark.parametrize(("method", "rank"), WINDOWS)
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("align_corners", [False, True])
def test_options(run, method, rank, padding, align_corners):
    """Also far outside, and on whole and half pixels, where derivatives jump and nearest ties."""
    lengths = np.array([8, 4, 2][:rank]) + align_corners
    steps = np.random.default_rng(0).integers(-40, 40, (2, 6, 7, rank)) / 16
    grid = np.concatenate([scattered(2, (6, 7), rank), scattered(2, (3, 7), rank, 7), steps], 1)
    case = WINDOWS.index((method, rank)) + PADDINGS.index(padding) + 2 * align_corners
    dtype, layout = TYPES_AND_LAYOUTS[case % 4]
    options = {"padding": padding, "align_corners": align_corners, "layout": layout}
    check(run, *operands(lengths, 3, grid, dtype, layout), method=method, **options)


@pytest.mark.sampled
@pytest.mark.parametrize("method", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["reflection", "border", "zeros"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_axes_of_one_and_two_pixels(run, method, padding, align_corners):
    arrays = operands((1, 2), 1, scattered(1, (40,), 2, reach=4))
    check(run, *arrays, method=method, padding=padding, align_corners=align_corners)


def test_nearest_rounds_ties_as_pytorch_does(run):
    """Halving an image puts every point between two pixels, give or take its rounding."""
    x = np.arange(14 * 250, dtype=np.float32).reshape(1, 14, 250, 1)
    lines = [np.float32((2 * np.arange(n) + 1) / n - 1) for n in (125, 7)]
    grid = np.stack(np.meshgrid(*lines), -1)[None]
    expected = torch_results(x, grid, grid[..., :1], np.float32, method="nearest")[0]
    y = run(partial(jaxops.grid_sample, method="nearest", backend=run.backend), x, grid)
    np.testing.assert_array_equal(y, expected)


@pytest.mark.optimized
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_nearest_moves_bits(run, dtype):
    words = np.dtype(f"uint{8 * jnp.dtype(dtype).itemsize}")
    x = np.array([-0.0, np.inf, -np.inf, 1], jnp.dtype(dtype)).view(words)
    x = (x + words.type([0, 1, 5, 0])).reshape(1, 2, 2, 1)  # Two become signalling NaNs.
    grid = np.float32([[[-1, -1], [1, -1], [-1, 1], [1, 1]]]) / 2
    sample = partial(jaxops.grid_sample, method="nearest", backend=run.backend)
    np.testing.assert_array_equal(
        run(sample, x.view(jnp.dtype(dtype)), grid).view(words).ravel(), x.ravel()
    )


@pytest.mark.parametrize(
    ("dtype", "grid_dtype"),
    [("float8_e4m3fn", "float32"), ("float16", "float16"), ("float32", "float64")],
)
def test_other_pairs_of_dtypes(kernels, dtype, grid_dtype):
    x, grid, y = operands((5, 6), 2, scattered(1, (20,), 2))
    x, grid, y = x.astype(jnp.dtype(dtype)), grid.astype(grid_dtype), y.astype(jnp.dtype(dtype))
    found = kernels(partial(results, backend="cuda"), x, grid, y)
    for ours, theirs, like in zip(found, torch_results(x, grid, y), (x, x, grid), strict=True):
        limits = jnp.finfo(like.dtype)
        assert ours.dtype == like.dtype
        tolerances = float(limits.eps) * 0.51, max(float(limits.smallest_subnormal), 2e-6)
        np.testing.assert_allclose(np.float64(ours), theirs, *tolerances)


def test_coordinates_in_pixels(run):
    x, grid, y = operands((5, 9), 2, scattered(2, (50,), 2, reach=5), "float64")
    scale, options = np.array([[[4.5, 2.5]]]), {"padding": "reflection"}
    expected = torch_results(x, grid, y, **options)
    function = partial(results, **options, normalized=False, backend=run.backend)
    samples, by_x, by_grid = run(function, x, (grid + 1) * scale - 0.5, y)
    for ours, theirs in zip((samples, by_x, by_grid * scale), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-11)


def test_gradient_errors_are_no_larger_than_pytorchs(run):
    """Each image has a grid of its own kind, and cotangents from 1e-15 to 1e15."""
    size = (48, 40)
    crowd = 0.1 + scattered(1, size, 2, reach=0.004)
    on_a_pixel = np.zeros_like(crowd)  # PyTorch's positions are exact here, so only its sum errs.
    grids = [flow(1, size), scattered(1, size, 2), crowd, on_a_pixel]
    powers = np.random.default_rng(3).uniform(-15, 15, (1, *size, 3))
    program = None
    for grid in grids:
        x, grid, y = operands(size, 3, grid)
        x += 100  # Differences of neighbours then have few digits.
        program = program or run.compile(partial(results, backend=run.backend), x, grid, y)
        for cotangent in (y, np.float32(y * 10**powers)):
            exact, theirs = (torch_results(x, grid, cotangent, t) for t in ("float64", "float32"))
            # An error counts against the size of its own terms, so a small pixel counts too.
            scales = torch_results(x, grid, abs(cotangent))[1], abs(cotangent).sum(-1)[..., None]
            for ours, their, true, scale in zip(
                program(x, grid, cotangent)[1:], theirs[1:], exact[1:], scales, strict=True
            ):
                errors = [
                    np.linalg.norm((a - true) / (scale + 1e-300))
                    for a in (np.float64(ours), np.float64(their))
                ]
                assert errors[0] <= errors[1]


@pytest.mark.parametrize("crowded", [False, True])
def test_a_nan_reaches_only_what_it_touches(run, crowded):
    """Pixel coordinates, so that a point on a pixel gives its neighbours no weight."""
    grid = np.stack(np.meshgrid(np.arange(20), np.arange(10)), -1)[None] + 0.5
    grid[0, 0, :4] = [[3, 4], [10.5, 2], [np.nan, 1], [15, 7]]
    if crowded:
        grid[0, 5:], grid[0, 0, :2] = [3.5, 4.5], [[3, 4], [3.5, 5 - 2**-20]]
    x, grid, y = operands((10, 20), 2, grid)
    x[0, 8, 16, 1] = np.nan
    y[0, 0, :3, 0] = np.nan, np.inf, np.nan
    function = partial(results, normalized=False, backend=run.backend)
    samples, by_x, by_grid = run(function, x, grid, y)

    def where(mask):
        return {tuple(index[1:]) for index in np.argwhere(mask)}

    readers = set() if crowded else {(row, column, 1) for row in (7, 8) for column in (15, 16)}
    assert where(np.isnan(samples)) == readers | {(0, 2, 0), (0, 2, 1)}
    assert where(np.isnan(by_x)) == {(4, 3, 0)}
    infinite = {(4, 4, 0), (5, 3, 0), (5, 4, 0)} if crowded else {(2, 10, 0), (2, 11, 0)}
    assert where(by_x == np.inf) == infinite
    assert not where(by_x == -np.inf)
    spoiled = {index[:2] for index in where(~np.isfinite(by_grid))}
    assert spoiled == {reader[:2] for reader in readers} | {(0, 0), (0, 1), (0, 2)}


@pytest.mark.sampled
@pytest.mark.parametrize("method", ["cubic", "nearest", "linear"])
@pytest.mark.parametrize("padding", PADDINGS)
def test_coordinates_that_are_not_finite_or_huge(run, method, padding):
    """The table of docs/grid_sample.md. Huge floats are whole multiples of the period of 4."""
    coordinates = [np.nan, np.inf, -np.inf, 3e38, -1e20]
    grid = np.float32([[[coordinate, 0] for coordinate in coordinates]])
    x, y = np.float32([2, 3, 5]).reshape(1, 1, 3, 1), np.ones((1, 5, 1), np.float32)
    function = partial(results, method=method, padding=padding, backend=run.backend)
    samples, by_x, by_grid = (a.squeeze() for a in run(function, x, grid, y))
    nan = np.nan
    expected, uses = {
        "zeros": ([nan, 0, 0, 0, 0], [0, 0, 0]),
        "border": ([nan, 5, 2, 5, 2], [2, 0, 2]),
        "reflection": ([nan, nan, nan, 3, 3], [0, 2, 0]),
    }[padding]
    np.testing.assert_array_equal(samples, expected)
    np.testing.assert_array_equal(by_x, uses)
    np.testing.assert_array_equal(
        np.isnan(by_grid).all(1), np.isnan(expected) & (method != "nearest")
    )
    assert padding == "reflection" or not by_grid[1:].any()


def test_a_narrow_gradient_is_rounded_once(run):
    x, grid = random((1, 3, 3, 1), "bfloat16"), np.zeros((1, 2048, 2), np.float32)
    by_x = run(partial(results, backend=run.backend), x, grid, np.ones((1, 2048, 1), x.dtype))[1]
    assert by_x.ravel().tolist() == [0, 0, 0, 0, 2048, 0, 0, 0, 0]


def test_xla_splats_a_few_channels_at_a_time(xla, monkeypatch):
    monkeypatch.setattr("jaxops._grid.xla_splat.MOST_SUMS", 2 * 40 * 4)
    check(xla, *operands((3, 4), 4, scattered(2, (40,), 2)))
