"""A cumulative sum as a frozen value."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class ScanPlan:
    axis: int
    exclusive: bool
    reverse: bool
    dtype: np.dtype  # The input's too, unless that is bool.

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def output_dtype(self, dtype: np.dtype) -> np.dtype:
        return self.dtype

    def transpose(self) -> Self:
        return replace(self, reverse=not self.reverse)

    def with_batch_axis(self, axis: int) -> Self:
        return replace(self, axis=self.axis + (self.axis >= axis))
