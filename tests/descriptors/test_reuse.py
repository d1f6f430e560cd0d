"""One descriptor for an RNN's input, its output and the next batch; and cuDNN's other types."""

import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import FilterDescriptor, RNNDataDescriptor, TensorDescriptor


@pytest.mark.parametrize(
    ("features", "dtype"), [((5,), "float32"), ((2, 2), "bfloat16"), ((), "int32")]
)
def test_an_output_has_its_own_features_and_dtype(features, dtype):
    batch = RNNDataDescriptor("complex64", [1, 3], 8, layout="batch_major", padding_fill=-1)
    output = jnp.ones((4, *features), dtype)
    padded = batch.unpack(output)
    assert (padded.shape, padded.dtype) == ((2, 3, *features), output.dtype)
    assert padded.reshape(2, 3, -1)[..., 0].tolist() == [[1, -1, -1], [1, 1, 1]]
    np.testing.assert_array_equal(batch.pack(padded), output, strict=True)


def test_the_outputs_dtype_must_hold_the_padding():
    with pytest.raises(ValueError, match=r"padding_fill=.*-inf.* does not fit int32"):
        RNNDataDescriptor("float32", [1, 3], padding_fill=-np.inf).unpack(np.ones(4, np.int32))


def test_with_lengths():
    def descriptor(lengths, **options):
        fixed = {"layout": "batch_major", "padding_fill": np.nan}
        return RNNDataDescriptor("bfloat16", lengths, 8, **fixed, **options)

    batch = descriptor([1, 3], max_length=5)
    assert batch.with_lengths([4, 0, 2]) == descriptor([4, 0, 2], max_length=5)
    assert batch.with_lengths(np.array([7])) == descriptor([7])
    assert batch.with_lengths([]).shape == (0, 5, 8)
    options = {"max_length": 2, "sorted_indices": [1, 0]}
    assert batch.with_lengths([2, 2], **options) == descriptor([2, 2], **options)
    with pytest.raises(ValueError, match="max_length=2 is less than"):
        batch.with_lengths([3], max_length=2)


@pytest.mark.parametrize("kind", [TensorDescriptor, FilterDescriptor, RNNDataDescriptor])
@pytest.mark.parametrize(
    ("dtype", "name"), [("int64", "INT64"), ("bool", "BOOLEAN"), ("float8_e4m3fn", "FP8_E4M3")]
)
def test_types_that_cudnn_has_but_refuses(kind, dtype, name):
    with pytest.raises(TypeError, match=f"has CUDNN_DATA_{name} for {dtype}, but refuses it"):
        kind(dtype, (2, 3)).cudnn_type()
