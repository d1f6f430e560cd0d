"""The numbers of `torch.nn.functional.interpolate`."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import ClassVar

from jaxops._resize.convention import OPTIONAL, Convention, Flags, Request
from jaxops._resize.extents import Extent, Scale
from jaxops._resize.filters import Filter, KeysCubic, Lanczos, Triangle
from jaxops._resize.sampling import (
    Area,
    Filtered,
    Nearest,
    Sampling,
    float32_positions,
    half_pixel,
)

_PLAIN: dict[str, Filter] = {"linear": Triangle(), "cubic": KeysCubic(-0.75)}
_ANTIALIASED: dict[str, Filter] = _PLAIN | {"cubic": KeysCubic(-0.5), "lanczos3": Lanczos(3)}


def _ignores_scale(request: Request) -> bool:
    """Whether PyTorch copies an axis whose length a scale leaves as it is."""
    if request.method.startswith("nearest"):
        return len(request.extents) == 2  # Of its CUDA kernels, only that for images does.
    return request.method != "cubic" or request.antialias


class Torch(Convention):
    name = "torch"
    methods: ClassVar[Mapping[str, Flags]] = {
        "nearest": Flags(),
        "nearest-exact": Flags(),
        "linear": Flags(OPTIONAL, OPTIONAL),
        "cubic": Flags(OPTIONAL, OPTIONAL),
        "area": Flags(),
        "lanczos3": Flags(antialias=(True,)),
    }
    aliases: ClassVar[Mapping[str, str]] = {"lanczos": "lanczos3"}
    enum_packages = ("torchvision",)

    def scaled(self, axis: int, inputs: int, scale: Scale) -> Extent:
        return Extent(axis, inputs, math.floor(inputs * scale), scale)

    def sample(self, extent: Extent, request: Request) -> Sampling | None:
        n, m, method = extent.inputs, extent.outputs, request.method
        if m == n and (extent.scale in (None, 1) or _ignores_scale(request)):
            return None
        if method.startswith("nearest"):
            step = n / m if extent.scale is None else float(1 / extent.scale)
            offset = 0.5 if method == "nearest-exact" else 0.0
            return Nearest(n, m, float32_positions, (step, offset))
        if method == "area":
            return Area(n, m, Fraction(n, m), whole_inputs=True)

        spacing = extent.corner_spacing if request.align_corners else extent.spacing
        if request.antialias:
            # PyTorch keeps half-pixel centres here even when asked to align the corners.
            return half_pixel(n, m, spacing, _ANTIALIASED[method], "drop", antialias=True)
        if request.align_corners:
            return Filtered(n, m, spacing, Fraction(0), _PLAIN[method], Fraction(1), "clamp")
        return half_pixel(n, m, spacing, _PLAIN[method], "clamp", antialias=False)
