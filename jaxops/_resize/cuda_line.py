"""Long single axes, for the `jaxops_resize_line_v1` custom call, which needs no table."""

import math
from typing import Any

import jax
import numpy as np

from jaxops._core.arguments import least_size
from jaxops._resize.filters import KeysCubic, Triangle
from jaxops._resize.plan import AxisPlan, ResizePlan
from jaxops._resize.sampling import Filtered, Nearest, Sampling, float32_positions

TARGET = "jaxops_resize_line_v1"

VECTOR_BYTES = 16

# The limits of the format.
MAX_LENGTH = 2**30
MAX_TERM = 2**31
MAX_RATIO = 4096
MAX_OVERHANG = 2
CUBIC_RANGE = (-1, -0.25)

# A longer table is slow to build, and can cost more to read than the array.
LARGE_TABLE_ROWS = 2**20
# A longer one takes the host gigabytes, which a slow kernel is worth avoiding.
HUGE_TABLE_ROWS = 2**24
# Where the taps of one output span more, few outputs fit in a tile.
WIDE_WINDOW_BYTES = 4096
# On an H100, most lines like these run faster with computed taps than with a table.
LONG_AXIS = 2048
NARROW_PIXEL_BYTES, WIDE_PIXEL_BYTES = 32, 128
LARGE_ARRAY = 2**20
FEW_LINES, MANY_LINES = 32, 256


def _covers(s: Sampling, origin: float, spacing: float, pixel: int, drift: float = 0) -> bool:
    overhang = MAX_OVERHANG * max(spacing, pixel) + drift
    last = origin + (s.outputs - 1) * spacing - (s.inputs - 1) * pixel
    is_moderate = spacing <= MAX_RATIO * pixel and pixel <= MAX_RATIO * spacing
    return is_moderate and max(abs(origin), abs(last)) <= overhang


def _filter_attributes(s: Filtered) -> dict[str, Any] | None:
    origin, spacing, pixel = (term // math.gcd(*s.positions) for term in s.positions)
    if s.stretch not in (1, max(s.spacing, 1)) or max(spacing, pixel) > MAX_TERM:
        return None
    if not _covers(s, origin, spacing, pixel):
        return None
    attributes = {
        "positions": np.array([origin, spacing, pixel], np.int64),
        "antialias": s.stretch != 1,
        "clamp": s.edge == "clamp",
    }
    if isinstance(s.filter, KeysCubic) and CUBIC_RANGE[0] <= s.filter.a <= CUBIC_RANGE[1]:
        return attributes | {"taps": np.int64(4), "cubic": np.float64(s.filter.a)}
    return attributes | {"taps": np.int64(2)} if isinstance(s.filter, Triangle) else None


def _nearest_attributes(s: Nearest) -> dict[str, Any] | None:
    if s.positions is not float32_positions:
        return None
    scale, offset = rounded = np.array(s.arguments, np.float32)
    if not _covers(s, float(offset * scale), float(scale), 1, drift=s.inputs * 2**-23):
        return None
    return {"taps": np.int64(1), "rounded": rounded[::-1].copy()}


def attributes_of(axis: AxisPlan) -> dict[str, Any] | None:
    """The call's attributes, if it can do this."""
    sampling, own = axis.sampling, None
    if isinstance(sampling, Filtered):
        own = _filter_attributes(sampling)
    elif isinstance(sampling, Nearest):
        own = _nearest_attributes(sampling)
    if own is None or max(sampling.inputs, sampling.outputs) > MAX_LENGTH:
        return None
    return {
        "axis": np.int64(axis.axis),
        "transposed": axis.transposed,
        "positions": np.array([0, 1, 1], np.int64),
        "cubic": np.float64(0),
        "antialias": False,
        "clamp": True,
        "rounded": np.array([0, 1], np.float32),
    } | own


def _interpolates_wide_elements(x: jax.Array, axis: AxisPlan) -> bool:
    """Two taps into aligned rows, with elements of 4 bytes or more: a table is faster."""
    row_bytes = least_size(axis.output_shape(x.shape)[axis.axis :]) * x.dtype.itemsize
    is_linear = isinstance(axis.sampling, Filtered) and isinstance(axis.sampling.filter, Triangle)
    grows = axis.outputs > axis.inputs
    return is_linear and grows and x.dtype.itemsize >= 4 and row_bytes % VECTOR_BYTES == 0


def is_preferred(x: jax.Array, axis: AxisPlan) -> bool:
    # The other call stores the transposed table too.
    rows = max(axis.sampling.stored_size.rows, axis.sampling.stored_size.columns)
    pixel_bytes = least_size(x.shape[axis.axis + 1 :]) * x.dtype.itemsize
    if 4 * pixel_bytes * max(1, axis.inputs / axis.outputs) > WIDE_WINDOW_BYTES:
        return rows > HUGE_TABLE_ROWS
    if rows > LARGE_TABLE_ROWS:
        return True
    size = max(least_size(x.shape), least_size(axis.output_shape(x.shape)))
    if min(axis.inputs, axis.outputs) < LONG_AXIS or size <= LARGE_ARRAY:
        return False
    # The other call walks down the lines, and needs many to spread each weight's cost.
    lines = least_size(x.shape[: axis.axis])
    if lines < FEW_LINES:
        return pixel_bytes <= WIDE_PIXEL_BYTES
    return pixel_bytes <= NARROW_PIXEL_BYTES and not (
        lines >= MANY_LINES and _interpolates_wide_elements(x, axis)
    )


def attributes_if_preferred(x: jax.Array, plan: ResizePlan) -> dict[str, Any] | None:
    axis, *others = plan.axes
    return attributes_of(axis) if not others and is_preferred(x, axis) else None
