"""Real cuDNN descriptors, read back through cuDNN's getters. None of this needs a GPU."""

import ctypes
import math
import re
from ctypes import byref, c_int

import numpy as np
import pytest

from jaxops import FilterDescriptor, RNNDataDescriptor, TensorDescriptor
from jaxops._descriptors import cudnn_library
from jaxops._descriptors.cudnn_library import call

TYPE_NAMES = {
    "float32": "CUDNN_DATA_FLOAT",
    "float64": "CUDNN_DATA_DOUBLE",
    "float16": "CUDNN_DATA_HALF",
    "bfloat16": "CUDNN_DATA_BFLOAT16",
    "int8": "CUDNN_DATA_INT8",
    "uint8": "CUDNN_DATA_UINT8",
    "int32": "CUDNN_DATA_INT32",
}
KINDS = [TensorDescriptor, FilterDescriptor, RNNDataDescriptor]


@pytest.fixture(scope="module")
def enums():
    """The values of cuDNN's enumerators, from the headers in its package."""
    library = cudnn_library.find()
    if library is None:
        pytest.skip("neither nvidia-cudnn-cu12 nor nvidia-cudnn-cu13 is installed")
    text = "".join(path.read_text() for path in library.parents[1].glob("include/*.h"))
    found = re.findall(r"^\s*(CUDNN_\w+)(?: CUDNN_DEPRECATED_ENUM)?\s*= (\d+)", text, re.MULTILINE)
    return {name: int(value) for name, value in found}


def read_tensor(descriptor, **options):
    code, rank, size = c_int(), c_int(), ctypes.c_size_t()
    shape, strides = (c_int * 8)(), (c_int * 8)()
    with descriptor.to_cudnn(**options) as handle:
        call("cudnnGetTensorNdDescriptor", handle, 8, byref(code), byref(rank), shape, strides)
        call("cudnnGetTensorSizeInBytes", handle, byref(size))
    return code.value, tuple(shape[: rank.value]), tuple(strides[: rank.value]), size.value


def read_filter(descriptor, **options):
    code, form, rank, size, shape = c_int(), c_int(), c_int(), ctypes.c_size_t(), (c_int * 8)()
    with descriptor.to_cudnn(**options) as handle:
        call("cudnnGetFilterNdDescriptor", handle, 8, byref(code), byref(form), byref(rank), shape)
        call("cudnnGetFilterSizeInBytes", handle, byref(size))
    return code.value, form.value, tuple(shape[: rank.value]), size.value


def read_rnn_data(descriptor):
    """Type, layout, steps, batch, features, lengths and fill."""
    numbers = [c_int() for _ in range(5)]
    lengths, fill = (c_int * len(descriptor.lengths))(), np.zeros(1, descriptor.dtype)
    with descriptor.to_cudnn() as handle:
        outputs = *map(byref, numbers), len(lengths), lengths, ctypes.c_void_p(fill.ctypes.data)
        call("cudnnGetRNNDataDescriptor", handle, *outputs)
    return *(number.value for number in numbers), tuple(lengths), float(fill[0])


@pytest.mark.parametrize("kind", KINDS)
def test_type_names(kind):
    assert {dtype: kind(dtype, (2, 3)).cudnn_type() for dtype in TYPE_NAMES} == TYPE_NAMES
    assert kind("int8", (2, 3)).cudnn_type(vectorized=True) == "CUDNN_DATA_INT8x4"
    assert kind("uint8", (2, 3)).cudnn_type(vectorized=True) == "CUDNN_DATA_UINT8x4"
    with pytest.raises(TypeError, match=r"complex64.*float32"):
        kind("complex64", (2, 3)).cudnn_type()
    with pytest.raises(TypeError, match=r"4-packed type for float32.*int8"):
        kind("float32", (2, 3)).cudnn_type(vectorized=True)


@pytest.mark.parametrize("dtype", TYPE_NAMES)
def test_tensor_types(enums, dtype):
    view = TensorDescriptor(dtype, (2, 3, 4, 5))
    size = view.size * view.dtype.itemsize
    assert read_tensor(view) == (enums[TYPE_NAMES[dtype]], view.shape, (60, 20, 5, 1), size)


