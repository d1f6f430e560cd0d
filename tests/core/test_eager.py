"""A repeated eager call goes straight to its program, and behaves as the first one did."""

import inspect
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import compat
from jaxops._core import eager
from jaxops._core.arguments import warn_caller
from jaxops._core.eager import jit_when_eager

X = np.arange(6.0)


@pytest.fixture
def scaled():
    @jit_when_eager("x", "add")
    def scaled(x, factors, *, add=None, warn=False):
        scaled.runs += 1
        if warn:
            warn_caller("careful")
        return x * float(np.prod(np.float64(factors))) + (0 if add is None else add)

    scaled.runs = 0
    return scaled


def test_a_repeat_runs_no_python(scaled):
    x = jnp.asarray(X)
    for step in range(3):
        np.testing.assert_array_equal(scaled(x, [2, 3], add=x + step), 7 * X + step)
    assert scaled.runs == 1
    np.testing.assert_array_equal(scaled(factors=[2, 3], x=x), 6 * X)


def test_equal_values_of_other_types_are_checked_anew(scaled):
    for factors in [(1,), (1.0,), (True,), [1]]:
        scaled(jnp.asarray(X), factors)
    assert scaled.runs == 4


def test_a_list_may_change_after_the_call(scaled):
    factors = [2]
    scaled(jnp.asarray(X), factors)
    factors[0] = 5
    np.testing.assert_array_equal(scaled(jnp.asarray(X[:4]), [2]), 2 * X[:4])


class Factor:
    def __float__(self):
        return 2.0


@pytest.mark.parametrize("factors", [np.array([2]), Factor()], ids=["array", "object"])
def test_an_argument_that_is_no_value_is_read_each_time(scaled, factors):
    for _ in range(2):
        np.testing.assert_array_equal(scaled(jnp.asarray(X), factors), 2 * X)
    assert scaled.runs == 2


def test_every_call_warns_at_its_own_line(scaled):
    for _ in range(2):
        with pytest.warns(UserWarning, match="careful") as warned:
            scaled(jnp.asarray(X), 2, warn=True)
        assert [each.filename for each in warned] == [__file__]


def test_the_programs_are_bounded(scaled, monkeypatch):
    monkeypatch.setattr(eager, "MAX_PROGRAMS", 2)
    for factor in (1, 2, 3, 1):
        scaled(jnp.asarray(X), factor)
    assert scaled.runs == 4


def test_the_environment_is_read_in_every_call(monkeypatch):
    x = jax.device_put(np.ones((2, 2, 4)), jax.devices("cpu")[0])
    jaxops.depth_to_space(x, 2)
    monkeypatch.setenv("JAXOPS_BACKEND", "cuda")
    with pytest.raises(jaxops.BackendUnavailableError):
        jaxops.depth_to_space(x, 2)


@pytest.mark.parametrize("module", [jaxops, compat])
def test_every_op_has_the_shortcut(module):
    functions = (getattr(module, name) for name in module.__all__)
    ops = [f for f in filter(inspect.isfunction, functions) if inspect.signature(f).parameters]
    # It may have to read its box, so it takes the shortcut after that, as the next test shows.
    exempt = [compat.resized_crop] if module is compat else []
    assert [op for op in ops if not hasattr(op, "__wrapped__")] == exempt


@pytest.mark.parametrize("size", [3, (3, 3)])
def test_a_new_box_runs_no_python(size):
    x = jnp.arange(49.0).reshape(1, 7, 7)
    compat.resized_crop(x, 0, 0, 6, 6, size)
    with mock.patch("jaxops.crop_and_resize", side_effect=AssertionError):
        crop = compat.resized_crop(x, 1, 2, 3, 3, size)
    np.testing.assert_allclose(crop, x[:, 1:4, 2:5])


def test_a_new_decay_runs_no_python_and_keeps_its_precision():
    b = jnp.ones(300, jnp.bfloat16)
    jaxops.linear_scan(0.5, b, 0, initial=0)
    with mock.patch("jaxops._scan.api.bind", side_effect=AssertionError):
        h = jaxops.linear_scan(0.999, b, 0, initial=2)
    assert h.dtype == b.dtype
    np.testing.assert_allclose(float(h[-1]), 1000 - 998 * 0.999**300, rtol=2**-8)
