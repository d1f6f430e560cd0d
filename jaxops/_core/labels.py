"""The name that an op has in a profile."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Label:
    name: str  # The op, and its method if it has one: "resize.cubic".
    is_gradient: bool = False

    def transpose(self) -> Self:
        return replace(self, is_gradient=not self.is_gradient)

    def __repr__(self) -> str:
        return f"jaxops.{self.name}.{'gradient' if self.is_gradient else 'forward'}"
