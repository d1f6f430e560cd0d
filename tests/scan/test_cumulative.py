"""`cummax`, `cummin`, `cumprod`, `logcumsumexp` and `reset=`, on every back end."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests.reference import random
from tests.runner import OPTIMIZED, declined
from tests.scan.reference import (
    STEPS,
    assert_close,
    check_cumulative,
    cumulative,
    inputs_for,
    resets,
)
from tests.scan.test_kernels import MODES

NAN, INF = np.nan, np.inf


def op(run, name):
    return lambda *args, **options: getattr(jaxops, name)(*args, **options, backend=run.backend)


@pytest.mark.sampled
@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("name", STEPS)
def test_against_a_loop(run, name, mode):
    """On a CPU, XLA pads the first shape to whole blocks, and takes the second as one block."""
    with run.together():
        check_cumulative(run, name, random((3, 29, 2), "float32"), 1, resets((29, 1), 9), **mode)
        check_cumulative(run, name, random((2, 4, 16), "float32"), -2, **mode)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *(("cummax", dtype) for dtype in ("bool", "int8", "uint32", "bfloat16")),
        *(("cummin", dtype) for dtype in ("bool", "uint8", "int64", "float16")),
        *(("cumprod", dtype) for dtype in ("bool", "int8", "bfloat16")),
        ("logcumsumexp", "float16"),
        declined("cumprod", "complex64", reason="dtype complex64"),
    ],
)
def test_an_exclusive_scan_starts_from_its_types_identity(run, name, dtype):
    check_cumulative(run, name, inputs_for(name, (2, 4), dtype), 1, exclusive=True)


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "bfloat16", "float32", "complex64"])
def test_result_types(dtype, x64):
    with jax.enable_x64(x64):
        x = jax.ShapeDtypeStruct((3,), jnp.dtype(dtype))
        found = {name: jax.eval_shape(getattr(jaxops, name), x).dtype for name in STEPS}
        assert found["cummax"] == found["cummin"] == x.dtype
        assert found["cumprod"] == jax.eval_shape(jnp.cumprod, x).dtype
        is_inexact = jnp.issubdtype(x.dtype, jnp.inexact)
        assert found["logcumsumexp"] == (x.dtype if is_inexact else jnp.result_type(float))


@pytest.mark.parametrize(
    ("dtype", "lowest"),
    [declined("int4", -8, reason="dtype int4"), declined("float8_e4m3fn", -448, reason="float8")],
)
def test_types_that_no_kernel_has(run, dtype, lowest):
    x = np.array([-3, 2, 1]).astype(jnp.dtype(dtype))
    y = run(lambda x: op(run, "cummax")(x, exclusive=True), x)
    assert (y.dtype, y.astype(float).tolist()) == (x.dtype, [lowest, -3, 2])


@pytest.mark.parametrize("backend", ["xla", "emulated", "cuda"])
def test_complex_extremes_and_logarithms(request, backend):
    """No kernel has them, so the CUDA back end leaves them to XLA."""
    run = request.getfixturevalue(backend)
    x = np.complex64([1 + 2j, 1 + 1j, 1 + 3j, -2j, 2 - 1j, complex(0, NAN), 5])
    names = "cummax", "cummin", "logcumsumexp"
    high, low, logs = jax.jit(lambda x: [op(run, name)(x) for name in names])(x)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(high, np.maximum.accumulate(x))
        np.testing.assert_array_equal(low, np.minimum.accumulate(x))
        np.testing.assert_allclose(logs, np.log(np.cumsum(np.exp(x))), 1e-6)


@pytest.mark.optimized
@pytest.mark.parametrize("name", STEPS)
def test_nan_and_infinities_spread_as_in_numpy_up_to_a_reset(run, name):
    rows = [[1, NAN, 2, INF], [INF, 0, -INF, 1], [-INF, -INF, 1, INF], [INF, INF, -2, NAN]]
    x = np.float32([[*row, 1, 2, 3, 4] for row in rows])
    check_cumulative(run, name, x, 1, np.arange(8) == 4)
    with np.errstate(invalid="ignore"):
        expected = STEPS[name][0].accumulate(np.float64(rows), 1)
    np.testing.assert_array_equal(cumulative(name, np.float64(rows), 1), expected)


@pytest.mark.parametrize("name", STEPS)
def test_a_nan_crosses_tiles_but_no_reset(kernels, name):
    x = np.ones((1, 1400, 64), np.float32)
    # All ones is also the pattern of a state that no block has published yet.
    x.view(np.uint32)[0, 700] = 0xFFFFFFFF
    reset = np.isin(np.arange(1400), [100, 1300])[:, None]
    with kernels.together():
        for reverse in (False, True):
            check_cumulative(kernels, name, x, 1, reset, reverse=reverse)


@pytest.mark.optimized
def test_logcumsumexp_of_large_values_after_minus_infinity(run):
    x = np.float32([[10_000], [-10_000], [0]]) + random((3, 3000), "float32")
    x[:, :70] = -INF
    y, expected = run(lambda x: op(run, "logcumsumexp")(x, 1), x), cumulative("logcumsumexp", x, 1)
    np.testing.assert_allclose(y, expected, 6e-8, 3e-6)


def test_logcumsumexp_in_float64_is_good_to_the_last_bits(kernels):
    """The kernels have exponentials and logarithms of their own."""
    x = np.stack([np.zeros(5000), -np.geomspace(1e-9, 2000, 5000)], 1)
    x[:2, 1] = -INF, NAN
    y = kernels(lambda x: op(kernels, "logcumsumexp")(x, 1), x)
    np.testing.assert_allclose(y, cumulative("logcumsumexp", x, 1), 0, 5e-16)


@pytest.mark.optimized
def test_a_zero_outlasts_a_product_that_overflows(run):
    x = np.full((2, 700), 1e10, np.float32)
    x[:, 1], x[1, 650] = 0, INF
    check_cumulative(run, "cumprod", x, 1)


@pytest.mark.parametrize("backend", ["xla", "emulated", "cuda"])
def test_long_scans_stay_accurate(request, backend):
    run, count = request.getfixturevalue(backend), np.arange(1, 1_000_001)
    run.compiler_options = OPTIMIZED if jax.default_backend() == "cpu" else None

    def scans(x):
        in_segments = run.cumsum(x, reset=np.zeros(1, bool))
        return op(run, "logcumsumexp")(x), in_segments, op(run, "linear_scan")(1.0, x, 0)

    logs, sums, states = run(scans, np.full(len(count), 0.1, np.float32))
    np.testing.assert_allclose(logs, 0.1 + np.log(count), 0, 3e-6)
    np.testing.assert_allclose(sums, 0.1 * count, 2e-6)
    # A thread steps on from its carry for up to 65 rows, and each step may round the same way.
    np.testing.assert_allclose(states, 0.1 * count, 70 * 2.0**-24)


@pytest.mark.parametrize("name", STEPS)
def test_scalars_empty_arrays_and_flattening(name):
    function, x = getattr(jaxops, name), np.arange(6.0).reshape(2, 3)
    assert function(3.0, 0, reset=True).tolist() == [3]
    assert function(np.ones((0, 3)), 0, reset=np.ones(3, bool)).shape == (0, 3)
    expected = cumulative(name, x.ravel(), 0, reset=np.tile([False, True, False], 2))
    assert_close(function(x, reset=[False, True, False]), expected, "float64")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"reset": np.ones(3, int)}, TypeError, "dtype int64, but must be bool.*segment ids"),
        ({"reset": np.ones(2, bool)}, ValueError, r"\(2,\).*does not broadcast to \(2, 3\)"),
        ({"reset": np.ones((1, 2, 3), bool)}, ValueError, "does not broadcast"),
        ({"exclusive": "yes"}, TypeError, "exclusive must be True or False"),
        ({"axis": 2}, ValueError, "no axis 2"),
    ],
)
def test_bad_arguments(options, error, message):
    for name in STEPS:
        with pytest.raises(error, match=message):
            getattr(jaxops, name)(np.ones((2, 3)), **({"axis": 1} | options))


def test_what_cannot_be_scanned():
    with pytest.raises(TypeError, match="cannot be scanned"):
        jaxops.cummax(jax.random.split(jax.random.key(0)))
    with pytest.raises(ValueError, match="Use exclusive=True"):
        jaxops.cumsum(np.ones(3), include_initial=True, reset=True)
