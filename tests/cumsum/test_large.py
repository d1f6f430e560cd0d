"""More blocks than a GPU holds, and more elements than 32 bits index."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from tests import reference

pytestmark = pytest.mark.xdist_group("large cumsum")


@pytest.mark.parametrize("backend", ["xla", "cuda"])
@pytest.mark.parametrize("shape", [(1_000_003,), (2**28,), (2**18, 64)])
def test_the_same_bits_on_fifty_runs(request, cuda, backend, shape):
    run = request.getfixturevalue(backend)
    x = jax.random.normal(jax.random.key(0), shape, jnp.float32)
    program = run.compile(lambda x: run.cumsum(x, 0), x)
    same = jax.jit(lambda a, b: (a.view(jnp.uint32) == b.view(jnp.uint32)).all())
    first, matrix = program(x), torch.ones(4096, 4096, device="cuda")
    for repeat in range(50):
        # PyTorch's stream runs beside XLA's.
        for _ in range(repeat % 3):
            torch.mm(matrix, matrix)
        assert same(first, program(x))
    total = np.asarray(x).sum(0, np.float64)
    np.testing.assert_allclose(first[-1], total, atol=1e-5 * shape[0] ** 0.5)


def test_replays_in_a_cuda_graph(cuda, tmp_path):
    rng = np.random.default_rng(0)
    function = jax.jit(lambda x: cuda.cumsum(cuda.cumsum(x) + 1, reverse=True))
    options = {"xla_gpu_graph_min_graph_size": 1}
    program = function.lower(np.zeros(2**23, np.int32)).compile(options)
    with jax.profiler.trace(tmp_path):
        for _ in range(5):
            x = rng.integers(-99, 99, 2**23, np.int32)
            expected = reference.cumsum(reference.cumsum(x, 0) + 1, 0, reverse=True)
            np.testing.assert_array_equal(program(x), expected)
    (profile,) = tmp_path.rglob("*.xplane.pb")
    assert b"cuGraphLaunch" in profile.read_bytes()
    assert b"scan_tile" in profile.read_bytes()


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((2**31 + 12_345,), 0),
        ((2**15 + 1, 2**16 + 1), 1),
        ((2**28 + 1, 9), 1),
        ((2**16 + 1, 2**15 + 8), 0),
        ((9, 2**28 + 8), 0),
    ],
)
def test_the_far_end(cuda, shape, axis, reverse):
    x = jnp.ones(shape, jnp.uint16)
    y = cuda.compile(lambda x: cuda.cumsum(x, axis, reverse=reverse), x)(x)
    assert y.size > 2**31
    for corner in (slice(None, 5), slice(-5, None)):
        positions = np.array(range(shape[axis])[corner])
        counts = shape[axis] - positions if reverse else positions + 1
        actual = np.moveaxis(np.asarray(y[(corner,) * len(shape)]), axis, -1)
        np.testing.assert_array_equal(actual, np.broadcast_to(counts % 2**16, actual.shape))
