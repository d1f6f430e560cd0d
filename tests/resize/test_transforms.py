"""Resize under JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import jaxops
from tests import reference
from tests.reference import METHODS, assert_rounded_once, random
from tests.runner import custom_calls


@pytest.mark.sampled
@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("method", ["nearest", "cubic"])
def test_vmap_is_one_call_and_moves_nothing(run, axis, method):
    x, size = random((4, 5, 6, 7)), (9, 3, 11)
    mapped = jax.vmap(lambda x: run.resize(x, size, method), axis, axis)
    expected = reference.resize(x, size, method, axes=[a for a in range(4) if a != axis])
    assert_rounded_once(run(mapped, x), expected, "float64")
    assert [e.primitive.name for e in jax.make_jaxpr(mapped)(x).eqns] == ["jaxops_resize"]
    lowered = jax.jit(mapped).lower(x)
    assert custom_calls(lowered) == (run.backend == "cuda")
    assert run.interpreted or "stablehlo.while" not in lowered.as_text()  # Its grid is a loop.
    assert "stablehlo.transpose" not in lowered.as_text()


@pytest.mark.parametrize("method", METHODS)
def test_derivatives_to_second_order(run, method):
    def function(x):
        return jnp.sin(run.resize(x, (7, 3), method))

    x = jnp.asarray(random((4, 5)))
    run.compile(function, x)
    check_grads(function, (x,), order=2, modes=("fwd", "rev"))


def test_hessian(run):
    matrix = reference.resize(np.eye(4), (9,), "cubic", axes=[0])
    hessian = jax.hessian(lambda x: (run.resize(x, 9, "cubic") ** 2).sum() / 2)
    np.testing.assert_allclose(run(hessian, random(4)), matrix.T @ matrix, atol=1e-14)


def test_checkpoint(run):
    def loss(x):
        return jnp.tanh(run.resize(x, (9, 9))).sum()

    x = random((4, 5))
    y = reference.resize(x, (9, 9), axes=(0, 1))
    expected = reference.gradient(1 - np.tanh(y) ** 2, x.shape, (9, 9), axes=(0, 1))
    assert_rounded_once(run(jax.grad(jax.checkpoint(loss)), x), expected, "float64")


def test_the_gradient_saves_nothing():
    _, pullback = jax.vjp(lambda x: jaxops.resize(x, (9, 9), "cubic"), jnp.ones((4, 5)))
    assert jax.tree.leaves(pullback) == []


@pytest.mark.optimized
@pytest.mark.parametrize("backend", ["xla", "cuda"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_the_same_bits_on_twenty_runs(request, backend, dtype):
    run = request.getfixturevalue(backend)
    pullback = run.pullback((4, 37, 41, 8), jnp.dtype(dtype), (250, 333), "cubic")
    cotangent = jnp.asarray(random((4, 250, 333, 8), dtype))
    program = run.compile(pullback, cotangent)
    assert "scatter" not in program.as_text()
    assert len({np.asarray(program(cotangent)).tobytes() for _ in range(20)}) == 1


@pytest.mark.parametrize("method", METHODS)
def test_only_the_result_is_allocated(cuda, method):
    x = jnp.ones((2, 32, 32, 32, 8), jnp.bfloat16)
    y = jnp.ones((2, 64, 64, 64, 8), jnp.bfloat16)
    forward = cuda.compile(lambda x: cuda.resize(x, (64, 64, 64), method), x)
    backward = cuda.compile(cuda.pullback(x.shape, x.dtype, (64, 64, 64), method), y)
    assert forward.memory_analysis().temp_size_in_bytes == 0
    assert backward.memory_analysis().temp_size_in_bytes == 0


def test_xla_is_banded():
    x = jax.ShapeDtypeStruct((512, 512), jnp.float32)
    lowered = jax.jit(lambda x: jaxops.resize(x, (2048, 2048), backend="xla")).lower(x)
    assert "dot_general" not in lowered.as_text()


def test_eagerly_and_with_jit_disabled():
    np.testing.assert_array_equal(jaxops.resize([0.0, 4.0], 4), [0, 1, 3, 4])
    with jax.disable_jit():
        np.testing.assert_array_equal(jaxops.resize([[0.0, 4.0]], (2, 4)), [[0, 1, 3, 4]] * 2)