@pytest.mark.parametrize(
    ("shape", "strides", "cudnn_strides"),
    [
        ((2, 3, 4, 5), (60, 1, 15, 3), (60, 1, 15, 3)),
        ((2, 3, 4), (100, 2, 7), (100, 2, 7)),
        ((2,) * 8, (1,) * 8, (1,) * 8),
        ((), (), (1, 1, 1)),
        ((5,), (2,), (2, 1, 1)),
        ((2**31 - 1,), (1,), (1, 1, 1)),
        # Axes of length 1 get the strides of the dense format.
        ((1, 3, 1, 5), (0, 5, -9, 1), (15, 5, 5, 1)),
        ((1, 3, 1, 5), (2**40, 1, 0, 3), (15, 1, 15, 3)),
        ((2, 1, 4, 5), (20, 1, 5, 1), (20, 1, 5, 1)),
        ((2, 3, 4, 5, 1), (60, 1, 15, 3, 1), (60, 1, 15, 3, 3)),
        ((1, 2**20, 2**20), (1, 1, 1), (2**21 - 1, 1, 1)),
    ],
)
def test_tensor_strides(enums, shape, strides, cudnn_strides):
    view = TensorDescriptor("int8", shape, strides, offset=7)
    assert read_tensor(view)[1:3] == (shape + (1,) * (3 - len(shape)), cudnn_strides)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_vectorized_tensors_and_filters(enums, dtype):
    code, shape = enums[f"{TYPE_NAMES[dtype]}x4"], (2, 3, 5, 7, 4)
    tensor = read_tensor(TensorDescriptor(dtype, shape), vectorized=True)
    assert tensor == (code, (2, 12, 5, 7), (105, 35, 7, 1), math.prod(shape))
    weight = read_filter(FilterDescriptor(dtype, shape), vectorized=True)
    assert weight == (code, enums["CUDNN_TENSOR_NCHW_VECT_C"], (2, 12, 5, 7), math.prod(shape))


@pytest.mark.parametrize("format", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", [dtype for dtype in TYPE_NAMES if dtype != "int32"])
def test_filters(enums, dtype, format):
    for shape in [(6,), (6, 3, 2), (6, 3, 2, 5), (2,) * 8]:
        weight = FilterDescriptor(dtype, shape, format)
        assert read_filter(weight) == (
            enums[TYPE_NAMES[dtype]],
            enums[f"CUDNN_TENSOR_{format}"],
            shape + (1,) * (3 - len(shape)),
            math.prod(shape) * weight.dtype.itemsize,
        )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    ("layout", "name", "steps", "lengths"),
    [
        ("sequence_major", "SEQ_MAJOR_UNPACKED", 65535, (2, 5, 1)),
        ("batch_major", "BATCH_MAJOR_UNPACKED", 65535, (2, 5, 1)),
        ("packed", "SEQ_MAJOR_PACKED", 5, (5, 2, 1)),
    ],
)
def test_rnn_data(enums, dtype, layout, name, steps, lengths):
    if dtype == "bfloat16" and (version := cudnn_library.load().cudnnGetVersion()) < 92000:
        pytest.skip(f"cuDNN 9.8 refuses bfloat16 RNN data, 9.20 takes it, and this is {version}")
    batch = RNNDataDescriptor(
        dtype, (2, 5, 1), (2, 4), layout=layout, max_length=65535, padding_fill=-1.5
    )
    codes = enums[TYPE_NAMES[dtype]], enums[f"CUDNN_RNN_DATA_LAYOUT_{name}"]
    assert read_rnn_data(batch) == (*codes, steps, 3, 8, lengths, -1.5)


@pytest.fixture
def calls(enums, monkeypatch):
    """The names of the cuDNN functions called."""
    names = []

    def record(function, *arguments):
        names.append(function)
        call(function, *arguments)

    monkeypatch.setattr(cudnn_library, "call", record)
    return names


