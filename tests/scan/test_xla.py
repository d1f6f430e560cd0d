"""The XLA back end's two methods. On a CPU, every other test reaches only the blocks."""

from functools import partial
from itertools import cycle

import jax
import numpy as np
import pytest

import jaxops
from jaxops._scan.operators import OPERATORS, Segmented
from jaxops._scan.plan import ScanPlan
from jaxops._scan.xla import by_blocks, by_tree
from tests.reference import random
from tests.scan.reference import resets, signs


@pytest.mark.parametrize(("size", "name"), list(zip(cycle([1, 3, 4, 5, 13, 8]), OPERATORS)))
def test_blocks_and_the_tree(size, name):
    plan = ScanPlan(1, False, size % 4 == 0, np.dtype("float32"), name)
    gate = [signs((1, 13, 1), "float32")] if name == "linear" else []
    inputs = [random((2, 13, 3), "float32"), *gate, resets((2, 13, 1), 6)]
    methods = partial(by_blocks, size=size), by_tree
    both = jax.jit(lambda x: [method(Segmented(OPERATORS[name]), x, plan) for method in methods])
    np.testing.assert_allclose(*both(inputs), rtol=1e-5, atol=1e-6)


def test_padded_blocks_keep_a_factor_for_each_channel_small():
    b = jax.device_put(np.ones((8, 1009, 64), np.float32), jax.devices("cpu")[0])
    scan = jax.jit(partial(jaxops.linear_scan, axis=1, backend="xla"))
    memory = scan.lower(np.ones(64, np.float32), b).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 2 * b.nbytes
