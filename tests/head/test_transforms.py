"""The head under JAX's transformations, meshes, export and debugging tools."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P

import jaxops
from jaxops._head import cuda as head_cuda
from jaxops._head import sliced
from tests.core.test_meshes import AXIS_TYPES, run_sharded
from tests.head.reference import Head, assert_agrees, in_pytorch, operands, ours
from tests.programs.test_profiles import LABEL, WITH_GRAPHS, WITHOUT_GRAPHS, our_kernels, traced
from tests.reference import random

OPTIONS = {"ignore_index": 1, "label_smoothing": 0.2}
ARRAYS = LOGITS, LABELS, COTANGENT = operands((8, 3, 4, 6), (6, 10))
TARGETS = [head_cuda.LOSS_TARGET, head_cuda.GRADIENT_TARGET, head_cuda.ARGMAX_TARGET]
NAMES = {
    "jaxops.resize_cross_entropy.linear.forward",
    "jaxops.resize_cross_entropy.linear.gradient",
    "jaxops.resize_argmax.linear.forward",
}


@functools.cache
def expected():
    return in_pytorch(*ARRAYS, **OPTIONS)


def assert_right(actual):
    assert_agrees(Head(*map(np.asarray, actual)), expected(), LOGITS)


def loss_on(run, labels=LABELS):
    return lambda x: jaxops.resize_cross_entropy(x, labels, **OPTIONS, backend=run.backend)


def test_jvp_is_the_transpose_of_the_gradient(run, monkeypatch):
    monkeypatch.setattr(sliced, "LEAST_SLICE", 4 * LABELS.size)
    direction = random(LOGITS.shape, "float32", seed=3)
    loss, tangent = run(lambda x, v: jax.jvp(loss_on(run), (x,), (v,)), LOGITS, direction)
    np.testing.assert_allclose(loss, expected().loss, atol=1e-5)
    assert not tangent[LABELS == 1].any()
    both = (tangent * COTANGENT).sum((1, 2)), (expected().gradient * direction).sum((1, 2, 3))
    np.testing.assert_allclose(*both, atol=1e-4)


def test_second_derivatives(kernels):
    """Forward over reverse, reverse over reverse, and reverse over forward."""
    logits, labels, _ = operands((1, 3, 4), (7,))

    def unfused(x):
        large = jax.nn.log_softmax(kernels.resize(x, 7, axes=1))
        own = jnp.take_along_axis(large, labels[..., None], -1)[..., 0]
        return jnp.where(labels == 1, 0, -0.8 * own - 0.2 * large.mean(-1))

    def hessians(x, v):
        def squares(loss):
            return lambda x: (loss(x) ** 2).sum()

        fused = squares(loss_on(kernels, labels))
        return [
            jax.jvp(jax.grad(squares(unfused)), (x,), (v,))[1],
            jax.jvp(jax.grad(fused), (x,), (v,))[1],
            jax.grad(lambda x: (jax.grad(fused)(x) * v).sum())(x),
            jax.grad(lambda x: jax.jvp(fused, (x,), (v,))[1])(x),
        ]

    wanted, *products = kernels(hessians, logits, random(logits.shape, "float32", seed=3))
    np.testing.assert_allclose(products, [wanted] * 3, 1e-5, 1e-4)


def test_vmap_over_any_operand(kernels):
    head = ours("cuda", **OPTIONS)

    def mapped(logits, labels, cotangent):
        def split(x):
            return x.reshape(2, 2, 2, *x.shape[1:])

        nested = jax.vmap(jax.vmap(head, 1, 1))(split(logits), split(labels), split(cotangent))
        by_logits = jax.vmap(head, (-1, None, None))(
            jnp.stack([-logits, logits], -1), labels, cotangent
        )
        by_labels = jax.vmap(head, (None, 0, None))(
            logits, jnp.stack([0 * labels, labels]), cotangent
        )
        return (
            [y.reshape(8, *y.shape[3:]) for y in nested],
            *([y[1] for y in each] for each in (by_logits, by_labels)),
        )

    for actual in kernels(mapped, *ARRAYS):
        assert_right(actual)


def test_checkpoint_and_the_residual(kernels):
    """Beside its operands, the loss keeps one float for each pixel. A checkpoint keeps none."""

    def floats_kept(loss):
        kept = jax.tree.leaves(jax.eval_shape(lambda x: jax.vjp(loss, x)[1], LOGITS))
        return sorted(x.shape for x in kept if x.dtype == np.float32)

    loss = loss_on(kernels)
    assert floats_kept(loss) == [LOGITS.shape, LABELS.shape]
    assert floats_kept(jax.checkpoint(loss)) == [LOGITS.shape]
    gradient = kernels(lambda x: jax.vjp(jax.checkpoint(loss), x)[1](COTANGENT)[0], LOGITS)
    np.testing.assert_allclose(gradient, expected().gradient, atol=1e-5)


def test_the_argmax_has_no_derivative(kernels):
    def mean(x):
        return jaxops.resize_argmax(x, 5, backend="cuda").mean(dtype=x.dtype) * x.sum()

    value, gradient = kernels(jax.value_and_grad(mean), LOGITS)
    np.testing.assert_allclose(gradient, value / LOGITS.sum(), 1e-4)


@pytest.mark.parametrize("kind", AXIS_TYPES)
def test_a_sharded_batch_needs_no_collective(emulated, kind):
    head = ours("cuda", **OPTIONS)
    results, found = run_sharded(emulated, kind, head, ARRAYS, [P(("a", "b"))] * 3)
    assert found == []
    assert {len(y.addressable_shards[0].data) for y in results} == {1}
    assert_right(results)


def test_xla_is_partitioned_too(xla, monkeypatch):
    monkeypatch.setattr(sliced, "LEAST_SLICE", 1)
    results, found = run_sharded(xla, "explicit", ours("xla", **OPTIONS), ARRAYS, [P("a")] * 3)
    assert found == []
    assert_right(results)


@pytest.mark.parametrize("kind", ["automatic", "explicit"])
@pytest.mark.parametrize("logits", [P(), P("a", None, None, "b")], ids=str)
def test_other_shardings_give_the_right_result(emulated, kind, logits):
    head, specs = ours("cuda", **OPTIONS), [logits, P("a", "b"), P("a")]
    arrays = operands((4, 2, 3, 6), (6, 5))
    results, _ = run_sharded(emulated, kind, head, arrays, specs)
    jax.tree.map(np.testing.assert_array_equal, results, emulated(head, *arrays))


def test_vmap_over_sharded_labels(emulated):
    head = jax.vmap(ours("cuda", **OPTIONS), (None, 0, 0))
    arrays = LOGITS[:1], LABELS[:, None], COTANGENT[:, None]
    results, found = run_sharded(emulated, "explicit", head, arrays, [P(), P("a"), P("a")])
    assert found == []
    jax.tree.map(np.testing.assert_array_equal, results, emulated(head, *arrays))


@pytest.mark.parametrize("backend", ["xla", "emulated", "cuda"])
def test_export_with_a_symbolic_batch(request, backend):
    run, (batch,) = request.getfixturevalue(backend), jax.export.symbolic_shape("batch")
    allowed = [jax.export.DisabledSafetyCheck.custom_call(target) for target in TARGETS]
    head = jax.jit(lambda *arrays: tuple(ours(run.backend, **OPTIONS)(*arrays)))
    export = jax.export.export(head, disabled_checks=allowed if run.backend == "cuda" else ())
    exported = export(*(jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype) for x in ARRAYS))
    assert_right(run(jax.export.deserialize(exported.serialize()).call, *ARRAYS))


def test_names_in_the_compiled_program(kernels):
    assert set(re.findall(LABEL, kernels.compile(ours("cuda"), *ARRAYS).as_text())) == NAMES


def test_names_in_a_trace_and_replay_in_a_cuda_graph(cuda, tmp_path):
    lowered = jax.jit(ours("cuda", **OPTIONS)).lower(*ARRAYS)
    plain, graph = lowered.compile(WITHOUT_GRAPHS), lowered.compile(WITH_GRAPHS)
    jax.block_until_ready(plain(*ARRAYS))
    kernels = our_kernels(traced(tmp_path, lambda: [plain(*ARRAYS) for _ in range(3)]))
    assert {re.findall(LABEL, str(kernel.stats))[-1] for kernel in kernels} == NAMES
    for _ in range(3):
        assert_right(graph(*ARRAYS))


def test_debug_nans_names_the_op(kernels):
    """Ignored labels leave neither a NaN nor an infinity in what the gradient keeps."""
    loss = loss_on(kernels)
    kernels.compile(loss, LOGITS)
    message = r"\(nan\) encountered in jaxops\.resize_cross_entropy\.linear\.{}"
    with jax.debug_nans(True), jax.debug_infs(True):
        pull_back = jax.vjp(loss, LOGITS)[1]
        np.testing.assert_allclose(pull_back(COTANGENT)[0], expected().gradient, atol=1e-5)
        with pytest.raises(FloatingPointError, match=message.format("gradient")):
            pull_back(np.nan * COTANGENT)
        with pytest.raises(FloatingPointError, match=message.format("forward")):
            jax.jit(loss_on(kernels, LABELS + 6))(LOGITS)


def test_eager_calls_transfer_nothing(kernels):
    arrays = jax.device_put(ARRAYS)
    with jax.transfer_guard("disallow"):
        actual = ours("cuda", **OPTIONS)(*arrays)
    assert_right(actual)
