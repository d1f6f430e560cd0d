"""NumPy references for strided copies, and the checks that compare bits with them."""

import math

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from tests.runner import COMPLEX

DTYPES = [
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"),
    *COMPLEX,
]


def any_bits(shape, dtype, seed=0):
    """Among them are NaNs with payloads, subnormals and negative zeros."""
    dtype, rng = jnp.dtype(dtype), np.random.default_rng(seed)
    if dtype == np.bool_:
        return rng.random(shape) < 0.5
    size = int(np.prod(shape, dtype=int))
    return np.frombuffer(rng.bytes(size * dtype.itemsize), dtype).reshape(shape)


def assert_same_bits(actual, expected, message=""):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), message
    assert actual.tobytes() == expected.tobytes(), message


def positions(shape, strides, offset=0):
    result = np.full(shape, offset)
    for index, stride in zip(np.indices(shape, sparse=True), strides, strict=True):
        result += index * stride
    return result


def fitted(shape, strides, before=0, after=0):
    """The offset and the buffer's size that leave so many elements around the view."""
    reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    offset = before - sum(reach for reach in reaches if reach < 0)
    return offset, offset + sum(reach for reach in reaches if reach > 0) + 1 + after


def permuted(shape, order):
    """The shape and strides of a dense array's transpose."""
    return [shape[a] for a in order], [math.prod(shape[a + 1 :]) for a in order]


def check_gather(run, dtype, shape, strides, before=0, after=0):
    offset, size = fitted(shape, strides, before, after)
    x = any_bits(size, dtype)
    expected = x[positions(shape, strides, offset)]
    run.check(
        lambda y: assert_same_bits(y, expected, f"{dtype} {shape} {strides}"),
        lambda x: jaxops.as_strided(x, shape, strides, offset, backend=run.backend),
        x,
    )


def check_scatter(run, dtype, shape, strides, before=0, after=0):
    offset, size = fitted(shape, strides, before, after)
    base, src = any_bits(size, dtype), any_bits(shape, dtype, seed=1)
    expected = base.copy()
    expected[positions(shape, strides, offset)] = src
    run.check(
        lambda y: assert_same_bits(y, expected, f"{dtype} {shape} {strides}"),
        lambda *pair: jaxops.as_strided_scatter(*pair, shape, strides, offset, backend=run.backend),
        base,
        src,
    )


def pullback(run, dtype, size, *view):
    x = jax.ShapeDtypeStruct((size,), dtype)
    transposed = jax.linear_transpose(lambda x: jaxops.as_strided(x, *view, backend=run.backend), x)
    return lambda cotangent: transposed(cotangent)[0]


def check_gradient(run, dtype, shape, strides, before=0, after=0):
    """On whole numbers, whose sums are exact in any order."""
    dtype, rng = jnp.dtype(dtype), np.random.default_rng(0)
    offset, size = fitted(shape, strides, before, after)
    cotangent = rng.integers(-9, 10, shape).astype(float)
    if jnp.issubdtype(dtype, jnp.complexfloating):
        cotangent = cotangent + 1j * rng.integers(-9, 10, shape)
    expected = np.zeros(size, cotangent.dtype)
    np.add.at(expected, positions(shape, strides, offset), cotangent)

    def verify(gradient):
        assert gradient.dtype == dtype
        np.testing.assert_array_equal(
            gradient.astype(expected.dtype),
            expected.astype(dtype).astype(expected.dtype),
            f"{dtype} {shape} {strides}",
        )

    function = pullback(run, dtype, size, shape, strides, offset)
    run.check(verify, function, np.asarray(cotangent, dtype))
