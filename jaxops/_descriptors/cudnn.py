"""Descriptors in cuDNN's terms. What it cannot express raises before the library is loaded."""

import ctypes
import math
from contextlib import AbstractContextManager
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxops._descriptors import cudnn_library
from jaxops._descriptors.memory_format import dense_strides

Handle = AbstractContextManager[ctypes.c_void_p]


class DataType(NamedTuple):
    name: str
    code: int


_TYPES = {
    np.dtype(np.float32): DataType("CUDNN_DATA_FLOAT", 0),
    np.dtype(np.float64): DataType("CUDNN_DATA_DOUBLE", 1),
    np.dtype(np.float16): DataType("CUDNN_DATA_HALF", 2),
    np.dtype(jnp.bfloat16): DataType("CUDNN_DATA_BFLOAT16", 9),
    np.dtype(np.int8): DataType("CUDNN_DATA_INT8", 3),
    np.dtype(np.uint8): DataType("CUDNN_DATA_UINT8", 6),
    np.dtype(np.int32): DataType("CUDNN_DATA_INT32", 4),
}
_VECTOR_TYPES = {
    np.dtype(np.int8): DataType("CUDNN_DATA_INT8x4", 5),
    np.dtype(np.uint8): DataType("CUDNN_DATA_UINT8x4", 7),
}
# cuDNN has these too, but its descriptors of tensors, filters and RNN data refuse them.
_REFUSED_TYPES = {
    np.dtype(np.int64): "CUDNN_DATA_INT64",
    np.dtype(np.bool_): "CUDNN_DATA_BOOLEAN",
    np.dtype(jnp.float8_e4m3fn): "CUDNN_DATA_FP8_E4M3",
    np.dtype(jnp.float8_e5m2): "CUDNN_DATA_FP8_E5M2",
}
_FILTER_TYPES = {dtype: entry for dtype, entry in _TYPES.items() if dtype != np.int32}
_RNN_TYPES = {dtype: entry for dtype, entry in _TYPES.items() if dtype.kind not in "iu"}
_FORMATS = {"NCHW": 0, "NHWC": 1, "NCHW_VECT_C": 2}
_RNN_LAYOUTS = {"sequence_major": 0, "packed": 1, "batch_major": 2}

MIN_RANK = 3
_MAX_RANK = 8
_MAX_INT = 2**31 - 1
_MAX_STEPS = 2**16 - 1
_LANES = 4


def _look_up(dtype: np.dtype, types: dict[np.dtype, DataType], what: str) -> DataType:
    if dtype not in types:
        problem = f"cuDNN's descriptors take no {what} for {dtype}"
        if name := _REFUSED_TYPES.get(dtype):
            problem = f"cuDNN has {name} for {dtype}, but refuses it in these descriptors"
        raise TypeError(f"{problem}. Use {', '.join(map(str, types))}.")
    return types[dtype]


def data_type(dtype: np.dtype, *, vectorized: bool = False) -> DataType:
    if vectorized:
        return _look_up(dtype, _VECTOR_TYPES, "4-packed type")
    return _look_up(dtype, _TYPES, "type")


def _check_count(what: str, count: int, remedy: str, limit: int = _MAX_INT) -> None:
    # ctypes would cut a larger value to 32 bits without a word.
    if not 1 <= count <= limit:
        raise ValueError(f"{what} is {count}, but cuDNN takes 1 to {limit}. {remedy}")


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) > _MAX_RANK:
        raise ValueError(
            f"shape={shape} has rank {len(shape)}, but cuDNN takes {_MAX_RANK} at most. "
            "Merge axes, or drop those of length 1."
        )
    for axis, length in enumerate(shape):
        remedy = "Split the array." if length else "Skip empty arrays."
        _check_count(f"The length of axis {axis}", length, remedy)


def _check_span(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    span = 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    _check_count("The number of elements that the view spans", span, "Split the array.")
    return span


def _unvectorized(shape: tuple[int, ...], contiguous: bool) -> tuple[int, ...]:
    """(N, C / 4, *space, 4) as the (N, C, *space) that cuDNN wants to hear."""
    if len(shape) <= MIN_RANK or shape[-1] != _LANES or not contiguous:
        raise ValueError(
            f"vectorized=True needs a contiguous (N, C / 4, *space, 4), but got "
            f"{'' if contiguous else 'another order of '}shape={shape}. Repack the array first."
        )
    result = (shape[0], shape[1] * _LANES, *shape[2:-1])
    _check_shape(result)
    return result


def tensor(
    dtype: np.dtype, shape: tuple[int, ...], strides: tuple[int, ...], *, channels_last: bool
) -> Handle:
    code = data_type(dtype).code
    _check_shape(shape)
    for axis, (length, stride) in enumerate(zip(shape, strides, strict=True)):
        if length > 1:
            _check_count(f"The stride of axis {axis}", stride, "Make a contiguous copy.")
    span = _check_span(shape, strides)
    # cuDNN recognises a dense tensor only if its axes of length 1 have dense strides too.
    dense = dense_strides(shape, channels_last=channels_last)
    strides = tuple(strides[a] if n > 1 else min(dense[a], span) for a, n in enumerate(shape))
    return cudnn_library.descriptor(
        "Tensor", "cudnnSetTensorNdDescriptor", code, len(shape), shape, strides
    )


def vectorized_tensor(dtype: np.dtype, shape: tuple[int, ...], *, contiguous: bool) -> Handle:
    code = data_type(dtype, vectorized=True).code
    shape = _unvectorized(shape, contiguous)
    _check_span(shape, dense_strides(shape, channels_last=False))
    return cudnn_library.descriptor(
        "Tensor", "cudnnSetTensorNdDescriptorEx", _FORMATS["NCHW_VECT_C"], code, len(shape), shape
    )


def weights(dtype: np.dtype, shape: tuple[int, ...], format: str, *, vectorized: bool) -> Handle:
    if vectorized:
        code = data_type(dtype, vectorized=True).code
        shape, format = _unvectorized(shape, format == "NCHW"), "NCHW_VECT_C"
    else:
        code = _look_up(dtype, _FILTER_TYPES, "filter").code
        _check_shape(shape)
    return cudnn_library.descriptor(
        "Filter", "cudnnSetFilterNdDescriptor", code, _FORMATS[format], len(shape), shape
    )


def rnn_data(
    layout: str,
    lengths: tuple[int, ...],
    max_length: int,
    features: tuple[int, ...],
    padding_fill: np.generic,
) -> Handle:
    code = _look_up(padding_fill.dtype, _RNN_TYPES, "RNN data").code
    vector_size = math.prod(features)
    _check_count("The number of sequences", len(lengths), "Skip empty batches.")
    if layout == "packed":
        lengths = tuple(sorted(lengths, reverse=True))
        max_length = lengths[0]
        _check_count("The shortest packed length", lengths[-1], "Use a padded layout.")
    _check_count("The number of steps", max_length, "Skip or split the batch.", _MAX_STEPS)
    _check_count("The number of features", vector_size, "Change `features`.")
    return cudnn_library.descriptor(
        "RNNData",
        "cudnnSetRNNDataDescriptor",
        code,
        _RNN_LAYOUTS[layout],
        max_length,
        len(lengths),
        vector_size,
        lengths,
        np.asarray(padding_fill).tobytes(),
    )
