"""The numbers of `tf.image.resize`, and of the ops of TensorFlow 1."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from jaxops._core.arguments import flag
from jaxops._resize.convention import OPTIONAL, Convention, Flags, Request
from jaxops._resize.extents import Extent
from jaxops._resize.filters import Filter, KeysCubic, Lanczos, MitchellCubic, Triangle
from jaxops._resize.sampling import (
    Area,
    Filtered,
    Nearest,
    Positions,
    Sampling,
    Tabulated,
    filter_table,
    float32_positions,
    half_pixel,
    table_around,
)
from jaxops._resize.table import Indices, Table, Weights

_FILTERS: dict[str, Filter] = {
    "linear": Triangle(),
    "cubic": KeysCubic(-0.5),
    "lanczos3": Lanczos(3, plateau=1e-3),
    "lanczos5": Lanczos(5, plateau=1e-3),
    "mitchellcubic": MitchellCubic(),
}

# The bicubic op looks its weights up, at this many positions between two inputs.
_CUBIC_STEPS = 1024
_GAUSSIAN_SIGMA, _GAUSSIAN_RADIUS = 0.5, 1.5


def _rounded_positions(outputs: int, step: float) -> Positions:
    return float32_positions(outputs, step, 0).astype(np.float64) + 0.5


def _stepped_cubic_table(inputs: int, outputs: int, step: float, half_pixels: bool) -> Table:
    offset = 0.5 if half_pixels else 0.0
    centres = float32_positions(outputs, step, offset) - np.float32(offset)
    left = np.floor(centres)
    stepped = left.astype(np.float64) + np.rint((centres - left) * _CUBIC_STEPS) / _CUBIC_STEPS
    if half_pixels:
        return filter_table(inputs, stepped, KeysCubic(-0.5), "drop")
    return filter_table(inputs, stepped, KeysCubic(-0.75), "clamp")


def _gaussian_table(inputs: int, outputs: int, antialias: bool) -> Table:
    """The filter is cut off at 1% of its peak, so float32 rounding decides the taps on its rim."""
    step = np.float32(1) / (np.float32(outputs) / np.float32(inputs))
    stretch = max(step, np.float32(1)) if antialias else np.float32(1)
    centres, reach = float32_positions(outputs, float(step), 0.5), _GAUSSIAN_RADIUS * stretch

    def weigh(rows: slice, columns: Indices) -> Weights:
        centre = centres[rows, None]
        distance = np.abs((columns.astype(np.float32) + 0.5 - centre) * (1 / stretch))
        inside = (centre - reach - 0.5 <= columns) & (columns <= centre + reach - 0.5)
        bell = np.exp(-0.5 * (distance.astype(np.float64) / _GAUSSIAN_SIGMA) ** 2)
        return np.where(inside & (distance < _GAUSSIAN_RADIUS), bell, 0)

    return table_around(inputs, centres, float(reach), weigh, "drop")


def _sample_with_op(
    extent: Extent, method: str, *, align_corners: bool, half_pixels: bool
) -> Sampling | None:
    """ResizeNearestNeighbor, ResizeBilinear, ResizeBicubic or ResizeArea."""
    n, m = extent.inputs, extent.outputs
    if m == n:
        return None
    spacing = extent.corner_spacing if align_corners and min(n, m) > 1 else extent.spacing
    step = float(np.float32(spacing))
    if method == "nearest" and align_corners:
        return Nearest(n, m, _rounded_positions, (step,))
    if method == "nearest":
        return Nearest(n, m, float32_positions, (step, 0.5 if half_pixels else 0.0))
    if method == "area":
        return Area(n, m, spacing, "clamp")
    if method == "cubic":
        span = 4 if step % 1 else 1  # At a whole step, every output may lie on an input.
        return Tabulated(n, m, _stepped_cubic_table, (step, half_pixels), span)
    if half_pixels:
        return half_pixel(n, m, spacing, Triangle(), "clamp", antialias=False)
    return Filtered(n, m, spacing, Fraction(0), Triangle(), Fraction(1), "clamp")


class TensorFlow(Convention):
    name = "tensorflow"
    # Nearest and area accept antialias and ignore it.
    methods: ClassVar[Mapping[str, Flags]] = dict.fromkeys(
        ["nearest", *_FILTERS, "gaussian", "area"], Flags(antialias=OPTIONAL)
    )
    aliases: ClassVar[Mapping[str, str]] = {"mitchell": "mitchellcubic"}

    def sample(self, extent: Extent, request: Request) -> Sampling | None:
        n, m = extent.inputs, extent.outputs
        method, antialias = request.method, request.antialias
        if method in ("nearest", "area") or (method in ("linear", "cubic") and not antialias):
            return _sample_with_op(extent, method, align_corners=False, half_pixels=True)
        # These two blur an axis even where it keeps its length.
        if method == "gaussian":
            span = 2 * _GAUSSIAN_RADIUS * (max(n / m, 1) if antialias else 1)
            return Tabulated(n, m, _gaussian_table, (antialias,), span)
        if m == n and method != "mitchellcubic":
            return None
        return half_pixel(n, m, extent.spacing, _FILTERS[method], "drop", antialias=antialias)


@dataclass(frozen=True)
class TensorFlow1(Convention):
    """The resize ops of TensorFlow 1, as in `tf.compat.v1.image.resize`, for `like=`.

    The methods are "nearest", "linear", "cubic" and "area". All accept `align_corners`.

    Args:
        half_pixel_centers: The ops' attribute. Without it output `j` lies at `j * n / m`.

    Example:
        >>> import jax.numpy as jnp, jaxops
        >>> centred = jaxops.conventions.TensorFlow1(half_pixel_centers=True)
        >>> jaxops.resize(jnp.array([0.0, 4.0]), (4,), like=centred).tolist()
        [0.0, 1.0, 3.0, 4.0]
    """

    half_pixel_centers: bool = False

    name: ClassVar[str] = "tensorflow1"
    methods: ClassVar[Mapping[str, Flags]] = dict.fromkeys(
        ["nearest", "linear", "cubic", "area"], Flags(align_corners=OPTIONAL)
    )

    def __post_init__(self) -> None:
        checked = flag("half_pixel_centers", self.half_pixel_centers)
        object.__setattr__(self, "half_pixel_centers", checked)

    def sample(self, extent: Extent, request: Request) -> Sampling | None:
        if request.align_corners and self.half_pixel_centers:
            raise ValueError(
                "TensorFlow has no align_corners=True with half_pixel_centers=True. Drop one."
            )
        return _sample_with_op(
            extent,
            request.method,
            align_corners=request.align_corners,
            half_pixels=self.half_pixel_centers,
        )
