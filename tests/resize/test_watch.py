"""The debug setting that shows and forces the choice of kernel."""

import jax
import numpy as np
import pytest

from jaxops._resize.debug import watch_kernels
from tests import emulator, reference

X = reference.random((2, 9, 16, 4), "float32")


def test_every_offered_kernel_gives_the_same_numbers(kernels):
    program = kernels.compile(lambda x: kernels.resize(x, (18, 32)), X)
    with watch_kernels() as launches:
        expected = np.asarray(program(X))
    (launch,) = launches
    assert launch.offered[0] == (launch.kernel, launch.tile) == ("expand", "")
    assert {"stretch", "passes", "tile_up", "direct"} <= {c.kernel for c in launch.offered}
    for choice in launch.offered:
        with watch_kernels(*choice) as forced:
            np.testing.assert_allclose(program(X), expected, atol=1e-6)
        assert [(each.kernel, each.tile) for each in forced] == [choice]


@pytest.mark.parametrize("kernel", ["expand", "stretch", "passes", "tile_up", "direct"])
def test_the_report_names_what_ran(emulated, kernel):
    with watch_kernels(kernel):
        emulated.forward(X, (18, 32))
    assert f"::{kernel}<" in emulator.last_kernel()


def test_a_long_axis_is_reported(kernels):
    with watch_kernels() as launches:
        kernels.forward(np.zeros(2**20 + 7, np.float32), 2**20 + 9)
    assert [launch.kernel for launch in launches] == ["line"]


@pytest.mark.parametrize("choice", [("thumbnail",), ("no such kernel",), ("tile_up", "box 0")])
def test_a_choice_that_cannot_run_is_an_error(kernels, choice):
    errors = jax.errors.JaxRuntimeError, ValueError
    with pytest.raises(errors, match="the forced kernel cannot run"), watch_kernels(*choice):
        kernels.forward(X, (18, 32))
    assert kernels.forward(X, (18, 32)).shape == (2, 18, 32, 4)
