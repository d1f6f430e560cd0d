"""A Python number is scattered as `.at[].set` writes it, eagerly and under `jit`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops


def scatter(base, value, backend=None):
    return jaxops.as_strided_scatter(base, value, (2,), (2,), backend=backend)


def test_a_number_out_of_range_wraps(run):
    y = run(lambda base, value: scatter(base, value, run.backend), np.zeros(3, np.uint8), 300)
    assert y.tolist() == [44, 0, 44]


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 300), ("uint8", -1), ("float16", 1e6)])
def test_eagerly_as_under_jit(dtype, value):
    base = jnp.zeros(3, dtype)
    for function in (scatter, jax.jit(scatter)):
        assert function(base, value).tolist() == base.at[::2].set(value).tolist()


@pytest.mark.parametrize(("dtype", "value", "expected"), [("int16", 2.5, 2), ("bool", 2, True)])
def test_a_lossy_kind_of_number_gets_jaxs_warning(dtype, value, expected):
    for function in (scatter, jax.jit(scatter)):
        with jax.numpy_dtype_promotion("standard"), pytest.warns(FutureWarning, match="safely"):
            assert function(jnp.zeros(3, dtype), value).tolist() == [expected, 0, expected]
