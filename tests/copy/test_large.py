"""Views beyond 2^31 elements. The results stay on the device, and are checked there."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests.copy.views import assert_same_bits, fitted, positions, pullback

pytestmark = pytest.mark.xdist_group("large")

ROWS, COLUMNS = 46_349, 46_351


def pattern(index, dtype):
    return (index % 251).astype(dtype)


def untuned(function, y):
    """XLA's autotuner would make copies of `y`."""
    return jax.jit(function, compiler_options={"xla_gpu_autotune_level": 0})(y)


def agrees(y, expected_at):
    def compare(y):
        indices = [jax.lax.broadcasted_iota("int64", y.shape, axis) for axis in range(y.ndim)]
        return (y == expected_at(*indices).astype(y.dtype)).all()

    return bool(untuned(compare, y))


def patterned(size, dtype):
    return jax.jit(lambda: pattern(jnp.arange(size, dtype="int64"), dtype))()


# The widest comes first, so that the others can reuse its memory.
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_a_gradient_of_more_than_2_31_elements(cuda, dtype):
    size, shape, strides = 2**31 + 1001, (1000, 5), (3, 1)
    expected = np.bincount(positions(shape, strides).ravel())
    cotangent = jnp.ones(shape, dtype)
    function = pullback(cuda, dtype, size, shape, strides, size - len(expected))
    gradient = cuda.compile(function, cotangent)(cotangent)
    last, nonzero = untuned(lambda y: (y[-len(expected) :], (y != 0).sum()), gradient)
    np.testing.assert_array_equal(np.asarray(last).astype(int), expected)
    assert nonzero == len(expected)


def test_staged_windows_of_more_than_2_31_bytes(cuda):
    count = 2**29 + 2**27 + 1
    cotangent = patterned(3 * count, "float16").reshape(count, 3)
    function = pullback(cuda, "float16", count + 2, (count, 3), (1, 1))

    def expected_at(i):
        terms = ((i - w, pattern(3 * (i - w) + w, "int32")) for w in range(3))
        return sum(jnp.where((window >= 0) & (window < count), term, 0) for window, term in terms)

    assert agrees(cuda.compile(function, cotangent)(cotangent), expected_at)


@pytest.mark.parametrize(
    ("shape", "strides"), [((1037, 3001, 64), (3001, 1, 3001)), ((3_000_000, 37), (7, 1))]
)
def test_staged_sums_have_the_same_bits_on_every_run(cuda, shape, strides):
    cotangent = jax.random.normal(jax.random.key(0), shape, jnp.float32)
    function = pullback(cuda, "float32", fitted(shape, strides)[1], shape, strides)
    program = cuda.compile(function, cotangent)
    first = program(cotangent)
    for _ in range(10):
        assert_same_bits(program(cotangent), first)
    np.testing.assert_allclose(first.sum(dtype="float64"), cotangent.sum(dtype="float64"), atol=0.1)


@pytest.mark.parametrize("backend", ["cuda", "xla"])
@pytest.mark.parametrize(
    ("shape", "strides", "offset"),
    [
        ((COLUMNS, ROWS), (1, COLUMNS), 0),
        ((1, ROWS * COLUMNS), (0, -1), ROWS * COLUMNS - 1),
        ((2**27 + 1, 16), (16, 1), 16),
    ],
)
def test_a_view_of_more_than_2_31_elements(cuda, backend, shape, strides, offset):
    x = patterned(ROWS * COLUMNS, "uint8")
    y = jaxops.as_strided(x, shape, strides, offset, backend=backend)
    assert y.size > 2**31
    assert agrees(y, lambda i, j: pattern(offset + i * strides[0] + j * strides[1], "uint8"))


def test_a_destination_of_more_than_2_31_elements(cuda):
    size = ROWS * COLUMNS

    def write(base):
        return jaxops.as_strided_scatter(base, 255, (size // 2,), (2,), 1, backend="cuda")

    base = patterned(size, "uint8")
    y = cuda.compile(write, base)(base)
    assert agrees(y, lambda i: jnp.where(i % 2 == 1, 255, pattern(i, "uint8")))


def test_a_sparse_view_is_cut_into_pieces(kernels):
    x = np.zeros(2**31 + 2**20, np.uint8)
    shape, strides = (3, 2, 5), (2**30 + 7, -11, 1)
    places = 11 + np.tensordot(strides, np.indices(shape), 1)
    x[places] = np.arange(1, 31).reshape(shape)
    y = kernels(lambda x: jaxops.as_strided(x, shape, strides, 11, backend="cuda"), x)
    np.testing.assert_array_equal(y, x[places])
