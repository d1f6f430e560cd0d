"""What the strided copies compute, and what they refuse."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxops
from jaxops import TensorDescriptor
from tests.copy import views
from tests.copy.views import any_bits, assert_same_bits, fitted, positions


@st.composite
def layouts(draw, max_rank=4):
    shape = draw(st.lists(st.integers(1, 5), max_size=max_rank))
    return shape, [draw(st.integers(-14, 14)) for _ in shape]


def overlaps(shape, strides):
    places = positions(shape, strides)
    return np.unique(places).size < places.size


@pytest.mark.optimized
@pytest.mark.parametrize("dtype", views.DTYPES)
def test_bits_are_moved(run, dtype):
    with run.together():
        views.check_gather(run, dtype, (3, 40, 4, 2), (-7, 1, 50, 0), before=2)
        views.check_scatter(run, dtype, (3, 40, 4), (-1, 13, 3), before=2, after=1)


@pytest.mark.pallas_declines("cannot address arrays of dtype")
@pytest.mark.parametrize("dtype", ["int4", "uint4", "float4_e2m1fn"])
def test_types_narrower_than_a_byte(run, dtype):
    x = np.array([0, 1, 2, 3, 4, 6]).astype(jnp.dtype(dtype))
    y = run(lambda x: jaxops.as_strided(x, (3, 2), (1, 3), backend=run.backend), x)
    assert y.dtype == x.dtype
    assert y.astype(float).tolist() == [[0, 3], [1, 4], [2, 6]]


@settings(max_examples=40)
@given(layouts())
def test_any_small_view(run, layout):
    with run.together():
        views.check_gather(run, "int16", *layout, before=1)
        views.check_gradient(run, "float32", *layout, before=2, after=1)
        if not overlaps(*layout):
            views.check_scatter(run, "int16", *layout, after=3)


@pytest.mark.parametrize("rank", [9, 17])
def test_high_ranks(run, rank):
    layout = views.permuted((3,) + (2,) * (rank - 1), range(rank)[::-1])
    with run.together():
        views.check_gather(run, "float32", *layout)
        views.check_scatter(run, "float32", *layout, after=1)
        views.check_gradient(run, "float32", *layout, after=1)


@pytest.mark.parametrize("shape", [(), (1,), (4,), (3, 1), (1, 1, 3, 4)])
def test_the_source_broadcasts(run, shape):
    base, src = any_bits((5, 6), "float32"), any_bits(shape, "float32", seed=1)
    y = run(
        lambda *pair: jaxops.as_strided_scatter(*pair, (3, 4), (6, 1), 7, backend=run.backend),
        base,
        src,
    )
    expected = base.copy()
    expected[1:4, 1:5] = src
    assert_same_bits(y, expected)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("bool", 1),
        ("uint8", 255),
        ("int32", 2.0),
        ("bfloat16", 1.5),
        ("float8_e5m2", 2),
        ("complex64", 1j),
    ],
)
def test_a_python_scalar_takes_the_destination_s_dtype(dtype, value):
    y = jaxops.as_strided_scatter(jnp.zeros(3, dtype), value, (2,), (2,))
    assert_same_bits(y, np.array([value, 0, value]).astype(jnp.dtype(dtype)))


def test_view_to_view_with_a_broadcast(run):
    src, dst = any_bits((4, 9), "float16"), any_bits((7, 8), "float16", seed=1)
    source = TensorDescriptor("float16", (3, 1), (-9, 5), 30)
    target = TensorDescriptor("float16", (2, 3, 4), (1, 2, -8), 40)
    y = run(lambda a, b: jaxops.strided_copy(a, source, b, target, backend=run.backend), src, dst)
    expected = dst.copy()
    expected.ravel()[positions(target.shape, target.strides, 40)] = src.ravel()[[[30], [21], [12]]]
    assert_same_bits(y, expected)


@pytest.mark.parametrize("length", [100_000, 100_001])
def test_an_array_is_read_before_it_is_written(run, length):
    source = TensorDescriptor("int32", 100_000)
    target = TensorDescriptor("int32", 100_000, -1, length - 1)
    x = np.arange(length, dtype=np.int32)
    reverse = jax.jit(
        lambda x: jaxops.strided_copy(x, source, x, target, backend=run.backend), donate_argnums=0
    )
    expected = np.concatenate([x[: length - 100_000], x[99_999::-1]])
    np.testing.assert_array_equal(reverse(jnp.array(x)), expected)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_donated_destination_is_written_in_place(run, dtype):
    if run.backend != "cuda" and (dtype, jax.default_backend()) == ("bfloat16", "cpu"):
        pytest.skip("on the CPU, XLA keeps the bits of narrow floats only through a copy")

    def write(base, src):
        return jaxops.as_strided_scatter(base, src, (4, 4), (1024, 1), 5, backend=run.backend)

    base, src = jnp.zeros((1024, 1024), dtype), jnp.ones((4, 4), dtype)
    program = jax.jit(write, donate_argnums=0).lower(base, src).compile()
    assert program.memory_analysis().temp_size_in_bytes < 4096
    assert not re.search(r"\[(1024,1024|1048576)\]\S* copy", program.as_text())
    address = base.unsafe_buffer_pointer()
    result = program(base, src)
    assert result.unsafe_buffer_pointer() == address
    assert result[:4, 5:9].sum() == result.sum() == 16


def test_empty_views_and_arrays():
    x = jnp.arange(6.0)
    assert jaxops.as_strided(x, (0, 3), (100, 1), 50).shape == (0, 3)
    assert jaxops.as_strided(x[:0], (2, 0), (1, 1)).shape == (2, 0)
    assert_same_bits(jaxops.as_strided_scatter(x, 1.0, (0, 3), (0, 0)), x)
    assert not jax.grad(lambda x: jaxops.as_strided(x, (0,), (1,)).sum())(x).any()


@pytest.mark.parametrize(
    ("view", "message"),
    [
        (
            ((3, 4), (5, 1), 0),
            r"buffer of 12 elements: axis 0 .* index \(2, 3\) reaches element 13",
        ),
        (((2, 4), (1, -2), 5), r"axis 1 .* index \(0, 3\) reaches element -1"),
        (((1,), (1,), 12), "its offset is element 12"),
        (((), (), -1), "its offset is element -1"),
        (((2,), (1, 1), 0), "one stride for each axis"),
        (((-2,), (1,), 0), "negative length"),
        (((2,), (0.5,), 0), "whole numbers"),
        (((2**40, 2**40), (0, 0), 0), "too large"),
    ],
)
def test_bad_views_raise(view, message):
    x = jnp.zeros((3, 4))
    with pytest.raises(ValueError, match=message):
        jaxops.as_strided(x, *view)
    with pytest.raises(ValueError, match=message):
        jaxops.as_strided_scatter(x, 1.0, *view)


@settings(max_examples=400)
@given(layouts(max_rank=5))
def test_a_destination_is_refused_exactly_if_it_overlaps(layout):
    offset, size = fitted(*layout)
    base = jax.ShapeDtypeStruct((size,), "float32")

    def trace():
        return jax.eval_shape(lambda x: jaxops.as_strided_scatter(x, 0, *layout, offset), base)

    if not overlaps(*layout):
        assert trace().shape == (size,)
        return
    with pytest.raises(ValueError, match="overlaps itself") as raised:
        trace()
    axis, element = map(int, re.search(r"axis (\d+) .* element (\d+)", str(raised.value)).groups())
    indices = np.argwhere(positions(*layout, offset) == element)
    assert len(set(indices[:, axis])) > 1


def test_a_huge_interleaved_destination_is_judged_without_listing_it():
    def trace(shape):
        base = jax.ShapeDtypeStruct((10**13,), "uint8")
        strides = (1_000_001, 1_000_000)
        return jax.eval_shape(lambda x: jaxops.as_strided_scatter(x, 0, shape, strides), base)

    assert trace((10**6, 2 * 10**6)).shape == (10**13,)
    with pytest.raises(ValueError, match="overlaps itself"):
        trace((10**6 + 1, 2 * 10**6))


def test_bad_operands_raise():
    x, view = jnp.zeros(6, "int32"), TensorDescriptor("int32", 2)
    with pytest.raises(ValueError, match=r"shape \(3,\) does not broadcast to .* \(2,\)"):
        jaxops.as_strided_scatter(x, x[:3], (2,), (1,))
    with pytest.raises(TypeError, match=r"src has dtype float32.*astype"):
        jaxops.as_strided_scatter(x, jnp.ones(2, "float32"), (2,), (1,))
    with pytest.raises(TypeError, match="dst_view has dtype int8, but dst has int32"):
        jaxops.strided_copy(x, view, x, TensorDescriptor("int8", 2))
    with pytest.raises(TypeError, match=r"src_view must be a jaxops\.TensorDescriptor"):
        jaxops.strided_copy(x, (2,), x, view)
    with pytest.raises(ValueError, match=r"source view .* leaves its buffer"):
        jaxops.strided_copy(x[:1], view, x, view)
    with pytest.raises(TypeError, match="offset must be static"):
        jax.jit(lambda offset: jaxops.as_strided(x, (2,), (1,), offset))(1)
    with pytest.raises(TypeError, match="key_data"):
        jaxops.as_strided(jax.random.key(0), (), ())


@pytest.mark.parametrize(
    ("window", "axis", "step"),
    [
        (3, 1, 1),
        (4, -1, 3),
        ((2, 3, 4), None, 1),
        ((3, 2), (2, 1), (2, 3)),
        ((2, 3), (1, 1), 1),
        (9, 2, 5),
        (0, 0, 1),
    ],
)
def test_sliding_windows_are_numpy_s(run, window, axis, step):
    x = any_bits((4, 7, 9), "float32")
    expected = np.lib.stride_tricks.sliding_window_view(x, window, axis)
    axes = range(3) if axis is None else np.atleast_1d(axis)
    for a, distance in zip(axes, np.broadcast_to(step, len(axes)), strict=True):
        expected = expected[(slice(None),) * (a % 3) + (slice(None, None, distance),)]

    def windows(x):
        return jaxops.sliding_window_view(x, window, axis, step, backend=run.backend)

    assert_same_bits(run(windows, x) if expected.size else windows(x), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((8, 1), "window of 8 does not fit axis 1, of length 7"),
        ((2,), "one window for each axis"),
        ((2, 0, 0), "step=0"),
        ((-1, 0), "negative"),
        ((2, 2), "no axis 2"),
    ],
)
def test_bad_windows_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        jaxops.sliding_window_view(jnp.zeros((4, 7)), *arguments)
