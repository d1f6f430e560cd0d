"""Reads the header of a DLPack capsule. The data is never touched, so any device will do."""

import ctypes
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

# By DLDataTypeCode: the names that take a width, and then the 8-bit floats.
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BYTE_TYPES = {
    6: "bool",
    7: "float8_e3m4",
    8: "float8_e4m3",
    9: "float8_e4m3b11fnuz",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


# Prototypes of our own, because the attributes of ctypes.pythonapi are shared by the process.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Header(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    byte_offset: int


def _dtype(tensor: _Tensor) -> np.dtype:
    code, bits, lanes = tensor.type_code, tensor.bits, tensor.lanes
    name = f"{_FAMILIES[code]}{bits}" if code in _FAMILIES else _BYTE_TYPES.get(code, "")
    if lanes != 1 or bits % 8 or not hasattr(jnp, name):
        raise TypeError(
            f"The DLPack type with code {code}, {bits} bits and {lanes} lanes has no JAX dtype "
            "of whole bytes. View the array as unsigned integers first."
        )
    return jnp.dtype(name)


def _tensor_in(capsule: Any) -> _Tensor:
    name = _capsule_name(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_capsule_pointer(capsule, name))
    versioned = _VersionedTensor.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
    if versioned.major != 1:
        raise ValueError(
            f"The array exports DLPack {versioned.major}.{versioned.minor}, but only versions 0 "
            "and 1 can be read. Pass its dtype, shape and strides to TensorDescriptor."
        )
    tensor: _Tensor = versioned.tensor
    return tensor


def read_header(array: Any) -> Header:
    try:
        capsule = array.__dlpack__(max_version=(1, 1), copy=False)
    except TypeError:  # Exporters from before DLPack 1.0 take neither keyword.
        capsule = array.__dlpack__()
    # The capsule stays unconsumed, so it frees the export when this function returns.
    tensor = _tensor_in(capsule)
    strides = tuple(tensor.strides[: tensor.rank]) if tensor.strides else None
    return Header(_dtype(tensor), tuple(tensor.shape[: tensor.rank]), strides, tensor.byte_offset)
