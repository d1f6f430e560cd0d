"""Packing against PyTorch's packed sequences."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from jaxops import RNNDataDescriptor
from tests.runner import OPTIMIZED

LAYOUTS = ["sequence_major", "batch_major", "packed"]


def normal(shape, dtype=np.float32):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def is_step(batch):
    """Of a padded batch-major array with one axis of features."""
    return (np.arange(batch.max_length) < np.array(batch.lengths)[:, None])[..., None]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("lengths", "max_length", "features"),
    [
        ([5, 3, 3, 1], 5, (3,)),
        ([2, 5, 1, 5, 2], 7, (2, 3)),
        ([4], 4, ()),
        (np.random.default_rng(0).integers(1, 6, 70).tolist(), 6, (2,)),
    ],
)
def test_values_and_gradients_are_pytorchs(layout, lengths, max_length, features):
    batch_first = layout == "batch_major"
    axes = (len(lengths), max_length) if batch_first else (max_length, len(lengths))
    x = torch.tensor(normal(axes + features), requires_grad=True)
    packed = pack_padded_sequence(x, lengths, batch_first, enforce_sorted=False)
    padded, _ = pad_packed_sequence(packed, batch_first, -2.5, max_length)
    options = {"layout": layout, "max_length": max_length, "padding_fill": -2.5}
    batch = RNNDataDescriptor(
        "float32", torch.tensor(lengths), features, sorted_indices=packed.sorted_indices, **options
    )
    assert batch.batch_sizes == tuple(packed.batch_sizes.tolist())
    assert batch.shape == (packed.data if layout == "packed" else x).shape

    for function, operand, result in [
        (batch.pack, x, packed.data),
        (batch.unpack, packed.data, padded),
    ]:
        cotangent = normal(result.shape) + 1
        (gradient,) = torch.autograd.grad(
            result, operand, torch.tensor(cotangent), retain_graph=True
        )
        ours, pullback = jax.vjp(jax.jit(function), operand.detach().numpy())
        assert_array_equal(ours, result.detach().numpy(), strict=True)
        assert_array_equal(pullback(cotangent)[0], gradient.numpy(), strict=True)


def test_equal_lengths_keep_their_order_by_default():
    lengths = torch.tensor(np.random.default_rng(0).integers(1, 6, 70))
    batch = RNNDataDescriptor("float32", lengths)
    x = normal(batch.shape)
    descending, order = lengths.sort(descending=True, stable=True)
    assert batch.sorted_indices == tuple(order.tolist())
    packed = pack_padded_sequence(torch.tensor(x)[:, order], descending)
    assert_array_equal(jax.jit(batch.pack)(x), packed.data.numpy())


def test_a_pytorch_rnn_reads_what_was_packed():
    batch = RNNDataDescriptor("float64", [2, 4, 1, 4], 3, layout="batch_major")
    x = normal(batch.shape, np.float64)
    torch.manual_seed(0)
    gru = torch.nn.GRU(3, 3, bidirectional=True).double().requires_grad_(False)
    parts = np.array(batch.pack(x)), batch.batch_sizes, batch.sorted_indices
    _, states = gru(PackedSequence(*map(torch.tensor, parts)))
    for index, length in enumerate(batch.lengths):
        torch.testing.assert_close(states[:, index], gru(torch.tensor(x[index, :length]))[1])


@pytest.mark.parametrize(
    "dtype",
    [
        *("bool", "int8", "uint16", "int32", "uint64", "float8_e4m3fn", "float8_e5m2"),
        *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    ],
)
def test_bits_are_moved_untouched(dtype):
    """Every 16-bit pattern at every place in an element, so signalling NaNs and subnormals too."""
    dtype = jnp.dtype(dtype)
    patterns = np.arange(2**16, dtype=np.uint16).repeat(max(dtype.itemsize // 2, 1))
    row = patterns % 3 == 0 if dtype.kind == "b" else patterns.view(dtype)
    x = np.stack([np.roll(row, shift) for shift in range(4)]).reshape(2, 2, -1)
    batch = RNNDataDescriptor(dtype, [1, 2], row.size, layout="batch_major", padding_fill=1)
    pack, unpack = (jax.jit(f, compiler_options=OPTIMIZED) for f in (batch.pack, batch.unpack))
    packed = pack(x)
    assert packed.dtype == dtype
    assert np.asarray(packed).tobytes() == x[[1, 0, 1], [0, 0, 1]].tobytes()
    x[0, 1] = 1
    assert np.asarray(unpack(packed)).tobytes() == x.tobytes()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_nan_in_the_padding_reaches_neither_results_nor_gradients(dtype):
    batch = RNNDataDescriptor(dtype, [1, 3, 2], 2, layout="batch_major", padding_fill=np.nan)
    clean = np.where(is_step(batch), normal(batch.shape), 0).astype(batch.dtype)
    dirty = np.where(is_step(batch), normal(batch.shape), np.nan).astype(batch.dtype)

    def loss(x):
        return (batch.pack(x) ** 2).sum().real

    value, gradient = jax.jit(jax.value_and_grad(loss))(dirty)
    assert np.isfinite(value)
    assert_array_equal(gradient, clean + clean)
    padded, pullback = jax.vjp(batch.unpack, batch.pack(dirty))
    assert_array_equal(np.isnan(padded), np.isnan(dirty))
    assert_array_equal(pullback(dirty)[0], batch.pack(clean))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_vmap_jvp_and_second_derivatives(dtype):
    batch = RNNDataDescriptor(dtype, [1, 3, 2], 2, layout="batch_major", padding_fill=7)
    xs = normal((*batch.shape, 4), batch.dtype)
    packed = jax.jit(jax.vmap(batch.pack, in_axes=3, out_axes=1))(xs)
    assert_array_equal(packed[:, 2], batch.pack(xs[..., 2]))
    padded = jax.jit(jax.vmap(batch.unpack, in_axes=1, out_axes=3))(packed)
    assert_array_equal(padded, np.where(is_step(batch)[..., None], xs, 7))

    def round_trip(x):
        return batch.unpack(batch.pack(x))

    x, tangent = xs[..., 0], xs[..., 1]
    masked = np.where(is_step(batch), tangent, 0)
    assert_array_equal(jax.jvp(round_trip, [x], [tangent])[1], masked)
    slope = jax.grad(lambda x: (round_trip(x) ** 2).sum())
    assert_array_equal(jax.jit(jax.grad(lambda x: (slope(x) * tangent).sum()))(x), 2 * masked)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("direction", ["pack", "unpack"])
def test_gradients_write_no_row_twice(direction, dtype):
    batch = RNNDataDescriptor(dtype, [1, 3, 0, 2], 2, max_length=4)
    x = jnp.ones((5, *(batch.shape if direction == "pack" else (6, 2))), dtype)
    gradient = jax.vmap(jax.grad(lambda x: getattr(batch, direction)(x).sum()))
    scatters = re.findall(r'"stablehlo.scatter".*', jax.jit(gradient).lower(x).as_text())
    assert len(scatters) == 1
    assert "unique_indices = true" in scatters[0]
    assert gradient(x).max() == 1


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(
    ("dtype", "fills"),
    [
        ("float32", [0.0, -0.0, -np.inf, 0.1, -(10**30)]),
        ("bfloat16", [-np.inf]),
        ("uint32", [2**32 - 1]),
    ],
)
def test_padding_fill(dtype, fills, x64):
    for fill in fills:
        batch = RNNDataDescriptor(dtype, [1], max_length=2, padding_fill=fill)
        with jax.enable_x64(x64):
            padded = batch.unpack(np.ones(1, batch.dtype))
        assert np.asarray(padded).tobytes() == np.array([1, fill], batch.dtype).tobytes()


@pytest.mark.parametrize("spec", [("x", None, None), (None, "x", None), (None, None, "x")])
def test_explicit_meshes_keep_only_the_features_sharded(spec):
    batch = RNNDataDescriptor("float32", [1, 4], 2, layout="batch_major")
    x = normal(batch.shape)
    mesh = jax.make_mesh(
        (2,), ("x",), (jax.sharding.AxisType.Explicit,), devices=jax.devices("cpu")[:2]
    )
    with jax.set_mesh(mesh):
        sharded = jax.device_put(x, jax.P(*spec))
        padded, pullback = jax.vjp(jax.jit(lambda x: batch.unpack(batch.pack(x))), sharded)
        (gradient,) = pullback(padded)
    assert jax.typeof(padded).sharding.spec == jax.P(None, None, spec[2])
    assert jax.typeof(gradient) == jax.typeof(sharded)
    assert_array_equal(padded, np.where(is_step(batch), x, 0))
    assert_array_equal(gradient, padded)


def test_float64_follows_jax_into_32_bits():
    batch = RNNDataDescriptor("float64", [1], max_length=2, padding_fill=0.1)
    with jax.enable_x64(False):
        assert_array_equal(batch.unpack(np.ones(1)), np.float32([[1], [0.1]]), strict=True)


@pytest.mark.parametrize(
    ("lengths", "features", "batch_sizes"),
    [([0, 2, 0], 1, (1, 1)), ([0, 0], 1, ()), ([], 1, ()), ([1, 2], 0, (2, 1))],
)
def test_empty_sequences_batches_and_features(lengths, features, batch_sizes):
    batch = RNNDataDescriptor(
        "float32", lengths, features, layout="batch_major", max_length=2, padding_fill=9
    )
    x = normal(batch.shape)
    packed = batch.pack(x)
    assert (packed.shape, batch.batch_sizes) == ((sum(lengths), features), batch_sizes)
    assert_array_equal(batch.unpack(packed), np.where(is_step(batch), x, 9))
    gradient = jax.grad(lambda x: batch.unpack(batch.pack(x)).sum())(x)
    assert_array_equal(gradient, np.broadcast_to(is_step(batch), x.shape))


def test_printing():
    batch = RNNDataDescriptor("int8", [1, 3], 4, layout="packed", padding_fill=-1)
    assert str(batch) == "int8 RNN data, packed: sizes (4, 4), lengths (1, 3), padding -1"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"lengths": [2, -1]}, ValueError, r"\(2, -1\)"),
        ({"lengths": [1.5]}, ValueError, "1.5"),
        ({"dtype": "U1"}, TypeError, "U1"),
        ({"max_length": 2}, ValueError, "max_length=2.*3"),
        ({"layout": "batch_first"}, ValueError, "'batch_first'.*'batch_major'"),
        ({"sorted_indices": [0, 1]}, ValueError, r"\(0, 1\) does not sort lengths=\(1, 3\)"),
        ({"sorted_indices": [1, 2]}, ValueError, r"\(1, 2\) does not sort"),
        ({"lengths": [2, 2], "sorted_indices": [1, 1]}, ValueError, r"\(1, 1\) does not sort"),
        ({"padding_fill": "x"}, TypeError, "'x'"),
        ({"padding_fill": [1, 2]}, TypeError, r"\[1, 2\]"),
        ({"padding_fill": 1j}, ValueError, "1j.*float16"),
        ({"padding_fill": -1e9}, ValueError, "-1000000000.0.*float16"),
        ({"dtype": "uint8", "padding_fill": -1}, ValueError, "-1.*uint8"),
        ({"dtype": "int32", "padding_fill": 0.5}, ValueError, "0.5.*int32"),
        ({"dtype": "int32", "padding_fill": np.nan}, ValueError, "nan.*int32"),
        ({"dtype": "float8_e4m3fn", "padding_fill": np.inf}, ValueError, "inf.*float8"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        RNNDataDescriptor(**{"dtype": "float16", "lengths": [1, 3], **options})


def test_traced_arguments_raise():
    with pytest.raises(TypeError, match="lengths must be static"):
        jax.jit(lambda lengths: RNNDataDescriptor("float32", lengths))(jnp.array([1, 2]))
    with pytest.raises(TypeError, match="padding_fill must be static"):
        jax.jit(lambda fill: RNNDataDescriptor("float32", [1], padding_fill=fill))(1.0)


def test_arrays_that_do_not_match_raise():
    batch = RNNDataDescriptor("float32", [1, 3], 4)
    with pytest.raises(ValueError, match=r"\(2, 3, 4\).*\(3, 2, 4\).*sequence_major"):
        batch.pack(normal((2, 3, 4)))
    with pytest.raises(ValueError, match=r"\(5, 4\).*\(4, 4\)"):
        batch.unpack(normal((5, 4)))
