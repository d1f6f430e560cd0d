"""The weight of a convolution, as a frozen value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from jaxops._copy.api import as_strided
from jaxops._core.arguments import choice, flag, lengths, plain_array, require_static_axes
from jaxops._descriptors import cudnn
from jaxops._descriptors.memory_format import is_dense, looks_channels_last
from jaxops._descriptors.tensor import TensorDescriptor, padded_with_ones

_FORMATS = ("nchw", "nhwc")
_LAYOUTS = ("torch", "flax", *_FORMATS)


def _axis_order(layout: str, rank: int) -> tuple[int, ...]:
    """The axes of (out, in, *kernel), in the order that an array in `layout` has them."""
    kernel = range(2, rank)
    if rank < 2 or layout in ("torch", "nchw"):
        return tuple(range(rank))
    return (0, *kernel, 1) if layout == "nhwc" else (*kernel, 1, 0)


def _reordered(view: TensorDescriptor, source: str, target: str) -> TensorDescriptor:
    """The elements of `view`, whose axes are in the order of `source`, in that of `target`."""
    held = _axis_order(source, view.rank)
    axes = [held.index(axis) for axis in _axis_order(target, view.rank)]
    shape, strides = [view.shape[a] for a in axes], [view.strides[a] for a in axes]
    return TensorDescriptor(view.dtype, shape, strides, view.offset)


@dataclass(frozen=True, init=False)
class FilterDescriptor:
    """The weight of a convolution, which has no gaps in memory.

    It is frozen and hashable, so it can be a static argument of `jax.jit`.

    Args:
        dtype: The type of the elements.
        shape: (out channels, in channels, *kernel), whatever the format.
        format: The order in memory: "NCHW" for (out, in, *kernel), "NHWC" for (out, *kernel, in).

    Example:
        >>> import jaxops
        >>> print(jaxops.FilterDescriptor("float32", (16, 3, 5, 5), "NHWC"))
        float32 filter of rank 4: sizes (16, 3, 5, 5), format NHWC
    """

    dtype: np.dtype
    shape: tuple[int, ...]
    format: str

    def __init__(self, dtype: DTypeLike, shape: int | Sequence[int], format: str = "NCHW") -> None:
        object.__setattr__(self, "dtype", jnp.dtype(dtype))
        object.__setattr__(self, "shape", lengths("shape", shape))
        object.__setattr__(self, "format", choice("format", format, _FORMATS).upper())

    @classmethod
    def from_array(cls, weight: Any, format: str | None = None, *, layout: str = "torch") -> Self:
        """Describes a weight, and refuses one that is not contiguous in `format`.

        Args:
            weight: A `TensorDescriptor`, or anything that its `from_array` takes.
            format: "NCHW" or "NHWC". By default, the one in which the weight is contiguous.
            layout: The order of the weight's axes, as in `convert`. A JAX array has no strides to
                show that it is NHWC, so it needs `layout="NHWC"`.

        Example:
            >>> import numpy as np, jaxops
            >>> weight = np.zeros((16, 5, 5, 3), np.float32).transpose(0, 3, 1, 2)
            >>> jaxops.FilterDescriptor.from_array(weight).format
            'NHWC'
        """
        layout = choice("layout", layout, _LAYOUTS)
        given = (
            weight if isinstance(weight, TensorDescriptor) else TensorDescriptor.from_array(weight)
        )
        view = _reordered(given, layout, "torch")
        if format is not None:
            candidates = [choice("format", format, _FORMATS).upper()]
        elif layout == "nhwc" or looks_channels_last(view.shape, view.strides):
            candidates = ["NHWC", "NCHW"]
        else:
            candidates = ["NCHW", "NHWC"]
        for name in candidates:
            if view.size == 0 or is_dense(view.shape, view.strides, channels_last=name == "NHWC"):
                return cls(view.dtype, view.shape, name)
        raise ValueError(
            f"A weight with sizes {given.shape} and strides {given.strides} in layout {layout!r} "
            f"is not contiguous in {' or '.join(candidates)}. Copy it with FilterDescriptor.convert"
            f"(weight, {layout!r}, {candidates[0]!r}), and pass layout={candidates[0]!r}."
        )

    @staticmethod
    def convert(
        weight: ArrayLike, source: str, target: str, *, backend: str | None = None
    ) -> jax.Array:
        """Copies a weight from one layout to another, bit for bit and differentiably.

        Args:
            weight: A JAX or NumPy array, with any number of kernel axes.
            source: Its layout: "torch" or "NCHW" for (out, in, *kernel), "NHWC" for
                (out, *kernel, in), or "flax" for (*kernel, in, out).
            target: The result's layout.
            backend: As for `resize`.

        Example:
            >>> import jax.numpy as jnp, jaxops
            >>> jaxops.FilterDescriptor.convert(jnp.zeros((16, 3, 5, 7)), "torch", "flax").shape
            (5, 7, 3, 16)
        """
        source, target = choice("source", source, _LAYOUTS), choice("target", target, _LAYOUTS)
        x = plain_array("weight", weight)
        if x.ndim < 2:
            raise ValueError(
                f"weight has shape {x.shape}, but needs axes for its input and output channels. "
                "A bias needs no conversion."
            )
        require_static_axes("weight", x.shape)
        view = _reordered(TensorDescriptor(x.dtype, x.shape), source, target)
        return as_strided(x, view.shape, view.strides, backend=backend)

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def padded(self, rank: int) -> Self:
        """The same weight, with axes of size 1 appended up to `rank`.

        Example:
            >>> import jaxops
            >>> jaxops.FilterDescriptor("float32", (16, 3, 5)).padded(4).shape
            (16, 3, 5, 1)
        """
        return type(self)(self.dtype, padded_with_ones(self.shape, rank), self.format)

    def cudnn_type(self, *, vectorized: bool = False) -> str:
        """The name of the `cudnnDataType_t`, or with `vectorized` that of the 4-packed type.

        Example:
            >>> import jaxops
            >>> jaxops.FilterDescriptor("float16", (16, 3, 5, 5)).cudnn_type()
            'CUDNN_DATA_HALF'
        """
        return cudnn.data_type(self.dtype, vectorized=flag("vectorized", vectorized)).name

    def to_cudnn(self, *, vectorized: bool = False) -> cudnn.Handle:
        """A context manager that creates a `cudnnFilterDescriptor_t` and frees it at the end.

        With `vectorized`, an 8-bit NCHW (out, in / 4, *kernel, 4) becomes cuDNN's NCHW_VECT_C of
        the 4-packed type.

        Example:
            >>> import jaxops
            >>> with jaxops.FilterDescriptor("float32", (16, 3, 5, 5)).to_cudnn() as handle:
            ...     handle.value is not None
            True
        """
        vectorized = flag("vectorized", vectorized)
        shape = self.shape if vectorized else self.padded(cudnn.MIN_RANK).shape
        return cudnn.weights(self.dtype, shape, self.format, vectorized=vectorized)

    def __str__(self) -> str:
        return f"{self.dtype} filter of rank {self.rank}: sizes {self.shape}, format {self.format}"
