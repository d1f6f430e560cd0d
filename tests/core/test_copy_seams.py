"""Where a copy says that it can be cut, the shards' plans give the parts of the whole result."""

import itertools
import math

import numpy as np

from jaxops import TensorDescriptor
from jaxops._copy.plan import CopyPlan
from jaxops._copy.sharding import seams, shard_plan
from jaxops._descriptors.tensor import contiguous_strides
from tests.copy.views import positions


def apply(plan, x):
    y = np.zeros(plan.target_size, x.dtype)
    read, written = (positions(v.shape, v.strides, v.offset) for v in (plan.source, plan.target))
    np.add.at(y, written, x.ravel()[read])
    return y.reshape(plan.target_shape)


def random_view(rng, lengths):
    """An array's shape, and a view of it whose axes mostly follow the array's own."""
    while True:
        order = rng.permutation(len(lengths))
        shape = tuple(int(lengths[axis] * rng.choice([1, 1, 1, 2])) for axis in order)
        strides = np.array(contiguous_strides(shape))[np.argsort(order)]
        strides = strides * rng.choice([1, 1, 1, 1, 1, 2, -1, 0], len(order))
        strides[rng.integers(len(order))] += rng.choice([0, 0, 0, 1, -1])
        reached = positions(lengths, tuple(strides))
        if (room := math.prod(shape) - np.ptp(reached)) > 0:
            offset = rng.choice([0, rng.integers(room)]) - reached.min()
            return shape, TensorDescriptor("int64", lengths, strides, offset)


def test_random_views():
    rng, cut_twice = np.random.default_rng(0), 0
    for _ in range(1500):
        lengths = tuple(rng.choice([2, 3, 4, 6], 3).tolist())
        plan = CopyPlan(*random_view(rng, lengths), *random_view(rng, lengths))
        x = rng.integers(1, 1000, plan.source_shape)
        whole, found = apply(plan, x), seams(plan, x.shape)
        counts = [int(rng.choice([n for n in range(2, 13) if s.count % n == 0])) for s in found]
        local = plan
        for seam, parts in zip(found, counts, strict=True):
            local = shard_plan(local, seam.result_axis, parts)
        for place in itertools.product(*map(range, counts)):
            part, expected = x, whole
            for seam, parts, i in zip(found, counts, place, strict=True):
                (axis,) = seam.operand_axes
                part = part if axis is None else np.split(part, parts, axis)[i]
                expected = np.split(expected, parts, seam.result_axis)[i]
            np.testing.assert_array_equal(apply(local, part), expected, str(plan))
        cut_twice += len(found) > 1
    assert cut_twice > 100
