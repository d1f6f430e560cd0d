"""The numbers of ONNX's Resize operator, as its reference evaluator computes them."""

import bisect
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from jaxops._core.arguments import choice, flag, reals
from jaxops._resize.convention import OPTIONAL, Convention, Flags, Request
from jaxops._resize.extents import Extent, Scale
from jaxops._resize.filters import Filter, KeysCubic, Triangle
from jaxops._resize.sampling import (
    Edge,
    Filtered,
    Nearest,
    Positions,
    Sampling,
    Tabulated,
    filter_table,
)
from jaxops._resize.table import Table
from jaxops._resize.window import Window

_CHOICES = {
    "coordinate_transformation_mode": (
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_crop_and_resize",
    ),
    "nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    "keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
    "roi_dtype": ("float16", "float32", "float64"),
}
# A crop of less than one in this many inputs is sliced out first. Otherwise the gradient's table
# would have a row for every input, each as wide as those of the few that feed all outputs.
_SMALL_CROP = 8


@dataclass(frozen=True)
class _Grid:
    """Where an axis's outputs lie, in the reference's order of floating-point operations."""

    mode: str
    inputs: int
    outputs: int
    scale: float
    # For tf_crop_and_resize: the first position, and the roi's share of the axis.
    origin: float = 0
    share: float = 1

    def at(self, j: Any) -> Any:
        n, m = self.inputs, self.outputs
        if self.mode in ("align_corners", "tf_crop_and_resize"):
            return j * self.share * (n - 1) / max(m - 1, 1) + self.origin
        if self.mode == "asymmetric":
            return j / self.scale
        if self.mode == "half_pixel_symmetric":
            return n / 2 * (1 - m / (self.scale * n)) + (j + 0.5) / self.scale - 0.5
        return (j + 0.5) / self.scale - 0.5

    def of(self, rows: range) -> Positions:
        positions: Positions = self.at(np.arange(rows.start, rows.stop, rows.step, dtype=float))
        return positions


def _rounded(positions: Positions, nearest_mode: str) -> Positions:
    if nearest_mode == "ceil":
        # The reference counts from one input of padding, which rounds some tiny excesses away.
        return np.ceil(positions + 1) - 1
    left = np.floor(positions)
    if nearest_mode == "floor":
        return left
    excess = positions - left
    return left + (excess >= 0.5 if nearest_mode == "round_prefer_ceil" else excess > 0.5)


def _nearest_positions(
    _: int, grid: _Grid, rows: range, nearest_mode: str, skipped: int = 0
) -> Positions:
    return _rounded(grid.of(rows), nearest_mode) - skipped


def _cropped_table(
    inputs: int,
    _: int,
    grid: _Grid,
    rows: range,
    skipped: int,
    filter: Filter,
    edge: Edge,
    stretch: float,
) -> Table:
    return filter_table(inputs, grid.of(rows) - skipped, filter, edge, stretch)


def _margins(grid: _Grid, rows: range, reach: float) -> tuple[int, int]:
    """The inputs to leave out of the table at each end, since no tap comes near them."""
    before = max(0, math.floor(grid.at(rows[0]) - reach) - 1)
    after = max(0, grid.inputs - math.ceil(grid.at(rows[-1]) + reach) - 2)
    is_small = _SMALL_CROP * (grid.inputs - before - after) <= grid.inputs
    return (before, after) if is_small else (0, 0)


def _exact_grid(mode: str, extent: Extent) -> tuple[Fraction, Fraction]:
    """The spacing, and the first position."""
    if mode == "align_corners":
        return extent.corner_spacing, Fraction(0)
    if mode == "asymmetric":
        return extent.spacing, Fraction(0)
    if mode == "half_pixel_symmetric":
        return extent.spacing, (extent.inputs - 1 - (extent.outputs - 1) * extent.spacing) / 2
    return extent.spacing, (extent.spacing - 1) / 2


def _number(name: str, value: Any) -> float:
    given = reals(name, value)
    if isinstance(given, tuple):
        raise TypeError(f"{name}={given} is a sequence. Pass one number.")
    return float(given)


