import inspect
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import compat
from tests.reference import assert_rounded_once, random


def test_the_signature_is_jaxs():
    def defaults(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    assert defaults(compat.image_resize) == [*defaults(jax.image.resize), ("backend", None)]


@pytest.mark.parametrize("method", [*jax.image.ResizeMethod, "triangle", "tricubic"], ids=str)
def test_every_method_with_the_defaults(run, method):
    x, shape = random((2, 19, 6)), (2, 7, 15)
    y = run(lambda x: compat.image_resize(x, shape, method, backend=run.backend), x)
    assert_rounded_once(y, np.asarray(jax.image.resize(x, shape, method)), "float64")


def test_every_axis_without_antialias(run):
    x, arguments = random((3, 9, 6, 2)), ((4, 4, 7, 3), "linear", False)
    y = run(lambda x: compat.image_resize(x, *arguments, backend=run.backend), x)
    assert_rounded_once(y, np.asarray(jax.image.resize(x, *arguments)), "float64")


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("method", ["nearest", jax.image.ResizeMethod.NEAREST, "cubic"], ids=str)
def test_result_types(method, x64):
    dtypes = ["bool", "uint8", "int16", "int32", "int64", "bfloat16", "float64", "complex64"]
    with jax.enable_x64(x64), jax.numpy_dtype_promotion("standard"):
        for dtype in dtypes:
            for shape in [(4, 5), (8, 3), (0, 7)]:
                ours, theirs = (
                    jax.eval_shape(
                        partial(resize, shape=shape, method=method),
                        np.zeros((4, 5), jnp.dtype(dtype)),
                    )
                    for resize in (compat.image_resize, jax.image.resize)
                )
                assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)


def test_integers_are_not_rounded():
    np.testing.assert_array_equal(
        compat.image_resize(np.uint8([0, 1]), (4,), "linear"), [0, 0.25, 0.75, 1]
    )


def test_a_symbolic_batch():
    (batch,) = jax.export.symbolic_shape("b")
    double = jax.jit(lambda x: compat.image_resize(x, (x.shape[0], 4), "linear", backend="xla"))
    exported = jax.export.export(double)(jax.ShapeDtypeStruct((batch, 2), np.float64))
    np.testing.assert_array_equal(exported.call(np.array([[0.0, 4.0]] * 3)), [[0, 1, 3, 4]] * 3)


@pytest.mark.parametrize(
    ("shape", "method", "message"),
    [
        ((8,), "linear", r"shape=\(8,\) has 1 entries. Give 2"),
        ((8, -1), "linear", "from length 5 to -1"),
        ((4, 5), "lanczos", "Did you mean 'lanczos[35]'"),
        ((8, 8), "box", "no method 'box'.*'lanczos5'"),
    ],
)
def test_bad_arguments(shape, method, message):
    with pytest.raises(ValueError, match=message):
        compat.image_resize(np.zeros((4, 5)), shape, method)
