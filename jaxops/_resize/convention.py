"""What a framework's rules must say. Each `like_*.py` holds those of one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from jaxops._resize.extents import Extent, Scale
from jaxops._resize.sampling import Sampling
from jaxops._resize.window import Window


@dataclass(frozen=True)
class Flags:
    """The values that a method accepts for each flag."""

    align_corners: tuple[bool, ...] = (False,)
    antialias: tuple[bool, ...] = (False,)


OPTIONAL = (False, True)


@dataclass(frozen=True)
class Request:
    method: str
    align_corners: bool
    antialias: bool
    # Every axis of the call: what a framework does along one can depend on the others.
    extents: tuple[Extent, ...]


class Convention(ABC):
    name: ClassVar[str]
    methods: ClassVar[Mapping[str, Flags]]
    # Besides the names that all conventions share.
    aliases: ClassVar[Mapping[str, str]] = {}
    # The framework's integer constants for its methods, and the packages whose enums name them.
    constants: ClassVar[Mapping[int, str]] = {}
    enum_packages: ClassVar[tuple[str, ...]] = ()

    def scaled(self, axis: int, inputs: int, scale: Scale) -> Extent:
        """What `scale=` makes of an axis. A framework that has no scale gets just the size."""
        return Extent(axis, inputs, math.floor(inputs * scale))

    def fitted(self, extents: tuple[Extent, ...]) -> tuple[Extent, ...]:
        """What `size=` makes of the axes, given the lengths that it asks for."""
        return extents

    @abstractmethod
    def sample(self, extent: Extent, request: Request) -> Sampling | Window | None:
        """None leaves the axis as it is."""
