"""A strided view of a flat buffer, as a frozen value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._core.arguments import choice, flag, integer, integer_tuple, lengths
from jaxops._descriptors import cudnn
from jaxops._descriptors.arrays import view_of
from jaxops._descriptors.memory_format import (
    CHANNELS_LAST_OF_RANK,
    MEMORY_FORMATS,
    is_dense,
    looks_channels_last,
)


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(max(n, 1) for n in shape[axis + 1 :]) for axis in range(len(shape)))


def padded_with_ones(values: tuple[int, ...], rank: int) -> tuple[int, ...]:
    rank = integer("rank", rank)
    if rank < 0:
        raise ValueError(f"rank={rank} is negative. Pass the least number of axes wanted.")
    return values + (1,) * (rank - len(values))


@dataclass(frozen=True, init=False)
class TensorDescriptor:
    """A strided view: element `index` lies at `offset + sum(index * strides)` of a flat buffer.

    It holds no data. It is frozen and hashable, so it can be a static argument of `jax.jit`.

    Args:
        dtype: The type of the elements.
        shape: The length of each axis.
        strides: The step of each axis, in elements, which may be zero or negative. Row-major by
            default.
        offset: Where the first element lies, in elements.

    Example:
        >>> import numpy as np, jaxops
        >>> images = np.zeros((8, 4, 5, 3), np.float32).transpose(0, 3, 1, 2)
        >>> view = jaxops.TensorDescriptor.from_array(images[2:])
        >>> print(view)
        float32 tensor of rank 4: sizes (6, 3, 4, 5), strides (60, 1, 15, 3), offset 120
        >>> view.memory_format
        'channels_last'
    """

    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    def __init__(
        self,
        dtype: DTypeLike,
        shape: int | Sequence[int],
        strides: int | Sequence[int] | None = None,
        offset: int = 0,
    ) -> None:
        shape = lengths("shape", shape)
        strides = (
            contiguous_strides(shape) if strides is None else integer_tuple("strides", strides)
        )
        if len(strides) != len(shape):
            raise ValueError(
                f"strides={strides} does not match shape={shape}. Give one stride for each axis."
            )
        object.__setattr__(self, "dtype", jnp.dtype(dtype))
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "strides", strides)
        object.__setattr__(self, "offset", integer("offset", offset))

    @classmethod
    def from_array(cls, array: Any) -> Self:
        """The view that an array is of its storage. It reads no data, so any device will do.

        `as_strided(flat_storage, d.shape, d.strides, d.offset)` gives the array back. The storage
        of a JAX array, tracer or `ShapeDtypeStruct` is the array itself, in row-major order. That
        of a NumPy view is `owner.ravel("K")`, of the array which owns its memory, and that of a
        PyTorch tensor, also with `requires_grad`, its `untyped_storage()`. That of any other
        DLPack array starts at its data pointer, or at its lowest element if that comes first.

        Example:
            >>> import numpy as np, jaxops
            >>> print(jaxops.TensorDescriptor.from_array(np.zeros(6, np.int32)[::-2]))
            int32 tensor of rank 1: sizes (3,), strides (-2,), offset 5
        """
        return cls(*view_of(array))

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements in the view."""
        return math.prod(self.shape)

    @property
    def memory_format(self) -> str | None:
        """The format in which the view is contiguous, or None if there is none.

        It is "contiguous", "channels_last" (rank 4) or "channels_last_3d" (rank 5), for axes in
        the order (N, C, *space). Where two fit, `suggest_memory_format` decides.
        """
        candidates = (self.suggest_memory_format(), *MEMORY_FORMATS)
        return next(filter(self.is_contiguous, candidates), None)

    def is_contiguous(self, memory_format: str = "contiguous") -> bool:
        """Whether the view fills its memory in that format's order, as PyTorch's method says.

        Axes of length 1 are ignored, so two formats can fit.

        Example:
            >>> import jaxops
            >>> view = jaxops.TensorDescriptor("float32", (2, 3, 4, 5), (60, 1, 15, 3))
            >>> view.is_contiguous(), view.is_contiguous("channels_last")
            (False, True)
        """
        memory_format = choice("memory_format", memory_format, MEMORY_FORMATS)
        if memory_format == "contiguous":
            return self.size == 0 or is_dense(self.shape, self.strides, channels_last=False)
        fits_rank = memory_format == CHANNELS_LAST_OF_RANK.get(self.rank)
        return fits_rank and is_dense(self.shape, self.strides, channels_last=True)

    def suggest_memory_format(self) -> str:
        """The format that PyTorch gives a result computed from this view, which may have gaps.

        Example:
            >>> import jaxops
            >>> crop = jaxops.TensorDescriptor("float32", (2, 3, 4, 2), (60, 1, 15, 3))
            >>> crop.memory_format, crop.suggest_memory_format()
            (None, 'channels_last')
        """
        channels_last = looks_channels_last(self.shape, self.strides)
        return CHANNELS_LAST_OF_RANK[self.rank] if channels_last else "contiguous"

    def padded(self, rank: int) -> Self:
        """The same elements, with axes of size 1 and stride 1 appended up to `rank`.

        Example:
            >>> import jaxops
            >>> print(jaxops.TensorDescriptor("int8", (2, 3)).padded(4))
            int8 tensor of rank 4: sizes (2, 3, 1, 1), strides (3, 1, 1, 1), offset 0
        """
        shape, strides = padded_with_ones(self.shape, rank), padded_with_ones(self.strides, rank)
        return type(self)(self.dtype, shape, strides, self.offset)

    def cudnn_type(self, *, vectorized: bool = False) -> str:
        """The name of the `cudnnDataType_t`, or with `vectorized` that of the 4-packed type.

        Example:
            >>> import jaxops
            >>> jaxops.TensorDescriptor("int8", (1, 2, 5, 4)).cudnn_type(vectorized=True)
            'CUDNN_DATA_INT8x4'
        """
        return cudnn.data_type(self.dtype, vectorized=flag("vectorized", vectorized)).name

    def to_cudnn(self, *, vectorized: bool = False) -> cudnn.Handle:
        """A context manager that creates a `cudnnTensorDescriptor_t` and frees it at the end.

        cuDNN keeps no offset: add it to the data pointer. With `vectorized`, a contiguous 8-bit
        (N, C / 4, *space, 4) becomes cuDNN's NCHW_VECT_C of the 4-packed type.

        Example:
            >>> import jaxops
            >>> with jaxops.TensorDescriptor("float32", (8, 3, 32, 32)).to_cudnn() as handle:
            ...     handle.value is not None
            True
        """
        if flag("vectorized", vectorized):
            return cudnn.vectorized_tensor(self.dtype, self.shape, contiguous=self.is_contiguous())
        view = self.padded(cudnn.MIN_RANK)
        channels_last = (self.memory_format or self.suggest_memory_format()) != "contiguous"
        return cudnn.tensor(self.dtype, view.shape, view.strides, channels_last=channels_last)

    def __str__(self) -> str:
        return (
            f"{self.dtype} tensor of rank {self.rank}: sizes {self.shape}, "
            f"strides {self.strides}, offset {self.offset}"
        )
