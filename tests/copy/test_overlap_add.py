"""`overlap_add`, dilated windows, and the cost and accuracy of summing any view."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests.copy import views
from tests.reference import random


def numpy_windows(x, window, axis, step, dilation):
    for length, a, distance, gap in zip(window, axis, step, dilation, strict=True):
        x = np.lib.stride_tricks.sliding_window_view(x, (length - 1) * gap + 1, a)[..., ::gap]
        x = x[(slice(None),) * a + (slice(None, None, distance),)]
    return x


@pytest.mark.parametrize(
    ("shape", "window", "axis", "step", "dilation"),
    [
        ((2, 41), (8,), (1,), (3,), (2,)),
        ((9, 2, 10), (3, 2), (2, 0), (2, 1), (1, 3)),
        ((30,), (3, 2), (0, 0), (2, 1), (1, 2)),
    ],
)
def test_windows_and_their_transpose(run, shape, window, axis, step, dilation):
    x, options = random(shape), {"dilation": dilation, "backend": run.backend}
    places = numpy_windows(np.arange(x.size).reshape(shape), window, axis, step, dilation)

    def both(x, windows):
        length = [shape[a] for a in axis]
        return (
            jaxops.sliding_window_view(x, window, axis, step, **options),
            jaxops.overlap_add(windows, axis, step, length=length, **options),
        )

    windows = random(places.shape, seed=1)
    viewed, added = run(both, x, windows)
    np.testing.assert_array_equal(viewed, x.ravel()[places])
    expected = np.bincount(places.ravel(), windows.ravel(), x.size)
    np.testing.assert_allclose(added, expected.reshape(shape), 0, 1e-14)


def test_an_inverse_stft_under_vmap_and_grad(run):
    taper = np.hanning(17)[None, :-1]

    def round_trip(signal):
        frames = jaxops.sliding_window_view(signal, 16, step=8, backend=run.backend) * taper
        return jaxops.overlap_add(frames, -1, 8, backend=run.backend)[8:-8]

    signals = random((2, 64))
    y, gradient = run(jax.vmap(lambda x: (round_trip(x), jax.jacrev(round_trip)(x))), signals)
    np.testing.assert_allclose(y, signals[:, 8:-8], 0, 1e-14)
    np.testing.assert_allclose(gradient[1], np.eye(64)[8:-8], 0, 1e-14)


@pytest.mark.parametrize("backend", ["xla", "emulated", "cuda"])  # Pallas adds floats only.
@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
def test_integers_are_exact_and_wrap(request, backend, dtype):
    run, windows = request.getfixturevalue(backend), views.any_bits((9, 4), dtype)
    expected = np.zeros(12, dtype)
    np.add.at(expected, views.positions((9, 4), (1, 1)), windows)
    with jax.enable_x64(dtype == "int64"):
        y = run(lambda x: jaxops.overlap_add(x, backend=run.backend), windows)
    views.assert_same_bits(y, expected)


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((0, 4), {}, []),
        ((0, 4), {"length": 2}, [0, 0]),
        ((3, 0), {}, [0, 0]),
        ((1, 1), {"step": 9, "dilation": 9}, [1]),
        ((2, 1), {"step": 2, "length": 4}, [1, 0, 1, 0]),
    ],
)
def test_few_windows_or_none(shape, options, expected):
    assert jaxops.overlap_add(np.ones(shape), **options).tolist() == expected


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((2, 3, 4), {}, r"\(2, 3, 4\) do not match axis=None"),
        ((4,), {"axis": 0}, "do not match axis=0"),
        ((2, 3, 4), {"axis": 2}, "no axis 2: the result has rank 2"),
        ((3, 4), {"step": 0}, "step=0 is not usable"),
        ((3, 4), {"dilation": (1, 2)}, "one dilation for each axis"),
        ((3, 4), {"length": 5}, "length=5 is too short.*cover 6"),
        ((3, 4), {"length": (6, 6)}, "one length for each axis"),
        ((3, 4), {"step": 2**50}, "too large"),
    ],
)
def test_bad_arguments(shape, options, message):
    with pytest.raises(ValueError, match=message):
        jaxops.overlap_add(np.ones(shape), **options)


def test_bools_and_windows_that_do_not_fit():
    with pytest.raises(TypeError, match=r"bool.*integers"):
        jaxops.overlap_add(np.ones((3, 4), bool))
    with pytest.raises(ValueError, match="window of 3, dilated to 7, does not fit axis 0"):
        jaxops.sliding_window_view(np.ones(6), 3, dilation=3)


@pytest.mark.parametrize(
    ("shape", "strides"),
    [
        ((4033, 64, 64), (4096, 64, 4096)),  # Windows that overlap down, with gaps across.
        ((100, 100), (1000, 1001)),
        ((4000, 400), (997, 1000)),
        ((60, 60, 60), (1000, 1001, 2001)),
    ],
)
def test_scratch_is_a_small_multiple_of_the_arrays(xla, shape, strides):
    _, size = views.fitted(shape, strides)
    x, view = (jax.ShapeDtypeStruct(each, np.float32) for each in [(size,), shape])
    for program in (
        xla.compile(lambda x: jaxops.as_strided(x, shape, strides, backend="xla"), x),
        xla.compile(views.pullback(xla, "float32", size, shape, strides), view),
    ):
        assert program.memory_analysis().temp_size_in_bytes < 3 * 4 * (size + math.prod(shape))


@pytest.mark.parametrize("dtype", ["bfloat16", "complex64"])
def test_views_that_interleave_and_overlap(xla, dtype):
    views.check_gradient(xla, dtype, (2, 20, 30, 2), (900, 14, -18, 1), 3, 2)


@pytest.mark.parametrize("backend", ["xla", "emulated", "cuda"])  # Pallas adds 64 terms at most.
@pytest.mark.parametrize(
    ("shape", "strides"),
    [((30, 30, 30, 30), (59, 1, 59, 1)), ((60, 90, 90), (0, 1, 1))],
)
def test_overlaps_along_several_axes_do_not_drift(request, backend, shape, strides):
    run, tenth = request.getfixturevalue(backend), np.float32(0.1)
    counts = np.bincount(views.positions(shape, strides).ravel())
    pullback = views.pullback(run, "float32", len(counts), shape, strides)
    np.testing.assert_allclose(run(pullback, jnp.full(shape, tenth)), counts * float(tenth), 2e-6)


@pytest.mark.parametrize(
    ("shape", "strides"), [((2, 18, 17, 20, 19), (1500, 40, -1, 40, 1)), ((210, 230), (2, 3))]
)
def test_staged_sums_keep_each_term_in_its_place(kernels, shape, strides):
    views.check_gradient(kernels, "bfloat16", shape, strides, 3, 2)
