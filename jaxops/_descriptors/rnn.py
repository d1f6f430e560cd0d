"""A batch of sequences of unequal lengths, as a frozen value."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from jaxops._core import arguments
from jaxops._core.explicit_mesh import whole_along
from jaxops._descriptors import cudnn, packing
from jaxops._descriptors.arrays import numeric

_LAYOUTS = ("sequence_major", "batch_major", "packed")


def _fill_value(value: Any, dtype: np.dtype) -> np.ndarray:
    """`value` as an array of rank 0. Only floats may round, and none may overflow."""
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"padding_fill must be static, but got {value}. Pass a Python number.")
    given = np.asarray(value)
    number = given.item() if given.ndim == 0 else None
    if not isinstance(number, int | float | complex):
        raise TypeError(f"padding_fill must be one number, but got {value!r}.")
    if given.dtype == dtype:
        return given
    if given.dtype == object:  # An integer beyond 64 bits.
        return _fill_value(number * 1.0, dtype)
    if isinstance(number, complex) and number.imag == 0:
        return _fill_value(number.real, dtype)
    if given.dtype.kind != "c" or dtype.kind == "c":
        with np.errstate(all="ignore"):
            fill = np.asarray(number).astype(dtype)
        both = [number, fill.item()]
        rounded = jnp.issubdtype(dtype, jnp.inexact) and np.isfinite(both).all()
        if fill.item() == number or rounded or np.isnan(both).all():
            return fill
    raise ValueError(f"padding_fill={value!r} does not fit {dtype}. Use a value that it can hold.")


def _counts(name: str, value: Any) -> tuple[int, ...]:
    # PyTorch users keep these in tensors.
    is_array = hasattr(value, "tolist") and not isinstance(value, jax.core.Tracer)
    return arguments.lengths(name, value.tolist() if is_array else value)


def _longest_first(lengths: tuple[int, ...], sorted_indices: Any) -> tuple[int, ...]:
    stable = tuple(sorted(range(len(lengths)), key=lambda index: -lengths[index]))
    if sorted_indices is None:
        return stable
    order = _counts("sorted_indices", sorted_indices)
    if sorted(order) != sorted(stable) or any(
        lengths[a] != lengths[b] for a, b in zip(order, stable, strict=True)
    ):
        raise ValueError(
            f"sorted_indices={order} does not sort lengths={lengths}. Name each sequence once, "
            "the longest first, or leave it out."
        )
    return order


@dataclass(frozen=True, init=False)
class RNNDataDescriptor:
    """A batch of sequences of unequal lengths, padded or packed.

    It is frozen and hashable, so it can be a static argument of `jax.jit`. Packed data is that of
    PyTorch's `PackedSequence`: step after step, and within a step the longest sequence first.

    Args:
        dtype: The type of the elements.
        lengths: The number of steps in each sequence, in any order.
        features: The size or shape of one step of one sequence. The default is a scalar.
        layout: "sequence_major" for (time, batch, *features), "batch_major" for
            (batch, time, *features), or "packed" for (sum of lengths, *features).
        max_length: The length of the padded time axis. By default the longest of `lengths`.
        padding_fill: What `unpack` writes after the end of each sequence.
        sorted_indices: The order of the sequences within a packed step. By default equal lengths
            keep their order. PyTorch's need not, so pass those of a `PackedSequence` to read it.

    Example:
        >>> import jaxops
        >>> batch = jaxops.RNNDataDescriptor("float32", [1, 3], features=8)
        >>> batch.shape, batch.batch_sizes, batch.sorted_indices
        ((3, 2, 8), (2, 1, 1), (1, 0))
    """

    dtype: np.dtype
    lengths: tuple[int, ...]
    features: tuple[int, ...]
    layout: str
    max_length: int
    # Compared by its bits, so that jit's cache finds NaN again and tells -0.0 from 0.0.
    padding_fill: np.generic = field(compare=False)
    sorted_indices: tuple[int, ...]
    _fill_bits: bytes = field(init=False, repr=False)

    def __init__(
        self,
        dtype: DTypeLike,
        lengths: Sequence[int] | ArrayLike,
        features: int | Sequence[int] = (),
        *,
        layout: str = "sequence_major",
        max_length: int | None = None,
        padding_fill: ArrayLike = 0,
        sorted_indices: Sequence[int] | ArrayLike | None = None,
    ) -> None:
        steps = _counts("lengths", lengths)
        longest = max(steps, default=0)
        max_length = longest if max_length is None else arguments.integer("max_length", max_length)
        if max_length < longest:
            raise ValueError(
                f"max_length={max_length} is less than the longest sequence, {longest}. "
                f"Use {longest} or more, or leave it out."
            )
        dtype = numeric(jnp.dtype(dtype))
        fill = _fill_value(padding_fill, dtype)
        object.__setattr__(self, "dtype", dtype)
        object.__setattr__(self, "lengths", steps)
        object.__setattr__(self, "features", arguments.lengths("features", features))
        object.__setattr__(self, "layout", arguments.choice("layout", layout, _LAYOUTS))
        object.__setattr__(self, "max_length", max_length)
        object.__setattr__(self, "padding_fill", fill[()])
        object.__setattr__(self, "sorted_indices", _longest_first(steps, sorted_indices))
        object.__setattr__(self, "_fill_bits", fill.tobytes())

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the data in `layout`."""
        return self._packed_shape if self.layout == "packed" else self._padded_shape

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        """How many sequences each packed step holds, as in `PackedSequence`."""
        ended = np.cumsum(np.bincount(np.array(self.lengths, np.int64)))[:-1]
        return tuple((len(self.lengths) - ended).tolist())

    def pack(self, padded: ArrayLike) -> jax.Array:
        """Drops the padding, as `pack_padded_sequence` does. The padding's gradient is zero.

        `padded` is batch-major if that is the layout, and sequence-major otherwise. Its dtype and
        features may differ from the descriptor's.

        Example:
            >>> import jax.numpy as jnp, jaxops
            >>> batch = jaxops.RNNDataDescriptor("int32", [1, 3], layout="batch_major")
            >>> batch.pack(jnp.array([[1, 0, 0], [4, 5, 6]])).tolist()
            [4, 1, 5, 6]
        """
        x = self._checked("padded", padded, self._padded_shape)
        rows = x.reshape(x.shape[0] * x.shape[1], *x.shape[2:])
        return packing.take_rows(rows, self._padded_rows(), np.zeros((), x.dtype))

    def unpack(self, packed: ArrayLike) -> jax.Array:
        """Undoes `pack` and pads with `padding_fill`, as `pad_packed_sequence` does.

        `packed` may have another dtype and other features, as an RNN's output does.

        Example:
            >>> import jax.numpy as jnp, jaxops
            >>> batch = jaxops.RNNDataDescriptor("int32", [1, 3], padding_fill=-1)
            >>> batch.unpack(jnp.array([4, 1, 5, 6])).tolist()
            [[1, 4], [-1, 5], [-1, 6]]
        """
        x = self._checked("packed", packed, self._packed_shape)
        rows = packing.packed_rows(self._padded_rows(), self.max_length * len(self.lengths))
        fill = _fill_value(self.padding_fill, x.dtype)
        return packing.take_rows(x, rows, fill).reshape(*self._padded_shape[:2], *x.shape[1:])

    def with_lengths(
        self,
        lengths: Sequence[int] | ArrayLike,
        *,
        max_length: int | None = None,
        sorted_indices: Sequence[int] | ArrayLike | None = None,
    ) -> Self:
        """The same descriptor for another batch, which may have more or fewer sequences.

        By default `max_length` stays, unless one of `lengths` exceeds it.

        Example:
            >>> import jaxops
            >>> batch = jaxops.RNNDataDescriptor("float32", [1, 3], features=8)
            >>> batch.with_lengths([2, 2, 1]).shape
            (3, 3, 8)
        """
        steps = _counts("lengths", lengths)
        return type(self)(
            self.dtype,
            steps,
            self.features,
            layout=self.layout,
            max_length=max((self.max_length, *steps)) if max_length is None else max_length,
            padding_fill=np.asarray(self.padding_fill),
            sorted_indices=sorted_indices,
        )

    def cudnn_type(self, *, vectorized: bool = False) -> str:
        """The name of the `cudnnDataType_t`, or with `vectorized` that of the 4-packed type.

        Example:
            >>> import jaxops
            >>> jaxops.RNNDataDescriptor("float32", [1, 3]).cudnn_type()
            'CUDNN_DATA_FLOAT'
        """
        vectorized = arguments.flag("vectorized", vectorized)
        return cudnn.data_type(self.dtype, vectorized=vectorized).name

    def to_cudnn(self) -> cudnn.Handle:
        """A context manager that creates a `cudnnRNNDataDescriptor_t` and frees it at the end.

        In the packed layout cuDNN gets the lengths in the order of `sorted_indices`.

        Example:
            >>> import jaxops
            >>> with jaxops.RNNDataDescriptor("float32", [1, 3], 8).to_cudnn() as handle:
            ...     handle.value is not None
            True
        """
        return cudnn.rnn_data(
            self.layout, self.lengths, self.max_length, self.features, self.padding_fill
        )

    def __str__(self) -> str:
        return (
            f"{self.dtype} RNN data, {self.layout}: sizes {self.shape}, lengths {self.lengths}, "
            f"padding {self.padding_fill}"
        )

    @property
    def _packed_shape(self) -> tuple[int, ...]:
        return (sum(self.lengths), *self.features)

    @property
    def _padded_shape(self) -> tuple[int, ...]:
        if self.layout == "batch_major":
            return (len(self.lengths), self.max_length, *self.features)
        return (self.max_length, len(self.lengths), *self.features)

    def _padded_rows(self) -> np.ndarray:
        batch_major = self.layout == "batch_major"
        return packing.padded_rows(
            self.lengths, self.sorted_indices, self.max_length, batch_major=batch_major
        )

    def _checked(self, name: str, array: ArrayLike, shape: tuple[int, ...]) -> jax.Array:
        """The array, if it has the steps of `shape`, whatever its features."""
        x = arguments.plain_array(name, array)
        rank = len(shape) - len(self.features)
        if x.shape[:rank] != shape[:rank]:
            raise ValueError(
                f"{name} has shape {x.shape}, but the descriptor needs {shape}, or that with other "
                f"features. Check its lengths, max_length={self.max_length} and "
                f"layout={self.layout!r}."
            )
        return whole_along(x, range(rank))
