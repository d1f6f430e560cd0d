"""The ops inside loops, branches and rematerialized blocks, and from several threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding

import jaxops
from tests.core.ops import OPS, SHAPE, one_of_each_family
from tests.core.test_meshes import assert_close, collectives
from tests.reference import random

X = random((8, 5))


def without_jaxops(x):
    return jnp.sin(jnp.cumsum(jax.image.resize(x, (len(x), 6), "linear"), 1)[:, :-1])


def in_control_flow(step):
    """A loop that takes each branch, with the gradient recomputed from a checkpoint."""

    def body(x, odd):
        return lax.cond(odd, jax.checkpoint(step), lambda x: step(2 * x), x), None

    def both(x):
        y, pull_back = jax.vjp(lambda x: lax.scan(body, x, np.array([True, False, True]))[0], x)
        return y, pull_back(y)

    return both


def test_scan_cond_and_checkpoint(run):
    results = run(in_control_flow(one_of_each_family(run.backend)), X)
    assert_close(results, jax.jit(in_control_flow(without_jaxops))(X))


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_a_sharded_batch_stays_sharded_in_them(emulated, axis_type):
    mesh = jax.make_mesh((8,), ("d",), (axis_type,), devices=jax.devices("cpu"))
    function, x = in_control_flow(one_of_each_family("cuda")), NamedSharding(mesh, jax.P("d"))
    expected, x = emulated(function, X), jax.device_put(X, x)
    with jax.set_mesh(mesh):
        program = jax.jit(function).lower(x).compile()
    assert collectives(program) == []
    assert_close(program(x), expected)


def test_threads_trace_compile_and_run_at_once(run):
    count = 4
    together, device = threading.Barrier(count, timeout=120), jax.config.jax_default_device
    step = one_of_each_family(run.backend)
    shared = jax.jit(jax.grad(lambda x: step(x).sum()))
    # Two threads have one shape, and so one program.
    inputs = [random((max(thread, 1), 5), seed=thread) for thread in range(count)]

    def work(x):
        with jax.default_device(device):
            together.wait()
            return [np.asarray(shared(x * scale)) for scale in range(1, 9)]

    with ThreadPoolExecutor(count) as pool:
        results = list(pool.map(work, inputs))
    reference = jax.jit(jax.grad(lambda x: without_jaxops(x).sum()))
    assert_close(results, [[reference(x * scale) for scale in range(1, 9)] for x in inputs])


def test_a_repeated_eager_call_compiles_nothing(kernels):
    x, events = jnp.asarray(random((1, *SHAPE[1:]))), []

    def listen(event, _, **__):
        if event.startswith("/jax/core/compile/"):
            events.append(event)

    def call_everything():
        events.clear()
        for op in OPS.values():
            op(x, "cuda")
        jaxops.compat.onnx_resize(x, scales=[1, 2, 1.5, 1], backend="cuda")
        jaxops.resize(x, (3, 7), "nearest", like="pillow", backend="cuda")
        return len(events)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        assert call_everything() >= len(OPS)
        assert call_everything() == 0, events
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
