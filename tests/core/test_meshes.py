"""Sharded batches and channels give the unsharded result."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from tests.reference import random


@pytest.mark.parametrize("backend", ["xla", "emulated"])
@pytest.mark.parametrize("kind", ["automatic", "explicit", "shard_map"])
@pytest.mark.parametrize(
    "spec", [PartitionSpec("d"), PartitionSpec(None, None, None, "d")], ids=str
)
def test_a_gradient_through_both_ops(request, backend, kind, spec):
    run = request.getfixturevalue(backend)
    function = jax.grad(lambda x: (run.cumsum(run.resize(x, (90, 5), "cubic"), 1) ** 2).sum())
    x = random((4, 8, 8, 4))
    expected = run(function, x)
    axis_type = AxisType.Explicit if kind == "explicit" else AxisType.Auto
    mesh = jax.make_mesh((2,), ("d",), (axis_type,), devices=jax.devices("cpu"))
    with jax.set_mesh(mesh):
        if kind == "shard_map":
            function = jax.shard_map(function, in_specs=spec, out_specs=spec)
        np.testing.assert_allclose(
            run(function, jax.device_put(x, NamedSharding(mesh, spec))), expected, 1e-12
        )
