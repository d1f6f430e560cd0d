"""A strided view of a flat buffer, as a frozen value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._core.arguments import integer, integer_tuple, lengths


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(max(n, 1) for n in shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, init=False)
class TensorDescriptor:
    """Element `index` lies at `offset + sum(index * strides)` of a flat buffer."""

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

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)
