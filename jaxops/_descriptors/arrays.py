"""Where the elements of a JAX, NumPy, PyTorch or DLPack array lie in its storage."""

import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._descriptors import dlpack


class View(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    offset: int = 0


def numeric(dtype: np.dtype) -> np.dtype:
    if not (jnp.issubdtype(dtype, jnp.number) or jnp.issubdtype(dtype, jnp.bool_)):
        raise TypeError(f"The dtype {dtype} cannot be described. Use numbers or bools.")
    return dtype


def _in_elements(what: str, byte_count: int, dtype: np.dtype) -> int:
    if byte_count % dtype.itemsize:
        raise ValueError(
            f"The array has {what} of {byte_count} bytes, which is no whole number of {dtype} "
            f"elements of {dtype.itemsize} bytes. Copy it first."
        )
    return byte_count // dtype.itemsize


def _owner(array: np.ndarray) -> np.ndarray:
    """The last array in the chain of bases, in which stride_tricks puts other objects too."""
    link: Any = array
    while (link := getattr(link, "base", None)) is not None:
        if isinstance(link, np.ndarray):
            array = link
    return array


def _numpy_view(array: np.ndarray) -> View:
    dtype = numeric(array.dtype)
    if array.size == 0:
        return View(dtype, array.shape)
    strides = tuple(
        _in_elements("a stride", stride, dtype) if length > 1 else stride // dtype.itemsize
        for length, stride in zip(array.shape, array.strides, strict=True)
    )
    start, _ = np.lib.array_utils.byte_bounds(_owner(array))
    offset = _in_elements("an offset", array.ctypes.data - start, dtype)
    return View(dtype, array.shape, strides, offset)


def _torch_view(tensor: Any) -> View:
    """Not through DLPack, which loses the storage offset and refuses `requires_grad`."""
    if tensor.is_nested or str(tensor.layout) != "torch.strided":
        kind = "is nested" if tensor.is_nested else f"has layout {tensor.layout}"
        raise TypeError(f"The tensor {kind}, so it has no strides. Make it dense first.")
    for pending, remedy in ((tensor.is_conj(), "resolve_conj"), (tensor.is_neg(), "resolve_neg")):
        if pending:
            raise ValueError(
                f"The {tensor.dtype} tensor is a lazy view whose storage holds other values. "
                f"Call {remedy}() on it first."
            )
    scalar_type = getattr(jnp, str(tensor.dtype).removeprefix("torch."), None)
    if scalar_type is None:
        raise TypeError(f"JAX has no dtype for {tensor.dtype}. Convert the tensor first.")
    shape = tuple(tensor.shape)
    return View(np.dtype(scalar_type), shape, tensor.stride(), tensor.storage_offset())


def _dlpack_view(array: Any) -> View:
    dtype, shape, strides, byte_offset = dlpack.read_header(array)
    offset = _in_elements("an offset", byte_offset, dtype)
    if strides and 0 not in shape:
        # Negative strides may reach below the data pointer; the storage starts no later.
        below = sum((1 - n) * step for n, step in zip(shape, strides, strict=True) if step < 0)
        offset = max(offset, below)
    return View(dtype, shape, strides, offset)


def view_of(array: Any) -> View:
    if isinstance(array, jax.Array | jax.ShapeDtypeStruct):
        return View(numeric(array.dtype), array.shape)
    if isinstance(array, np.ndarray | np.generic):
        return _numpy_view(np.asarray(array))
    # Whoever holds a tensor has imported torch already.
    if isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ())):
        return _torch_view(array)
    if hasattr(array, "__dlpack__"):
        return _dlpack_view(array)
    raise TypeError(
        f"Cannot describe a {type(array).__name__}. Pass a JAX or NumPy array, a "
        "jax.ShapeDtypeStruct, a PyTorch tensor or another array with __dlpack__."
    )
