"""tile_up and tile_down, which run only when forced."""

import functools

import jax
import numpy as np
import pytest

from jaxops._resize.debug import watch_kernels
from tests import emulator, reference
from tests.resize import frameworks
from tests.resize.choices import forcing
from tests.resize.test_kernels import DTYPES, apply_matrices

# The smaller shape, the larger, and the method. Rows are ragged, and last tiles move back.
CASES = {
    "two taps": ((2, 19, 67, 3), (2, 70, 151, 3), "linear"),
    "four taps, many planes": ((37, 5, 7, 1), (37, 13, 11, 1), "cubic"),
    "ten taps": ((1, 12, 21, 5), (1, 37, 65, 5), "lanczos5"),
    "one axis": ((53, 41, 3), (53, 101, 3), "cubic"),
    "a volume": ((2, 5, 7, 10, 3), (2, 11, 15, 22, 3), "cubic"),
}


def results(kernels, kernel, x, size, method, **options):
    """From the first, the middle and the last of the kernel's tiles."""
    program = kernels.compile(lambda x: kernels.resize(x, size, method, **options), x)
    with watch_kernels(kernel) as launches:
        found = [np.asarray(program(x))]
    (launch,) = launches
    for choice in {launch.offered[len(launch.offered) // 2], launch.offered[-1]}:
        with forcing(*choice):
            found.append(np.asarray(program(x)))
    return found


def directions(case):
    small, large, method = CASES[case]
    yield "tile_up", small, large[1:-1], method
    yield "tile_down", large, small[1:-1], method


@functools.cache
def matrix(inputs, outputs, method):
    return frameworks.jax_image(np.eye(inputs), (outputs, inputs), method)


def expected_of(x, size, method):
    return apply_matrices({a: matrix(x.shape[a], n, method) for a, n in enumerate(size, 1)}, x)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("case", CASES)
def test_sums_are_rounded_once(kernels, case, dtype):
    for kernel, shape, size, method in directions(case):
        x = reference.random(shape, dtype)
        for y in results(kernels, kernel, x, size, method, like="jax", antialias=True):
            reference.assert_rounded_once(y, expected_of(x, size, method), dtype)


@pytest.mark.parametrize("case", CASES)
def test_nan_and_infinity_reach_only_their_own_outputs(kernels, xla, case):
    for kernel, shape, size, method in directions(case):
        x = reference.random(shape, "float32")
        x.flat[[0, x.size // 2]] = [np.nan, np.inf]
        expected = xla.forward(x, size, method, like="jax", antialias=True)
        for y in results(kernels, kernel, x, size, method, like="jax", antialias=True):
            np.testing.assert_allclose(y, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("channels", [3, 6, 12])
def test_nearest_moves_units_of_each_size(kernels, channels):
    x, size = reference.random((3, 14, 100, channels), "uint8"), (37, 57)
    for y in results(kernels, "tile_up", x, size, "nearest"):
        np.testing.assert_array_equal(y, reference.resize(x, size, "nearest", axes=(1, 2)))


def test_emulated_cases_reach_every_kernel(emulated):
    launched = set()

    def launch(kernel, shape, dtype, size, method, **options):
        x = np.zeros(shape, jax.numpy.dtype(dtype))
        with forcing(kernel):
            emulated.forward(x, size, method, **options)
        launched.add(emulator.last_kernel())

    for dtype in DTYPES:
        for case in list(CASES)[:4]:
            for kernel, shape, size, method in directions(case):
                launch(kernel, shape, dtype, size, method, like="jax", antialias=True)
    for channels in (3, 6, 12):
        launch("tile_up", (3, 14, 100, channels), "uint8", (37, 57), "nearest")

    assert launched == {name for name in emulator.kernel_templates("resize") if "::tile_" in name}
