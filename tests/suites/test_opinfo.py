"""PyTorch's OpInfo samples: each result, and the gradient of each tensor argument."""

import warnings

import jax
import numpy as np
import pytest
import torch

import jaxops
from jaxops import compat
from tests.reference import assert_rounded_once, random

# The samples take seconds to import, so one process runs them all.
pytestmark = pytest.mark.xdist_group("opinfo")


def cumsum(x, dim, dtype=None, *, backend):
    dtype = dtype and str(dtype).removeprefix("torch.")
    return jaxops.cumsum(x, dim, dtype=dtype, backend=backend).reshape(x.shape)


def as_strided(x, size, stride, storage_offset=0, *, backend):
    return jaxops.as_strided(x, size, stride, storage_offset, backend=backend)


def as_strided_scatter(x, src, size, stride, storage_offset=0, *, backend):
    return jaxops.as_strided_scatter(x, src, size, stride, storage_offset, backend=backend)


MODES = ["nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area"]
OPS = {
    **{f"nn.functional.interpolate.{mode}": compat.interpolate for mode in MODES},
    "cumsum": cumsum,
    "nn.functional.pixel_shuffle": compat.pixel_shuffle,
    "nn.functional.pixel_unshuffle": compat.pixel_unshuffle,
    "as_strided": as_strided,
    "as_strided.partial_views": as_strided,
    "as_strided_scatter": as_strided_scatter,
}


@pytest.fixture(scope="module")
def op_infos():
    pytest.importorskip("expecttest", reason="PyTorch's samples need expecttest")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from torch.testing._internal.common_methods_invocations import op_db
    return {info.full_name: info for info in op_db}


def test_no_variant_is_left_out(op_infos):
    names = {op_infos[name].name for name in OPS}
    assert {name for name, info in op_infos.items() if info.name in names} == set(OPS)


def over_its_storage(sample):
    """A JAX array is never a view: pass all that the tensor views, and where it starts."""
    sample.kwargs.setdefault("storage_offset", sample.input.storage_offset())
    sample.input = sample.input._base.detach().requires_grad_()
    return sample


def split(sample):
    """The leading tensor arguments, and the others."""
    arguments = [sample.input, *sample.args]
    count = sum(isinstance(argument, torch.Tensor) for argument in arguments)
    return arguments[:count], arguments[count:]


def gradients_from_forward_passes(function, tensors, cotangent):
    """Exact for a linear function: each entry is its response to a unit impulse."""
    gradients = [torch.zeros_like(tensor) for tensor in tensors]
    for i, gradient in enumerate(gradients):
        for index in np.ndindex(*gradient.shape):
            impulse = [torch.zeros_like(tensor) for tensor in tensors]
            impulse[i][index] = 1
            gradient[index] = (function(*impulse) * cotangent).sum()
    return gradients


def pytorch_results(info, sample, cotangent):
    tensors, others = split(sample)

    def call(*tensors):
        return info(*tensors, *others, **sample.kwargs)

    y = call(*tensors)
    if info.name == "as_strided_scatter":
        # Its autograd fails PyTorch's own gradient check for this op.
        return [y, *gradients_from_forward_passes(call, tensors, cotangent)]
    return [y, *torch.autograd.grad(y, tensors, cotangent)]


@pytest.mark.parametrize("name", OPS)
def test_samples(run, op_infos, name):
    info = op_infos[name]
    samples = list(info.sample_inputs("cpu", torch.float64, requires_grad=True))
    assert samples
    if info.variant_test_name == "partial_views":
        samples = list(map(over_its_storage, samples))
    operands, cotangents, expected = [], [], []
    for sample in samples:
        tensors, others = split(sample)
        shape = tuple(info(*tensors, *others, **sample.kwargs).shape)
        operands.append([tensor.detach().numpy() for tensor in tensors])
        cotangents.append(random(shape))
        expected.append(pytorch_results(info, sample, torch.tensor(cotangents[-1])))

    def both_ways(sample, arrays, cotangent):
        def call(*arrays):
            return OPS[name](*arrays, *split(sample)[1], **sample.kwargs, backend=run.backend)

        y, pullback = jax.vjp(call, *arrays)
        return [y, *pullback(cotangent)]

    results = run(lambda *lists: list(map(both_ways, samples, *lists)), operands, cotangents)
    for ours, theirs in zip(*map(jax.tree.leaves, (results, expected)), strict=True):
        assert_rounded_once(ours, theirs.detach().numpy(), "float64")
