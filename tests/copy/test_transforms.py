"""The copies under JAX's transformations, against the same written with indices."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import TensorDescriptor
from tests.copy.views import assert_same_bits, positions, pullback
from tests.reference import random
from tests.runner import declined

SOURCE = TensorDescriptor("float64", (4, 1, 3), (2, 9, -1), 3)  # Overlaps, and broadcasts.
TARGET = TensorDescriptor("float64", (4, 2, 3), (3, -12, 1), 13)
READ = positions(SOURCE.shape, SOURCE.strides, SOURCE.offset)
WRITTEN = positions(TARGET.shape, TARGET.strides, TARGET.offset)


def ours(backend):
    def function(src, dst):
        y = jaxops.strided_copy(src, SOURCE, dst, TARGET, backend=backend)
        return jaxops.as_strided(jnp.sin(y), (5, 8), (4, 1), 2, backend=backend)

    return function


def with_indices(src, dst):
    y = dst.ravel().at[WRITTEN].set(src.ravel()[READ])
    return jnp.sin(y)[positions((5, 8), (4, 1), 2)]


def loss(function):
    return lambda *arguments: (function(*arguments) ** 3).sum()


TRANSFORMS = {
    "grad": lambda f: jax.grad(loss(f), (0, 1)),
    "grad of the source": lambda f: jax.grad(loss(f), 0),
    "grad of the destination": lambda f: jax.grad(loss(f), 1),
    "jvp": lambda f: lambda a, b: jax.jvp(f, (a, b), (a * a, b + 1)),
    "jacfwd of the source": lambda f: jax.jacfwd(f, 0),
    "jacrev": lambda f: jax.jacrev(f, (0, 1)),
    "hessian": lambda f: jax.hessian(loss(f), (0, 1)),
    "grad of grad": lambda f: jax.grad(loss(jax.grad(loss(f))), (0, 1)),
    "checkpoint": lambda f: jax.grad(loss(jax.checkpoint(f)), (0, 1)),
}


@functools.cache
def compiled_with_indices(transform):
    return jax.jit(transform(with_indices))


def check(run, transform, *arguments):
    results = run(transform(ours(run.backend)), *arguments)
    # The emulator's default device would be another key in JAX's cache.
    with jax.default_device(None):
        expected = compiled_with_indices(transform)(*arguments)
    for a, b in zip(jax.tree.leaves(results), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, 1e-10, 1e-10)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_derivatives(run, name):
    check(run, TRANSFORMS[name], random((2, 5)), random((3, 9)))


def with_batch(shape, axis, size):
    return shape if axis is None else (*shape[:axis], size, *shape[axis:])


@functools.cache
def nested_vmap(outer, inner):
    def transform(function):
        mapped = jax.vmap(jax.vmap(function, inner), outer)
        return lambda *pair: (mapped(*pair), jax.grad(loss(mapped), (0, 1))(*pair))

    return transform


@pytest.mark.parametrize("inner", [(0, 0), (1, None), (None, 2)], ids=str)
@pytest.mark.parametrize("outer", [(2, 1), (0, None), (None, 0)], ids=str)
def test_nested_vmap_and_its_gradient(run, outer, inner):
    shapes = [
        with_batch(with_batch(shape, i, 3), o, 2)
        for shape, i, o in zip([(2, 5), (3, 9)], inner, outer, strict=True)
    ]
    check(run, nested_vmap(outer, inner), *map(random, shapes))


def test_eager_calls():
    src, dst = random((2, 5)), random((3, 9))
    np.testing.assert_allclose(ours(None)(src, dst), with_indices(jnp.array(src), jnp.array(dst)))


@pytest.mark.optimized
@pytest.mark.parametrize(
    "dtype",
    [
        declined("bfloat16", reason="overlaps itself up to 448 times"),
        declined("float16", reason="overlaps itself up to 448 times"),
        declined("float8_e4m3fn", reason="cannot convert dtype float8_e4m3fn"),
    ],
)
@pytest.mark.parametrize(("shape", "strides"), [((448, 8), (0, 1)), ((455, 448), (1, 1))])
def test_narrow_gradients_are_rounded_once(run, shape, strides, dtype):
    """One at a time, bfloat16 could not count past 256, nor float8 past 16."""
    size = positions(shape, strides).max() + 1
    gradient = run(pullback(run, dtype, size, shape, strides), np.ones(shape, jnp.dtype(dtype)))
    assert_same_bits(
        gradient, np.bincount(positions(shape, strides).ravel()).astype(gradient.dtype)
    )


@pytest.mark.optimized
@pytest.mark.pallas_declines("overlaps itself up to 2000003 times")
def test_a_long_broadcast_is_summed_as_a_tree(run):
    cotangent = np.full(2_000_003, 0.1, np.float32)
    gradient = run(pullback(run, "float32", 1, cotangent.shape, (0,)), cotangent)
    np.testing.assert_allclose(gradient, cotangent.sum(dtype=float), 3e-6)


@pytest.mark.optimized
def test_a_nan_reaches_only_its_own_element(run):
    cotangent = np.ones((30, 8), np.float32)
    cotangent[0, 7] = cotangent[29, 0] = np.nan
    gradient = run(pullback(run, "float32", 100, (30, 8), (3, 1)), cotangent)
    assert np.flatnonzero(np.isnan(gradient)).tolist() == [7, 87]


@pytest.mark.optimized
@pytest.mark.parametrize(
    ("shape", "strides"),
    [((900, 400), (7, 1)), declined((9000, 40), (0, 1), reason="up to 9000 times")],
)
def test_gradients_repeat_their_bits_and_scatter_nothing(run, shape, strides):
    cotangent = random(shape).astype(np.float32)
    program = run.compile(pullback(run, "float32", 7000, shape, strides), cotangent)
    if not run.interpreted:  # Pallas's interpreter turns every store into a scatter.
        assert not any(f" {op}(" in program.as_text() for op in ("scatter", "reduce"))
    for a, b in itertools.pairwise(program(cotangent) for _ in range(5)):
        assert_same_bits(a, b)


@pytest.mark.pallas_declines("is symbolic")
def test_a_symbolic_batch(run):
    def function(x):
        n, backend = x.shape[0], run.backend
        y = jaxops.as_strided(x, (n, 2, 3, 4), (24, 1, 2, 6), backend=backend)
        y = jaxops.as_strided_scatter(y, x[:, :2], (n, 2), (24, 5), backend=backend)
        y = jaxops.depth_to_space(y, 2, backend=backend)
        return jaxops.sliding_window_view(y, 3, 2, backend=backend)

    function = jax.grad(loss(function))
    shape = jax.export.symbolic_shape("n, 24")
    checks = [
        jax.export.DisabledSafetyCheck.custom_call(f"jaxops_{name}_v1")
        for name in ("copy", "overlap_add")
    ]
    exported = jax.export.export(jax.jit(function), disabled_checks=checks)(
        jax.ShapeDtypeStruct(shape, "float64")
    )
    for batch in (1, 3):
        x = random((batch, 24))
        np.testing.assert_allclose(run(exported.call, x), run(function, x), 1e-12)
