"""The ops under JAX's debugging tools."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jaxops
from jaxops import compat

# Each op makes a NaN of these.
CANCELLING = np.float32([np.inf, -np.inf, 1, 1])
SUMS = {
    "cumsum.inclusive": jaxops.cumsum,
    "resize.area": partial(jaxops.resize, size=1, method="area"),
    "overlap_add": lambda x, **k: jaxops.overlap_add(jnp.roll(x, 1).reshape(2, 2), **k),
}


@pytest.mark.parametrize("name", SUMS)
def test_debug_nans_names_the_op(name):
    for function in (SUMS[name], jax.jit(SUMS[name])):
        with jax.debug_nans(False):
            assert np.isnan(function(CANCELLING)).any()
        message = rf"\(nan\) encountered in jaxops\.{name}\.forward"
        with jax.debug_nans(True), pytest.raises(FloatingPointError, match=message):
            function(CANCELLING)


def test_debug_nans_in_a_gradient(run):
    ones = np.ones(4, np.float32)
    run.compile(run.cumsum, ones)

    def pull(function):
        return jax.vjp(function, ones)[1](CANCELLING)

    message = r"\(nan\) encountered in jaxops\.cumsum\.inclusive\.gradient"
    for call in (
        lambda: pull(run.cumsum),
        lambda: pull(jax.jit(run.cumsum)),
        jax.jit(lambda: pull(run.cumsum)),
    ):
        with jax.debug_nans(True), pytest.raises(FloatingPointError, match=message):
            call()


def test_debug_infs_and_valid_results():
    large = np.full(2, 60_000, np.float16)
    with jax.debug_nans(True):
        assert jaxops.cumsum(large).tolist() == [60_000, np.inf]
        assert jaxops.cumsum(np.arange(3)).tolist() == [0, 1, 3]
    with jax.debug_infs(True), pytest.raises(FloatingPointError, match=r"\(inf\).*jaxops\.cumsum"):
        jaxops.cumsum(large)


def test_checkify_needs_the_check_that_the_docs_give():
    def checked(x):
        y = jaxops.cumsum(x)
        checkify.check(~jnp.isnan(y).any(), "NaN after cumsum")
        return y

    errors = checkify.float_checks | checkify.user_checks
    assert checkify.checkify(jaxops.cumsum, errors)(CANCELLING)[0].get() is None
    assert "NaN after cumsum" in checkify.checkify(checked, errors)(CANCELLING)[0].get()


SEQUENCES = jaxops.RNNDataDescriptor("float32", [1, 2], padding_fill=-1)
EAGER = {
    "crop": lambda x, _: compat.onnx_resize(
        x, [1.5, -0.5], sizes=[5], axes=[0], coordinate_transformation_mode="tf_crop_and_resize"
    ),
    "cumsum": lambda x, _: jaxops.cumsum(x, include_initial=True),
    "scatter": lambda x, number: jaxops.as_strided_scatter(x, number, (2,), (3,)),
    "patches": lambda x, _: compat.fold(compat.unfold(x, 2, padding=1), 2, 2, padding=1),
    "sequences": lambda x, _: SEQUENCES.unpack(SEQUENCES.pack(x)),
}


@pytest.mark.parametrize("name", EAGER)
def test_eager_calls_and_their_gradients_transfer_nothing(name):
    x, number = jnp.arange(8, dtype="float32").reshape(2, 2, 2), jnp.asarray(3)
    with jax.transfer_guard("disallow"):
        y, pullback = jax.vjp(lambda x: EAGER[name](x, number), x)
        (gradient,) = pullback(y)
    np.testing.assert_array_equal(y, EAGER[name](x, number))
    assert gradient.any()