@dataclass(frozen=True, kw_only=True)
class Onnx(Convention):
    """ONNX's Resize with these attributes, for `like=`. The defaults are the operator's.

    `resize`'s `method`, `antialias`, `axes`, `scale` and `size` stand for the operator's `mode`,
    `antialias`, `axes`, `scales` and `sizes`. Scales are rounded to float32, as ONNX stores them,
    but a `Fraction` stays exact.

    Args:
        coordinate_transformation_mode: "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
            "align_corners", "asymmetric" or "tf_crop_and_resize".
        nearest_mode: "round_prefer_floor", "round_prefer_ceil", "floor" or "ceil".
        cubic_coeff_a: The `a` of Keys' cubic.
        exclude_outside: Leave out taps beyond the edge, rather than repeating the border.
        keep_aspect_ratio_policy: With `size`: "stretch", "not_larger" or "not_smaller".
        extrapolation_value: For "tf_crop_and_resize": the outputs that lie outside the input.
        roi: For "tf_crop_and_resize": a start for each resized axis, then an end for each. One
            that is reversed, or reaches outside the input, costs a flip or a pad after the kernel.
        roi_dtype: The type of the roi tensor. Its rounding decides which outputs lie outside.

    Example:
        >>> import jax.numpy as jnp, jaxops
        >>> asymmetric = jaxops.conventions.Onnx(coordinate_transformation_mode="asymmetric")
        >>> jaxops.resize(jnp.array([0.0, 4.0]), (4,), like=asymmetric).tolist()
        [0.0, 2.0, 4.0, 4.0]
    """

    coordinate_transformation_mode: str = "half_pixel"
    nearest_mode: str = "round_prefer_floor"
    cubic_coeff_a: float = -0.75
    exclude_outside: bool = False
    keep_aspect_ratio_policy: str = "stretch"
    extrapolation_value: float = 0.0
    roi: tuple[float, ...] = ()
    roi_dtype: str = "float32"

    name: ClassVar[str] = "onnx"
    methods: ClassVar[Mapping[str, Flags]] = {
        "nearest": Flags(OPTIONAL),
        "linear": Flags(OPTIONAL, OPTIONAL),
        "cubic": Flags(OPTIONAL, OPTIONAL),
    }

    def __post_init__(self) -> None:
        roi = reals("roi", self.roi)
        checked = {name: choice(name, getattr(self, name), _CHOICES[name]) for name in _CHOICES}
        for name, value in {
            **checked,
            "cubic_coeff_a": _number("cubic_coeff_a", self.cubic_coeff_a),
            "exclude_outside": flag("exclude_outside", self.exclude_outside),
            "extrapolation_value": _number("extrapolation_value", self.extrapolation_value),
            "roi": roi if isinstance(roi, tuple) else (roi,),
        }.items():
            object.__setattr__(self, name, value)
        if not math.isfinite(self.cubic_coeff_a):
            raise ValueError(f"cubic_coeff_a={self.cubic_coeff_a} is not finite. Try -0.75.")
        if not all(abs(bound) <= float(np.finfo(self.roi_dtype).max) for bound in self.roi):
            raise ValueError(f"roi={self.roi} is not finite. Use 0 to 1 for a whole axis.")

    def scaled(self, axis: int, inputs: int, scale: Scale) -> Extent:
        stored = scale if isinstance(scale, Fraction) else float(np.float32(scale))
        return Extent(axis, inputs, math.floor(inputs * stored), stored)

    def fitted(self, extents: tuple[Extent, ...]) -> tuple[Extent, ...]:
        ratios = [Fraction(e.outputs, e.inputs) for e in extents if e.inputs]
        if self.keep_aspect_ratio_policy == "stretch" or not ratios:
            return extents
        scale = min(ratios) if self.keep_aspect_ratio_policy == "not_larger" else max(ratios)
        return tuple(
            replace(e, outputs=int(float(scale) * e.inputs + 0.5), scale=scale) for e in extents
        )

    def sample(self, extent: Extent, request: Request) -> Sampling | Window | None:
        n, m = extent.inputs, extent.outputs
        mode = self._mode(extent, request)
        start, end = self._bounds(extent, request) if mode == "tf_crop_and_resize" else (0, 1)
        scale = m / n if extent.scale is None else float(extent.scale)
        if m == n and scale == 1 and (start, end) == (0, 1):
            return None
        grid = _Grid(mode, n, m, scale)
        if mode == "tf_crop_and_resize":
            return self._cropped(grid, start, end, request)
        if request.method == "nearest":
            return Nearest(n, m, _nearest_positions, (grid, range(m), self.nearest_mode))
        spacing, origin = _exact_grid(mode, extent)
        stretch = max(extent.spacing, Fraction(1)) if request.antialias else Fraction(1)
        return Filtered(n, m, spacing, origin, self._filter(request), stretch, self._edge)

    def _mode(self, extent: Extent, request: Request) -> str:
        mode = self.coordinate_transformation_mode
        if request.align_corners and mode not in ("half_pixel", "align_corners"):
            raise ValueError(
                f"align_corners=True contradicts coordinate_transformation_mode={mode!r}. Drop one."
            )
        if request.align_corners or (mode == "pytorch_half_pixel" and extent.outputs == 1):
            return "align_corners"
        return mode

    def _bounds(self, extent: Extent, request: Request) -> tuple[Any, Any]:
        count = len(request.extents)
        if len(self.roi) != 2 * count:
            raise ValueError(
                f"roi={self.roi} does not suit 'tf_crop_and_resize' along {count} axes. "
                f"Give {count} starts and then {count} ends."
            )
        start, end = np.array(self.roi[request.extents.index(extent) :: count], self.roi_dtype)
        return start, end

    def _filter(self, request: Request) -> Filter:
        return Triangle() if request.method == "linear" else KeysCubic(self.cubic_coeff_a)

    @property
    def _edge(self) -> Edge:
        return "drop" if self.exclude_outside else "clamp"

    def _cropped(self, grid: _Grid, start: Any, end: Any, request: Request) -> Window:
        n, m = grid.inputs, grid.outputs
        origin = float(start * (n - 1)) + (float((end - start) * (n - 1) / 2) if m == 1 else 0)
        grid = replace(grid, origin=origin, share=float(end - start))
        reverse = bool(end < start)
        ascending = range(m)[:: -1 if reverse else 1]
        first = bisect.bisect_left(ascending, 0, key=grid.at)
        inside = ascending[first : bisect.bisect_right(ascending, n - 1, key=grid.at)]
        if not inside:
            # A table needs a row, which the window then drops.
            one_row = Nearest(n, 1, np.zeros, ())
            return Window(one_row, False, m, -1, self.extrapolation_value)

        filter, stretch = self._filter(request), max(1 / grid.scale, 1) if request.antialias else 1
        reach = filter.radius * stretch
        margins = _margins(grid, inside, reach)
        lengths = n - sum(margins), len(inside)
        sampling: Sampling
        if request.method == "nearest":
            rounding = grid, inside, self.nearest_mode, margins[0]
            sampling = Nearest(*lengths, _nearest_positions, rounding)
        else:
            arguments = grid, inside, margins[0], filter, self._edge, stretch
            sampling = Tabulated(*lengths, _cropped_table, arguments, span=reach)
        before = min(inside[0], inside[-1])
        after = m - before - len(inside)
        return Window(sampling, reverse, before, after, self.extrapolation_value, margins)
