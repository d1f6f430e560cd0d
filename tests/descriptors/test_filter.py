"""Weights: their formats, and conversions proved by convolving."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from jaxops import FilterDescriptor, TensorDescriptor

from_array = FilterDescriptor.from_array


def whole_numbers(*shape):
    """Their sums of products are exact, in whatever order they are added."""
    return np.random.default_rng(len(shape)).integers(-4, 5, shape).astype(np.float32)


def converter(run):
    return functools.partial(FilterDescriptor.convert, backend=run.backend)


@pytest.mark.parametrize(
    ("shape", "groups"),
    # Where all lengths are equal, only the numbers can show a wrong order.
    [((6, 2, 3), 2), ((5, 4, 2, 3), 1), ((3, 3, 3, 3), 1), ((6, 5, 2, 3, 4), 1)],
)
def test_a_converted_weight_convolves_as_in_pytorch(run, shape, groups):
    convert, rank = converter(run), len(shape) - 2
    weight, x = whole_numbers(*shape), whole_numbers(2, shape[1] * groups, *[5] * rank)
    convolve = getattr(torch.nn.functional, f"conv{rank}d")
    expected = convolve(torch.tensor(x).double(), torch.tensor(weight).double(), groups=groups)
    space = "DHW"[-rank:]
    orders = {"flax": f"{space}IO", "NHWC": f"O{space}I"}
    converted = run(lambda w: {layout: convert(w, "torch", layout) for layout in orders}, weight)
    for layout, order in orders.items():
        with jax.default_device(jax.devices("cpu")[0]):
            y = jax.lax.conv_general_dilated(
                np.moveaxis(x, 1, -1),
                converted[layout],
                (1,) * rank,
                "VALID",
                dimension_numbers=(f"N{space}C", order, f"N{space}C"),
                feature_group_count=groups,
            )
        assert_array_equal(np.moveaxis(y, -1, 1), expected.numpy())


def test_every_pair_of_layouts_keeps_the_bits(run):
    bits = np.random.default_rng(0).integers(2**16, size=(6, 5, 2, 3, 4), dtype=np.uint16)
    bits[0, 1] = 0x7F81  # A signalling NaN.
    channels_last = torch.from_numpy(bits).contiguous(memory_format=torch.channels_last_3d)
    nhwc = channels_last.as_strided([bits.size], [1]).numpy().reshape(6, 2, 3, 4, 5)
    held = {"torch": bits, "NCHW": bits, "NHWC": nhwc, "flax": bits.transpose(2, 3, 4, 1, 0)}
    pairs = list(itertools.product(held, repeat=2))
    weights = {layout: array.view(jnp.bfloat16) for layout, array in held.items()}
    results = run(lambda w: [converter(run)(w[a], a, b) for a, b in pairs], weights)
    for (_, target), result in zip(pairs, results, strict=True):
        assert_array_equal(result.view(np.uint16), held[target], strict=True)


def test_the_gradient_converts_back_under_vmap(run):
    cotangents = whole_numbers(7, 2, 3, 4, 5)

    def loss(weight, cotangent):
        return (converter(run)(weight, "torch", "flax") * cotangent).sum()

    gradients = run(jax.vmap(jax.grad(loss)), whole_numbers(7, 5, 4, 2, 3), cotangents)
    assert_array_equal(gradients, cotangents.transpose(0, 4, 3, 1, 2))


@pytest.mark.parametrize("shape", [(6, 4, 2, 3), (6, 1, 2, 3), (6, 4, 1, 1), (6, 4, 2, 3, 5)])
def test_the_format_of_a_pytorch_parameter(shape):
    last = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
    for name, memory_format in [("NCHW", torch.contiguous_format), ("NHWC", last)]:
        weight = torch.empty(shape, dtype=torch.bfloat16, memory_format=memory_format)
        expected = FilterDescriptor("bfloat16", shape, name)
        assert from_array(torch.nn.Parameter(weight)) == from_array(weight, name) == expected


def test_an_ambiguous_weight_fits_both_formats():
    assert from_array(torch.empty(6, 4, 1, 1), "NHWC").format == "NHWC"


@pytest.mark.parametrize("kernel", [(1,), (3,), (2, 3), (1, 1), (2, 3, 5)])
def test_arrays_whose_axes_are_in_the_order_of_memory(kernel):
    weight = jax.ShapeDtypeStruct((6, *kernel, 4), "float16")
    assert from_array(weight, layout="NHWC") == FilterDescriptor("float16", (6, 4, *kernel), "NHWC")


@pytest.mark.parametrize(
    ("weight", "options", "message"),
    [
        (np.zeros((6, 4, 2, 3)), {"format": "NHWC"}, r"\(6, 4, 2, 3\).*\(24, 6, 3, 1\).*NHWC"),
        (np.zeros((6, 2, 3, 4)).transpose(0, 3, 1, 2), {"format": "NCHW"}, r"\(24, 1, 12, 4\)"),
        (np.zeros((6, 4, 2, 3))[:, ::2], {}, r"\(24, 12, 3, 1\).*NCHW or NHWC"),
        (np.zeros((6, 4, 3))[..., ::-1], {}, r"\(12, 3, -1\)"),
        (TensorDescriptor("int8", (6, 4, 3), (0, 3, 1)), {}, r"\(0, 3, 1\)"),
        (np.zeros((2, 3, 4, 6)), {"layout": "flax"}, r"convert\(weight, 'flax', 'NCHW'\)"),
    ],
)
def test_a_weight_that_is_not_contiguous_in_its_format_is_refused(weight, options, message):
    with pytest.raises(ValueError, match=message):
        from_array(weight, **options)


def test_padding_and_printing():
    weight = FilterDescriptor("float16", (6, 4, 3), "NHWC")
    assert weight.padded(2) == weight
    assert str(weight.padded(5)) == "float16 filter of rank 5: sizes (6, 4, 3, 1, 1), format NHWC"


def test_bad_arguments():
    with pytest.raises(ValueError, match="format 'HWIO'"):
        FilterDescriptor("float32", (6, 4, 3), "HWIO")
    with pytest.raises(ValueError, match=r"target 'pytorch'.*'torch'"):
        FilterDescriptor.convert(np.zeros((6, 4, 3)), "flax", "pytorch")
    with pytest.raises(ValueError, match=r"shape \(6,\)"):
        FilterDescriptor.convert(np.zeros(6), "flax", "torch")
