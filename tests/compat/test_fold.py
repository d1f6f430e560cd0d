"""`fold` and `unfold`, against PyTorch."""

import inspect

import jax
import numpy as np
import pytest
import torch
from torch.nn import functional

from jaxops import compat
from tests.reference import random


@pytest.mark.parametrize("name", ["fold", "unfold"])
def test_the_signature_is_pytorchs(name):
    def defaults(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.default) for p in parameters]

    assert defaults(compat) == [*defaults(functional), ("backend", None)]


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        (
            (2, 3, 9, 11),
            {"kernel_size": (2, 3), "dilation": (3, 1), "padding": 1, "stride": (2, 4)},
        ),
        ((2, 7, 5), {"kernel_size": 2, "stride": 3}),
    ],
)
def test_numbers(run, shape, options):
    x, ours = random(shape), options | {"backend": run.backend}
    expected = functional.unfold(torch.from_numpy(x), **options)
    patches = random(expected.shape, seed=1)
    unfolded, folded = run(
        lambda x, patches: (compat.unfold(x, **ours), compat.fold(patches, shape[-2:], **ours)),
        x,
        patches,
    )
    np.testing.assert_array_equal(unfolded, expected, strict=True)
    expected = functional.fold(torch.from_numpy(patches), shape[-2:], **options)
    np.testing.assert_allclose(folded, expected, 0, 1e-14, strict=True)


def test_a_sharded_batch_stays_sharded():
    kinds, devices = (jax.sharding.AxisType.Explicit,), jax.devices("cpu")[:2]
    round_trip = jax.jit(lambda x: compat.fold(compat.unfold(x, 2, stride=2), 4, 2, stride=2))
    with jax.set_mesh(jax.make_mesh((2,), ("d",), kinds, devices=devices)):
        x = jax.device_put(random((2, 3, 4, 4)), jax.P("d"))
        y = round_trip(x)
    assert jax.typeof(y) == jax.typeof(x)
    np.testing.assert_array_equal(y, x)


def test_patches_that_lie_wholly_in_the_padding():
    options = {"kernel_size": 1, "padding": 2, "stride": 9}
    assert compat.unfold(np.ones((1, 2, 2)), **options).tolist() == [[0]]
    assert compat.fold(np.ones((1, 1)), 2, **options).tolist() == [[[0, 0], [0, 0]]]


@pytest.mark.parametrize(
    ("name", "shape", "arguments", "message"),
    [
        ("unfold", (4, 4), (2,), r"shape \(4, 4\).*channels, height, width"),
        ("unfold", (1, 4, 4), (3, 2), "does not fit an image of"),
        ("unfold", (1, 4, 4), (0,), "kernel_size=0.*1 or more"),
        ("unfold", (1, 4, 4), (2, 1, -1), "padding=-1.*0 or more"),
        ("unfold", (1, 4, 4), ((2, 2, 2),), "3 entries. Give 2"),
        ("fold", (1, 4, 8), (4, 2), "9 patches of 4 pixels"),
        ("fold", (1, 5, 9), (4, 2), r"channels \* 4"),
    ],
)
def test_what_pytorch_refuses(name, shape, arguments, message):
    with pytest.raises((RuntimeError, IndexError)):
        getattr(functional, name)(torch.zeros(shape), *arguments)
    with pytest.raises(ValueError, match=message):
        getattr(compat, name)(np.zeros(shape), *arguments)
