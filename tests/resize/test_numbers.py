"""The results, against PyTorch, on every back end."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.nn.functional import interpolate

from tests import reference
from tests.reference import FLOATS, METHODS, assert_rounded_once, random
from tests.runner import COMPLEX, declined

SMOOTH = ["linear", "cubic"]


@st.composite
def resizes(draw):
    """(shape, options) over one to five axes, anywhere in the array."""
    rank = draw(st.integers(1, 5))
    longest = [200, 60, 20, 9, 6][rank - 1]
    shape = tuple(draw(st.lists(st.integers(1, longest), min_size=rank, max_size=rank)))
    axes = draw(st.lists(st.integers(0, rank - 1), min_size=1, unique=True))
    options = {"axes": axes, "method": draw(st.sampled_from(METHODS))}
    if options["method"] in SMOOTH:
        options |= {"align_corners": draw(st.booleans()), "antialias": draw(st.booleans())}
    if options["method"] in SMOOTH and draw(st.booleans()):
        options["scale"] = [draw(st.integers(10, 300)) / 100 for _ in axes]
        assume(all(shape[a] * s >= 1 for a, s in zip(axes, options["scale"], strict=True)))
    else:
        options["size"] = [draw(st.integers(1, 2 * longest)) for _ in axes]
    # Where nothing changes there is no call by which to tell the back end.
    assume(reference.resize(np.zeros(shape), **options).shape != shape)
    return shape, options


@settings(max_examples=60)
@given(resizes())
def test_random_shapes_and_their_adjoints(run, case):
    shape, options = case
    x = random(shape)
    expected = reference.resize(x, **options)
    cotangent = random(expected.shape, seed=1)
    y, gradient = run.both_ways(x, cotangent, **options)
    assert_rounded_once(y, expected, "float64")
    assert_rounded_once(gradient, reference.gradient(cotangent, shape, **options), "float64")
    np.testing.assert_allclose(np.vdot(y, cotangent), np.vdot(x, gradient), 1e-11, 1e-11)


@pytest.mark.sampled
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("method", "size", "flags"),
    [
        ("nearest", (23,), {}),
        ("nearest", (17, 5, 20), {}),
        ("nearest-exact", (17, 5), {}),
        ("linear", (23,), {"align_corners": True}),
        ("linear", (17, 5), {}),
        ("linear", (17, 5, 20), {}),
        ("linear", (4, 30), {"antialias": True}),
        ("cubic", (17, 5), {"align_corners": True}),
        ("cubic", (4, 30), {"antialias": True, "align_corners": True}),
    ],
)
def test_one_call_of_pytorch(run, method, size, flags, channels_last):
    x = torch.from_numpy(random((2, 3, 9, 11, 7)[: 2 + len(size)])).requires_grad_()
    y = interpolate(x, size, mode=reference.torch_mode(method, len(size)), **flags)
    cotangent = torch.from_numpy(random(y.shape, seed=1))
    y.backward(cotangent)
    x, y, cotangent, gradient = (
        (t.movedim(1, -1) if channels_last else t).detach().numpy()
        for t in (x, y, cotangent, x.grad)
    )
    options = flags | {"axes": None if channels_last else range(2, x.ndim)}
    results = run.both_ways(x, cotangent, size, method, **options)
    for ours, theirs in zip(results, (y, gradient), strict=True):
        assert_rounded_once(ours, theirs, "float64")


@pytest.mark.sampled
@pytest.mark.optimized
@pytest.mark.parametrize("dtype", ["uint8", *FLOATS])
@pytest.mark.parametrize("axes", [(1, 2), (0, 1, 2, 3)])
def test_sums_are_rounded_once(run, dtype, axes):
    reference.check(run, (5, 9, 40, 6), dtype, (11, 20, 13, 7)[: len(axes)], "cubic", axes=axes)


def test_a_cubic_ramp_is_right_at_the_borders(run):
    ramp = np.arange(10.0).reshape(2, 5)
    expected = interpolate(torch.from_numpy(ramp)[None, None], (4, 10), mode="bicubic")[0, 0]
    np.testing.assert_allclose(run.forward(ramp, (4, 10), "cubic"), expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize("method", ["nearest", "nearest-exact"])
def test_a_label_mask_is_equal_in_every_pixel(run, method):
    mask = random((480, 854), "uint8")
    expected = interpolate(torch.from_numpy(mask)[None, None].float(), (800, 1200), mode=method)
    np.testing.assert_array_equal(run.forward(mask, (800, 1200), method), expected[0, 0])


def test_scale_sets_the_positions(run):
    expected = np.clip((np.arange(10) + 0.5) / 1.5 - 0.5, 0, 6)
    np.testing.assert_allclose(run.forward(np.arange(7.0), scale=1.5, axes=0), expected, 1e-15)


@pytest.mark.optimized
def test_bytes_saturate(run):
    x = np.array([0, 0, 255, 255], np.uint8)
    exact = reference.resize(x, (16,), "cubic", axes=[0])
    assert exact.min() < -20
    assert exact.max() > 275
    np.testing.assert_array_equal(run.forward(x, 16, "cubic"), exact.round().clip(0, 255))


@pytest.mark.optimized
@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(
    "dtype",
    [
        "int8",
        "int16",
        "uint16",
        *(declined(name, reason=f"cannot hold dtype {name}") for name in ("int32", "uint32")),
    ],
)
def test_other_integers_round_and_saturate(run, dtype, x64):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([low, low, high, high, high - 3, high - 3, high - 3, high - 3], dtype)
    with jax.enable_x64(x64):
        y = run.forward(x, 32, "cubic")
    np.testing.assert_array_equal(
        y, reference.resize(x, (32,), "cubic", axes=[0]).round().clip(low, high)
    )
    assert y.dtype == dtype


@pytest.mark.optimized
@pytest.mark.pallas_declines("cannot hold dtype int64")
def test_64_bit_integers_saturate(run):
    limits = np.iinfo(np.int64)
    y = run.forward(np.array([limits.min] * 2 + [limits.max] * 2), 16, "cubic")
    assert (y[4], y[11]) == (limits.min, limits.max)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex_parts_are_resized_apart(run, dtype):
    x = (random((6, 7)) + 1j * random((6, 7), seed=1)).astype(dtype)
    y = run.forward(x, (13, 4), "cubic")
    for part in (np.real, np.imag):
        expected = reference.resize(part(x), (13, 4), "cubic", axes=(0, 1))
        assert_rounded_once(part(y), expected, part(x).dtype)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("method", ["nearest", "linear"])
def test_a_narrow_gradient_does_not_stall(run, dtype, method):
    loss = jax.grad(lambda x: run.resize(x, (512, 512), method).sum())
    np.testing.assert_array_equal(run(loss, jnp.ones((16, 16), dtype)).astype(float), 1024)


@pytest.mark.optimized
@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "float8_e4m3fn", "float8_e5m2", *FLOATS, "int64", *COMPLEX]
)
def test_nearest_moves_bits(run, dtype):
    dtype = jnp.dtype(dtype)
    raw = random((64, 33, dtype.itemsize), "uint8")
    raw[0, :, 1:] = 0xFF  # NaNs with payloads.
    raw[1, 0] = [0] * (dtype.itemsize - 1) + [0x80]  # Negative zero.
    if dtype == np.bool_:
        raw %= 2
    y = run.forward(raw.view(dtype)[..., 0], (128, 99), "nearest-exact")
    assert y.dtype == dtype
    np.testing.assert_array_equal(y[..., None].view(np.uint8), raw.repeat(2, 0).repeat(3, 1))


@pytest.mark.pallas_declines("dtype int4")
def test_nearest_moves_half_bytes(run):
    x = np.arange(-8, 7).reshape(3, 5).astype(jnp.int4)
    np.testing.assert_array_equal(
        run.forward(x, (6, 5), "nearest").astype(int), x.astype(int).repeat(2, 0)
    )


@pytest.mark.sampled
@pytest.mark.optimized
@pytest.mark.parametrize("channels", [1, 3, 8])
@pytest.mark.parametrize(
    ("size", "method", "flags"),
    [
        ((32, 32), "linear", {}),
        ((31, 46), "cubic", {"align_corners": True}),
        ((5, 7), "cubic", {"antialias": True}),
        ((37, 3), "nearest", {}),
    ],
)
def test_poison_reaches_only_its_taps(run, channels, size, method, flags):
    shape, options = (16, 16, channels), {"size": size, "method": method, "axes": (0, 1), **flags}
    directions = [
        (partial(run.resize, **options), reference.resize, shape),
        (
            run.pullback(shape, "float32", **options),
            partial(reference.gradient, shape=shape),
            (*size, channels),
        ),
    ]
    for ours, theirs, operand_shape in directions:
        spots = np.zeros(operand_shape, bool)
        spots[1, 1, 0] = spots[-1, -1, -1] = True
        x = random(operand_shape, "float32")
        program, reached = run.compile(ours, x), np.abs(theirs(spots, **options)) > 1e-12
        for poison in np.float32([np.nan, np.inf]):
            y = np.asarray(program(np.where(spots, poison, x)))
            np.testing.assert_array_equal(~np.isfinite(y), reached)
            np.testing.assert_allclose(y[~reached], theirs(x, **options)[~reached], atol=1e-5)


@pytest.mark.optimized
@pytest.mark.parametrize("method", SMOOTH)
def test_a_constant_that_the_compiler_can_see(run, method):
    y = run(lambda: run.resize(jnp.ones((2, 8, 8, 3)), (16, 16), method))
    np.testing.assert_allclose(y, 1, 1e-14)


def test_one_nan_spoils_sixteen_outputs(run):
    x = np.zeros((64, 64), np.float32)
    x[30, 30] = np.nan
    assert np.isnan(run.forward(x, (128, 128))).sum() == 16


@pytest.mark.parametrize("method", METHODS)
def test_axes_of_length_one(run, method):
    reference.check(run, (1, 6, 1), "float32", (5, 1), method, axes=(0, 1))


@pytest.mark.parametrize(
    ("shape", "size", "expected"),
    [((0, 4, 4, 3), (8, 2), (0, 8, 2, 3)), ((2, 0, 4, 3), (0, 9), (2, 0, 9, 3))],
)
def test_empty_arrays(run, shape, size, expected):
    x = jnp.ones(shape, jnp.float16)
    y, pullback = jax.vjp(lambda x: run.resize(x, size), x)
    assert (y.shape, y.dtype) == (expected, x.dtype)
    assert pullback(y)[0].shape == shape


@pytest.mark.sampled
@pytest.mark.parametrize(
    "options",
    [
        {"size": [48_000]},
        {"scale": [0.37], "method": "cubic", "antialias": True},
        {"size": [3 * 44_099 + 1], "method": "cubic", "align_corners": True},
        {"size": [4_410]},
    ],
)
@pytest.mark.parametrize(("shape", "axis"), [((2, 44_100), 1), ((44_100, 3), 0)])
def test_long_axes_with_folded_tables(run, shape, axis, options):
    reference.check(run, shape, "float32", axes=[axis], **options)


@pytest.mark.optimized
def test_a_folded_table_on_the_walked_axis(run):
    reference.check(run, (6000, 5), "float32", (15_000, 9), "cubic", axes=(0, 1))


def test_more_planes_than_a_grid_dimension(run):
    reference.check(run, (65_540, 2, 3), "float32", (3, 4), axes=(1, 2))