@pytest.mark.parametrize("kind", KINDS)
def test_handles_are_freed_even_after_an_error(calls, kind):
    destroy = f"cudnnDestroy{kind.__name__}"
    with kind("float32", (2, 3)).to_cudnn() as handle:
        assert handle.value
        assert destroy not in calls
    assert (calls.count(destroy), handle.value) == (1, None)
    with pytest.raises(KeyError), kind("float32", (2, 3)).to_cudnn() as handle:
        raise KeyError
    assert (calls.count(destroy), handle.value) == (2, None)


def test_a_refusal_by_cudnn_raises_and_frees(calls):
    refused = cudnn_library.descriptor(
        "Tensor", "cudnnSetTensorNdDescriptor", 0, 3, (0,) * 3, (1,) * 3
    )
    with pytest.raises(RuntimeError, match=r"\(0, 0, 0\).*CUDNN_STATUS_BAD_PARAM"), refused:
        pass
    assert calls[-1] == "cudnnDestroyTensorDescriptor"


def test_a_missing_package_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(cudnn_library, "find", lambda: None)
    cudnn_library.load.cache_clear()
    manager = TensorDescriptor("float32", 3).to_cudnn()
    with pytest.raises(ImportError, match="pip install nvidia-cudnn-cu13"), manager:
        pass


@pytest.mark.parametrize(
    ("descriptor", "error", "message"),
    [
        (TensorDescriptor("int64", 3), TypeError, "int64"),
        (TensorDescriptor(">f4", 3), TypeError, ">f4"),
        (TensorDescriptor("float32", (2,) * 9), ValueError, "rank 9.* 8"),
        (TensorDescriptor("float32", 2).padded(9), ValueError, "rank 9.* 8"),
        (TensorDescriptor("float32", (2, 0)), ValueError, "axis 1 is 0"),
        (TensorDescriptor("float32", 2**32 + 2), ValueError, "axis 0 is 4294967298"),
        (TensorDescriptor("float32", (2, 3), (0, 1)), ValueError, "stride of axis 0 is 0"),
        (TensorDescriptor("float32", (2, 3), (3, -1)), ValueError, "stride of axis 1 is -1"),
        (TensorDescriptor("float32", 2, 2**32 + 1), ValueError, "axis 0 is 4294967297"),
        (TensorDescriptor("float32", (2**16, 2**15)), ValueError, "spans is 2147483648"),
        (FilterDescriptor("int32", (2, 3, 4)), TypeError, "filter for int32"),
        (FilterDescriptor("float32", (2,) * 9), ValueError, "rank 9.* 8"),
        (FilterDescriptor("float32", (2, 2**31, 1)), ValueError, "axis 1 is 2147483648"),
        (RNNDataDescriptor("int8", [2]), TypeError, "RNN data for int8"),
        (RNNDataDescriptor("float32", []), ValueError, "sequences is 0"),
        (RNNDataDescriptor("float32", [0]), ValueError, "steps is 0"),
        (RNNDataDescriptor("float32", [65536]), ValueError, "steps is 65536"),
        (RNNDataDescriptor("float32", [2], 2**31), ValueError, "features is 2147483648"),
        (RNNDataDescriptor("float32", [0, 2], layout="packed"), ValueError, "length is 0"),
    ],
)
def test_what_cudnn_cannot_express_raises(descriptor, error, message):
    with pytest.raises(error, match=message):
        descriptor.to_cudnn()


@pytest.mark.parametrize(
    "descriptor",
    [
        TensorDescriptor("int8", (2, 8, 3, 5)),
        TensorDescriptor("int8", (2, 3, 4)),
        TensorDescriptor("int8", (2, 2, 3, 4), (48, 24, 8, 1)),
        FilterDescriptor("int8", (2, 2, 3, 4), "NHWC"),
    ],
)
def test_what_is_not_4_packed_raises(descriptor):
    with pytest.raises(ValueError, match=re.escape(f"shape={descriptor.shape}")):
        descriptor.to_cudnn(vectorized=True)
