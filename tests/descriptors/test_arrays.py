"""Descriptors made from arrays."""

import subprocess
import sys
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

from jaxops import TensorDescriptor, as_strided
from jaxops._descriptors import dlpack

from_array = TensorDescriptor.from_array

NUMPY_VIEWS = {
    "whole": lambda x: x,
    "sliced": lambda x: x[1:, ::2, 3:],
    "transposed": lambda x: x.transpose(2, 0, 1)[1:],
    "reversed": lambda x: x[::-1, :, ::-2],
    "reversed and sliced": lambda x: x[::-1][1:, 2:0:-1, 1],
    "broadcast": lambda x: np.broadcast_to(x[1, :, None, 2], (2, 4, 3)),
    "windows": lambda x: sliding_window_view(x[1:, ::-1], 3, axis=1),
    "scalar": lambda x: x[2, 1, 3, ...],
}
TORCH_VIEWS = {
    "sliced": lambda x: x[1:, ::2, 3:],
    "permuted": lambda x: x.permute(2, 0, 1)[1:],
    "expanded": lambda x: x[1, :, None, 2].expand(2, 4, 3),
    "windows": lambda x: x[2].unfold(1, 3, 2),
    "scalar": lambda x: x[2, 1, 3],
}
SHARED_DTYPES = [
    *("bool", "uint8", "int8", "int16", "uint32", "int64", "float16", "bfloat16", "float32"),
    *("float64", "complex64", "complex128", "float8_e4m3fn", "float8_e5m2", "float8_e5m2fnuz"),
]


