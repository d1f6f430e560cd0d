"""The workloads of workloads.toml."""

import math
import tomllib
from dataclasses import dataclass
from pathlib import Path

import jax.numpy as jnp


@dataclass(frozen=True)
class Workload:
    name: str
    shape: list[int]
    layout: str
    dtype: str
    size: list[int]
    method: str
    align_corners: bool = False
    antialias: bool = False
    small: bool = False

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


def load(section: str) -> list[Workload]:
    sections = tomllib.loads(Path(__file__).with_name("workloads.toml").read_text())
    if section not in sections:
        raise SystemExit(f"Unknown section {section!r}. Use one of {', '.join(sections)}.")
    return [Workload(name, **fields) for name, fields in sections[section].items()]
