"""On a GPU: real sizes, arrays past 2**31 elements, and the same bits on every run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import workloads
from benchmarks.jax_functions import compile_program, with_jaxops
from tests.head.reference import Head, assert_agrees, check, in_pytorch, operands, ours

pytestmark = pytest.mark.xdist_group("large")
HEADS = [w for section in workloads.HEADS for w in workloads.load(section)]


@pytest.fixture(params=["cuda", "pallas", "xla"])
def on_gpu(request, cuda):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("shape", "size", "options"),
    [
        ((2, 64, 43, 150), (256, 171), {"label_smoothing": 0.1}),
        ((2, 21, 33, 33), (513, 513), {"class_axis": 1, "align_corners": True}),
        ((1, 20, 32, 32, 105), (40, 64, 64), {}),
    ],
)
def test_many_blocks_and_the_same_bits_on_every_run(on_gpu, shape, size, options):
    arrays = operands(shape, size, "bfloat16", options.get("class_axis", -1))
    first = check(on_gpu, arrays, ignore_index=3, **options)
    program = on_gpu.compile(ours(on_gpu.backend, ignore_index=3, **options), *arrays)
    for _ in range(3):
        jax.tree.map(np.testing.assert_array_equal, program(*arrays), first)


@pytest.mark.parametrize(
    ("shape", "size"),
    [((2100, 32, 32, 1024), (64, 64)), ((2050, 64, 64, 2), (1024, 1024))],
    ids=["logits", "pixels"],
)
def test_past_two_to_the_31(cuda, shape, size):
    """All images but the last are alike."""
    arrays = operands((2, *shape[1:]), size, "bfloat16")

    def ends(*pairs):
        is_last = (jnp.arange(shape[0]) == shape[0] - 1).reshape(-1, 1, 1)
        whole = (jnp.where(is_last.reshape(-1, *[1] * (x.ndim - 1)), x[1:], x[:1]) for x in pairs)
        return Head(*(y[-2:] for y in ours("cuda")(*whole)))

    assert_agrees(cuda(ends, *arrays), in_pytorch(*arrays), arrays[0])


@pytest.mark.parametrize("w", HEADS, ids=lambda w: w.name)
def test_scratch_is_under_a_tenth_of_the_large_logits(cuda, w):
    for direction in w.directions:
        memory = compile_program(with_jaxops("cuda"), w, direction).memory_analysis()
        assert memory.temp_size_in_bytes < np.prod(w.output_shape) * w.itemsize / 10