class Exporter:
    """An array of which only DLPack is known."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class EditedExporter(Exporter):
    """Exports what neither NumPy nor PyTorch does."""

    def __init__(self, array, **fields):
        self.array, self.fields = array, fields

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        for name, value in self.fields.items():
            setattr(dlpack._tensor_in(capsule), name, value)
        return capsule


def elements(storage, view):
    places = view.offset + np.tensordot(np.array(view.strides, int), np.indices(view.shape), 1)
    assert places.min() >= 0
    return storage[places]


def test_jax_arrays_tracers_and_shapes_are_contiguous():
    x = jnp.zeros((3, 2), jnp.bfloat16).T
    seen = [from_array(x), from_array(jax.ShapeDtypeStruct(x.shape, x.dtype))]

    def note(x):
        seen.append(from_array(x))
        return x.sum()

    jax.jit(note)(x)
    jax.vmap(note)(x[None])
    jax.grad(note)(x)
    assert seen == [TensorDescriptor("bfloat16", (2, 3), (3, 1), 0)] * 5


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("name", NUMPY_VIEWS)
def test_numpy_views_index_the_memory_of_their_owner(name, order):
    owner = np.arange(60, dtype=np.int16).reshape(3, 4, 5).copy(order)
    array = NUMPY_VIEWS[name](owner)
    view = from_array(array)
    assert view.dtype == np.int16
    np.testing.assert_array_equal(elements(owner.ravel("K"), view), array, strict=True)


def test_numpy_scalars_empty_arrays_and_reinterpreted_bytes():
    assert from_array(np.float16(2)) == TensorDescriptor("float16", ())
    assert from_array(np.zeros((4, 3))[4:]) == TensorDescriptor("float64", (0, 3))
    words = np.zeros(32, np.uint8)[8:].view(np.int32)
    assert from_array(words) == TensorDescriptor("int32", 6, 1, 2)


@pytest.mark.parametrize("name", TORCH_VIEWS)
def test_torch_views_index_their_storage(name):
    storage = torch.arange(60, dtype=torch.bfloat16, requires_grad=True)
    tensor = TORCH_VIEWS[name](storage.view(3, 4, 5))
    view = from_array(tensor)
    assert view.dtype == jnp.bfloat16
    np.testing.assert_array_equal(elements(np.arange(60), view), tensor.detach().float().numpy())


def test_as_strided_gives_the_arrays_back(run):
    flat = np.arange(60, dtype=np.float32)
    arrays = [make(flat.reshape(3, 4, 5)) for make in NUMPY_VIEWS.values()]
    arrays += [make(torch.from_numpy(flat).view(3, 4, 5)) for make in TORCH_VIEWS.values()]
    views = list(map(from_array, arrays))

    def copies(x):
        return [as_strided(x, v.shape, v.strides, v.offset, backend=run.backend) for v in views]

    for copy, array in zip(run(copies, flat), arrays, strict=True):
        np.testing.assert_array_equal(copy, np.asarray(array), strict=True)


def test_torch_keeps_the_strides_that_tell_ambiguous_formats_apart():
    tensor = torch.empty(2, 3, 1, 1, memory_format=torch.channels_last, device="meta")
    assert from_array(tensor).memory_format == "channels_last"


@pytest.mark.parametrize("dtype", SHARED_DTYPES)
def test_dtypes_of_torch_and_dlpack(dtype):
    tensor = torch.empty(2, 3, dtype=getattr(torch, dtype)).T
    for array in (tensor, Exporter(tensor), OldExporter(tensor)):
        assert from_array(array) == TensorDescriptor(dtype, (3, 2), (1, 3))


@pytest.mark.parametrize("name", NUMPY_VIEWS)
def test_dlpack_storage_starts_at_the_lowest_element(name):
    storage = np.arange(60)
    array = NUMPY_VIEWS[name](storage.reshape(3, 4, 5))
    view = from_array(Exporter(array))
    np.testing.assert_array_equal(elements(storage[array.min() :], view), array, strict=True)


def test_dlpack_on_the_default_device():
    x = jnp.zeros((2, 3, 4), jnp.bfloat16)
    assert from_array(Exporter(x)) == from_array(x)


def test_dlpack_byte_offset_and_missing_strides():
    exporter = EditedExporter(np.zeros((4, 3), np.float32)[:2], byte_offset=12, strides=None)
    assert from_array(exporter) == TensorDescriptor("float32", (2, 3), (3, 1), 3)


def test_dlpack_export_is_released():
    array = np.zeros(3)
    alive = weakref.ref(array)
    from_array(Exporter(array))
    del array
    assert alive() is None


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: [1, 2], TypeError, "a list"),
        (lambda: jax.random.key(0), TypeError, "key<fry>"),
        (lambda: np.array(["a"]), TypeError, "U1"),
        (lambda: np.zeros(3, "i4,i1")["f0"], ValueError, "stride of 5 bytes"),
        (lambda: np.zeros(9, np.uint8)[1:].view(np.int32), ValueError, "offset of 1 bytes"),
        (lambda: torch.eye(2).to_sparse(), TypeError, "sparse_coo"),
        (lambda: torch.ones(2, dtype=torch.cfloat).conj(), ValueError, "resolve_conj"),
        (lambda: torch.ones(2, dtype=torch.cfloat).conj().imag, ValueError, "resolve_neg"),
        (lambda: torch.empty(2, dtype=torch.bits8), TypeError, "torch.bits8"),
        (lambda: EditedExporter(np.zeros(2), lanes=4), TypeError, "4 lanes"),
        (lambda: EditedExporter(np.zeros(2), type_code=3), TypeError, "code 3"),
    ],
)
def test_what_has_no_strided_view_raises(make, error, message):
    with pytest.raises(error, match=message):
        from_array(make())


def test_neither_torch_nor_cudnn_is_loaded():
    script = """
import sys, numpy, jaxops
from jaxops._descriptors import cudnn_library
class Exporter:
    __dlpack__ = numpy.zeros(3).__dlpack__
print(jaxops.TensorDescriptor.from_array(Exporter()).cudnn_type())
print("torch" in sys.modules, cudnn_library.load.cache_info().misses)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["CUDNN_DATA_DOUBLE", "False", "0"]
