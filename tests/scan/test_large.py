"""More blocks than a GPU holds, and more elements than 32 bits index."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import jaxops
from jaxops._core.labels import Label
from jaxops._scan.plan import Operands, ScanPlan
from jaxops._scan.primitive import bind
from tests import reference
from tests.core.ops import with_gradient
from tests.programs.test_profiles import WITH_GRAPHS, our_kernels, traced

pytestmark = pytest.mark.xdist_group("large")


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
    program = function.lower(np.zeros(2**23, np.int32)).compile(WITH_GRAPHS)
    for _ in range(5):
        x = rng.integers(-99, 99, 2**23, np.int32)
        expected = reference.cumsum(reference.cumsum(x, 0) + 1, 0, reverse=True)
        np.testing.assert_array_equal(program(x), expected)
    events = traced(tmp_path, lambda: [program(x) for _ in range(3)])
    assert any("cuGraphLaunch" in event.name for event in events)
    assert any("scan_tile" in kernel.name for kernel in our_kernels(events))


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


@pytest.mark.parametrize("backend", ["xla", "pallas", "cuda"])
@pytest.mark.parametrize("shape", [(2**24,), (2**16, 256)])
def test_every_operator_and_its_gradient_repeat_their_bits(request, cuda, backend, shape):
    run = request.getfixturevalue(backend)
    x = 1 + jax.random.normal(jax.random.key(0), shape, jnp.float32) / 4096

    def results(x):
        options = {"axis": 0, "reset": x > 1.001, "backend": backend}
        ops = [partial(op, **options) for op in (jaxops.cumprod, jaxops.logcumsumexp)]
        ops.append(lambda x: jaxops.linear_scan(x, x - 1, **options))
        return [y.view(jnp.uint32) for op in ops for y in with_gradient(op)(x)]

    program, matrix = run.compile(results, x), torch.ones(4096, 4096, device="cuda")
    first = program(x)
    for repeat in range(10):
        for _ in range(repeat % 3):
            torch.mm(matrix, matrix)
        assert all(map(jnp.array_equal, first, program(x)))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((2**31 + 12_345,), 0), ((2**28 + 1, 9), 1), ((2**16 + 1, 2**15 + 8), 0), ((2, 2**30 + 8), 0)],
)
def test_the_far_end_of_other_operators(cuda, shape, axis):
    """With `a = -1` and `b = 1`, a segment's results are 1, 0, 1, 0, and so on."""
    length, corner = shape[axis], (slice(-5, None),) * len(shape)
    starts = max(length - 3, 1)

    def corners(x):
        sizes = [length if a == axis else 1 for a in range(len(shape))]
        reset = jnp.zeros(length, bool).at[np.int64(starts)].set(True).reshape(sizes)
        h = jaxops.linear_scan(-1.0, x, axis, reset=reset, backend="cuda")
        return h[corner], jaxops.cummin(h, axis, reverse=True, backend="cuda")[corner]

    h, lowest = (np.moveaxis(y, axis, -1) for y in cuda(corners, jnp.ones(shape, jnp.float16)))
    rows = np.array(range(length)[corner[0]])
    expected = np.broadcast_to(1 - np.where(rows < starts, rows, rows - starts) % 2, h.shape)
    np.testing.assert_array_equal(h, expected)
    np.testing.assert_array_equal(lowest, np.minimum.accumulate(expected[..., ::-1], -1)[..., ::-1])


def test_the_far_end_of_a_linear_scans_gradient(cuda):
    def ends(x):
        """The arrays are too large to differ, so `a`, the result and the cotangent are one."""
        plan = ScanPlan(0, False, True, x.dtype, "linear_gradient")
        pulled = bind(Operands(x, x, x), plan, backend="cuda", label=Label("linear_scan"))
        return [(y[:2, 0], y[-2:, -1]) for y in pulled]

    in_b, in_a = cuda(ends, jnp.full((2**16 + 1, 2**15 + 8), -1, jnp.float16))
    assert np.array(in_b).tolist() == [[-1, 0], [0, -1]]
    assert np.array(in_a).tolist() == [[0, 0], [0, 1]]
