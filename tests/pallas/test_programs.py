"""Pallas kernels inside larger programs."""

import jax
import numpy as np

import jaxops
from tests import reference


def every_kernel(x, backend):
    y = jaxops.cumsum(jaxops.resize(x, (9, 40), axes=(1, 2), backend=backend), 2, backend=backend)
    windows = jaxops.sliding_window_view(y, 3, axis=2, backend=backend)
    return jaxops.as_strided_scatter(windows, 1.0, (4,), (2,), backend=backend)


def test_inside_shard_map_with_its_checks_on(pallas, xla):
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("batch",))
    x = reference.random((2, 5, 7))

    def on(run):
        def both_ways(x):
            y, pullback = jax.vjp(lambda x: every_kernel(x, run.backend), x)
            return y, pullback(y)[0]

        spec = jax.P("batch")
        return run(jax.shard_map(both_ways, mesh=mesh, in_specs=spec, out_specs=spec), x)

    for ours, theirs in zip(on(pallas), on(xla), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-11, 1e-11)


def test_in_a_loop_with_the_same_bits_on_every_run(pallas):
    def step(_, x):
        return (), pallas.cumsum(x)

    x = reference.random((3, 70_001), "float32")
    program = pallas.compile(lambda x: jax.lax.scan(step, (), x)[1], x)
    first = np.asarray(program(x))
    reference.assert_rounded_once(first, reference.cumsum(x, 1), "float32")
    for _ in range(5):
        assert np.asarray(program(x)).tobytes() == first.tobytes()
