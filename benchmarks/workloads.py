"""The workloads of workloads.toml."""

import math
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax.numpy as jnp


@dataclass(frozen=True, kw_only=True)
class Workload:
    name: str
    shape: list[int]
    dtype: str
    small: bool = False

    @property
    def needs_x64(self) -> bool:
        return self.dtype in ("float64", "int64", "complex128")


@dataclass(frozen=True, kw_only=True)
class CumsumWorkload(Workload):
    axis: int
    exclusive: bool = False
    reverse: bool = False

    @property
    def result_dtype(self) -> str:
        return "int32" if self.dtype == "bool" else self.dtype

    @property
    def bytes_moved(self) -> int:
        both = jnp.dtype(self.dtype).itemsize + jnp.dtype(self.result_dtype).itemsize
        return math.prod(self.shape) * both


@dataclass(frozen=True, kw_only=True)
class ResizeWorkload(Workload):
    layout: str
    size: list[int]
    method: str
    align_corners: bool = False
    antialias: bool = False

    @property
    def axes(self) -> tuple[int, ...]:
        first = 1 if self.layout == "last" else 2
        return tuple(range(first, first + len(self.size)))

    @property
    def output_shape(self) -> list[int]:
        lengths = dict(zip(self.axes, self.size, strict=True))
        return [lengths.get(axis, n) for axis, n in enumerate(self.shape)]

    @property
    def directions(self) -> tuple[str, ...]:
        return ("forward",) if self.dtype == "uint8" else ("forward", "gradient")

    @property
    def bytes_moved(self) -> int:
        elements = math.prod(self.shape) + math.prod(self.output_shape)
        return elements * jnp.dtype(self.dtype).itemsize

    @property
    def dense_matrices_fit(self) -> bool:
        """Whether jax.image.resize can run it in reasonable memory."""
        return all(self.shape[a] * m < 2**28 for a, m in zip(self.axes, self.size, strict=True))

    def operand_shape(self, direction: str) -> list[int]:
        return self.shape if direction == "forward" else self.output_shape


def op_of(section: str) -> str:
    return section.removesuffix("_other")


def load(section: str) -> list[Any]:
    sections = tomllib.loads(Path(__file__).with_name("workloads.toml").read_text())
    if section not in sections:
        raise SystemExit(f"Unknown section {section!r}. Use one of {', '.join(sections)}.")
    kind = {"resize": ResizeWorkload, "cumsum": CumsumWorkload}[op_of(section)]
    return [kind(name=name, **fields) for name, fields in sections[section].items()]
