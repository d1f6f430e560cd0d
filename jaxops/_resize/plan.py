"""A resize as a frozen value, made from shapes alone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jaxops._resize.sampling import Nearest, Sampling
from jaxops._resize.table import Table

# The starts alone then fill the 2 GiB that a serialized program can hold.
MAX_TABLE_ROWS = 2**29


@dataclass(frozen=True)
class AxisPlan:
    axis: int
    sampling: Sampling
    transposed: bool = False

    def __post_init__(self) -> None:
        if self.sampling.stored_rows > MAX_TABLE_ROWS:
            raise ValueError(
                f"Resizing axis {self.axis} from length {self.inputs} to {self.outputs} is too "
                f"large to index: its table can have {MAX_TABLE_ROWS} rows. Resize it in pieces, "
                "or use 'linear' or 'cubic' with a simple ratio, whose table repeats."
            )

    @property
    def inputs(self) -> int:
        return self.sampling.outputs if self.transposed else self.sampling.inputs

    @property
    def outputs(self) -> int:
        return self.sampling.inputs if self.transposed else self.sampling.outputs

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[: self.axis], self.outputs, *shape[self.axis + 1 :])

    def table(self) -> Table:
        table = self.sampling.table()
        return table.transpose() if self.transposed else table


@dataclass(frozen=True)
class ResizePlan:
    axes: tuple[AxisPlan, ...]  # Ascending.

    @classmethod
    def of(cls, axes: Iterable[AxisPlan]) -> Self:
        return cls(tuple(sorted(axes, key=lambda a: a.axis)))

    @property
    def moves_bits(self) -> bool:
        """Whether every output is a copy of one input."""
        return all(isinstance(a.sampling, Nearest) and not a.transposed for a in self.axes)

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        for axis in self.axes:
            shape = axis.output_shape(shape)
        return shape

    def output_dtype(self, dtype: np.dtype) -> np.dtype:
        return dtype

    def transpose(self) -> Self:
        return type(self)(tuple(replace(a, transposed=not a.transposed) for a in self.axes))

    def with_batch_axis(self, axis: int) -> Self:
        return type(self)(tuple(replace(a, axis=a.axis + (a.axis >= axis)) for a in self.axes))
