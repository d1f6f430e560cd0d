"""The numbers of `PIL.Image.Image.resize`."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from jaxops._resize.convention import OPTIONAL, Convention, Flags, Request
from jaxops._resize.extents import Extent
from jaxops._resize.filters import Filter, Hamming, KeysCubic, Lanczos, MagicKernelSharp, Triangle
from jaxops._resize.sampling import (
    Area,
    Nearest,
    Positions,
    Sampling,
    Tabulated,
    half_pixel,
    table_around,
)
from jaxops._resize.table import Indices, Table, Weights

_FILTERS: dict[str, Filter] = {
    "linear": Triangle(),
    "hamming": Hamming(),
    "cubic": KeysCubic(-0.5),
    "lanczos3": Lanczos(3),
    "mks2013": MagicKernelSharp((-1, 6, -1)),
    "mks2021": MagicKernelSharp((-1, 6, -35, 204, -35, 6, -1)),
}


def running_positions(outputs: int, spacing: float) -> Positions:
    """`(j + 1/2) * spacing` as a running sum, whose rounding errors add up."""
    steps = np.full(outputs, spacing)
    steps[0] /= 2
    return np.cumsum(steps)


def _box_table(inputs: int, outputs: int) -> Table:
    spacing = inputs / outputs
    width = max(spacing, 1.0)
    centres = (np.arange(outputs) + 0.5) * spacing

    def weigh(rows: slice, columns: Indices) -> Weights:
        centre = centres[rows, None]
        # Pillow bounds the taps and then evaluates the box. On its rim, either can reject one.
        first, end = (np.trunc(centre + side * width / 2 + 0.5) for side in (-1, 1))
        offsets = (columns - centre + 0.5) * (1 / width)
        inside = (first <= columns) & (columns < end) & (offsets > -0.5) & (offsets <= 0.5)
        return np.asarray(inside, np.float64)

    return table_around(inputs, centres, width / 2, weigh, "drop")


class Pillow(Convention):
    name = "pillow"
    methods: ClassVar[Mapping[str, Flags]] = {
        "nearest": Flags(),
        # Pillow has no such flag: its filters always antialias.
        **dict.fromkeys(["box", *_FILTERS], Flags(antialias=OPTIONAL)),
    }
    aliases: ClassVar[Mapping[str, str]] = {"lanczos": "lanczos3"}
    constants: ClassVar[Mapping[int, str]] = dict(
        enumerate(
            ["nearest", "lanczos3", "linear", "cubic", "box", "hamming", "mks2013", "mks2021"]
        )
    )
    # torchvision hands Pillow's images to Pillow.
    enum_packages = ("PIL", "torchvision")

    def sample(self, extent: Extent, request: Request) -> Sampling | None:
        n, m = extent.inputs, extent.outputs
        if m == n:
            return None
        if request.method == "nearest":
            return Nearest(n, m, running_positions, (n / m,))
        if request.method == "box":
            # At a whole ratio no input lies on the rim, and the table can fold.
            if n % m == 0 or m % n == 0:
                return Area(n, m, extent.spacing)
            return Tabulated(n, m, _box_table, span=n / m)
        return half_pixel(n, m, extent.spacing, _FILTERS[request.method], "drop", antialias=True)
