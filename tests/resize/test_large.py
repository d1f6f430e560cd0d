"""Arrays past the reach of 32-bit indices and float32 positions. These need 16 GB of GPU memory."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops._resize.plan import AxisPlan
from tests import reference
from tests.reference import assert_rounded_once
from tests.resize.choices import apply_tables
from tests.resize.presets import plan

pytestmark = pytest.mark.xdist_group("large")


def on_device(shape, dtype):
    """Small whole numbers that differ from their neighbours along every axis."""

    def fill():
        primes = [7, 13, 29, 53][: len(shape)]
        indices = [jax.lax.broadcasted_iota(jnp.uint32, shape, a) for a in range(len(shape))]
        return (sum(p * i for p, i in zip(primes, indices, strict=True)) % 251).astype(dtype)

    return jax.jit(fill)()


@pytest.mark.parametrize(
    ("shape", "size", "method", "dtype"),
    [
        ((130, 1024, 1024, 1), (4096, 4096), "linear", "bfloat16"),
        ((130, 1024, 1024, 1), (4097, 4095), "cubic", "bfloat16"),
        ((130, 256, 256, 16), (1024, 1024), "linear", "float16"),
        ((130, 1024, 1024, 1), (4096, 4096), "nearest", "uint8"),
        ((130, 1024, 1024, 1), (4097, 4095), "nearest", "uint8"),
        # Too many columns, and too many rows, for the tiled kernels' 32-bit indices.
        ((2**20 + 1, 1, 512, 1), (2, 1024), "linear", "bfloat16"),
        ((2**20 + 1, 2, 2, 1), (1024, 3), "nearest", "uint8"),
    ],
)
def test_many_planes_are_right_at_the_far_end(cuda, shape, size, method, dtype):
    x = on_device(shape, dtype)
    y = cuda.compile(lambda x: cuda.resize(x, size, method), x)(x)
    assert y.size > 2**31
    expected = reference.resize(x[-1:], size, method, axes=(1, 2))
    assert_rounded_once(np.asarray(y[-1:]), expected, dtype)
    if dtype != "uint8":
        gradient = cuda.compile(cuda.pullback(shape, x.dtype, size, method), y)(y)
        expected = reference.gradient(y[-1:], x[-1:].shape, size, method, axes=(1, 2))
        assert_rounded_once(np.asarray(gradient[-1:]), expected, dtype)


def test_one_plane_is_right_at_the_far_end(cuda):
    x, size = on_device((12_000, 12_000), "bfloat16"), (48_000, 48_000)
    assert math.prod(size) > 2**31
    y = cuda.compile(lambda x: cuda.resize(x, size), x)(x)
    expected = reference.resize(x[-8:], (32, 48_000), axes=(0, 1))
    assert_rounded_once(np.asarray(y[-16:]), expected[-16:], "bfloat16")
    gradient = cuda.compile(cuda.pullback(x.shape, x.dtype, size), y)(y)
    expected = reference.gradient(y[-32:], (8, 12_000), (32, 48_000), axes=(0, 1))
    assert_rounded_once(np.asarray(gradient[-4:]), expected[-4:], "bfloat16")


@pytest.mark.parametrize("backend", ["xla", "cuda"])
def test_positions_stay_exact_along_a_long_signal(request, backend):
    run = request.getfixturevalue(backend)
    n, m = 44_100_000, 48_000_000
    signal = np.resize(np.float32([0, 1]), n)
    tail = run(lambda x: run.resize(x, m)[-1000:], signal)
    positions = (np.arange(m - 1000, m) + 0.5) * n / m - 0.5
    np.testing.assert_allclose(
        tail, np.interp(positions, np.arange(n - 1000, n), signal[-1000:]), atol=1e-6
    )


def table_of_the_end(sampling, inputs):
    """The sampling of the last `inputs` inputs alone, whose first outputs are then wrong."""
    dropped = sampling.inputs - inputs
    first = math.ceil((dropped - sampling.origin) / sampling.spacing)
    origin = sampling.origin + first * sampling.spacing - dropped
    return replace(sampling, inputs=inputs, outputs=sampling.outputs - first, origin=origin)


@pytest.mark.parametrize(
    ("shape", "size", "dtype", "options"),
    [
        ((1, 6_441_914, 1), 91_036_840, "float32", {"method": "cubic"}),
        ((1, 108_296_587, 1), 16_614_372, "float64", {"method": "cubic", "antialias": True}),
        ((1, 2**30 - 3, 1), 2**30, "bfloat16", {"align_corners": True}),
        ((1, 2**30, 3), 100_000_007, "float16", {"antialias": True}),
        ((5, 20_000_003, 1), 2**29 + 1, "bfloat16", {"method": "cubic"}),
    ],
)
def test_computed_taps_are_right_at_the_far_end(cuda, shape, size, dtype, options):
    (axis,) = plan(shape, size, axes=1, **options).axes
    end = AxisPlan(1, table_of_the_end(axis.sampling, 4000))
    x = on_device(shape, dtype)
    y = cuda.compile(lambda x: cuda.resize(x, size, axes=1, **options), x)(x)
    expected = apply_tables([end], np.asarray(x[-1:, -end.inputs :]))
    assert_rounded_once(np.asarray(y[-1:, -300:]), expected[:, -300:], dtype)
    del x
    gradient = cuda.compile(cuda.pullback(shape, y.dtype, size, axes=1, **options), y)(y)
    expected = apply_tables([end.transpose()], np.asarray(y[-1:, -end.outputs :]))
    assert_rounded_once(np.asarray(gradient[-1:, -3000:]), expected[:, -3000:], dtype)


@pytest.mark.parametrize("method", ["nearest", "nearest-exact"])
@pytest.mark.parametrize(
    ("n", "m"), [(3_000_017, 70_000_001), (70_000_001, 3_000_017), (40_000_003, 50_000_000)]
)
def test_computed_nearest_rounds_as_its_table_does(cuda, n, m, method):
    """Beyond 2**24, float32 repeats some positions and skips others."""
    (axis,) = plan((n,), m, method).axes
    starts = axis.table().starts
    np.testing.assert_array_equal(cuda.forward(np.arange(n, dtype=np.int32), m, method), starts)
    cotangent = np.asarray(on_device((m,), "float32"))
    gradient = cuda.gradient(cotangent, (n,), m, method)
    np.testing.assert_array_equal(gradient, np.bincount(starts, cotangent, n))
