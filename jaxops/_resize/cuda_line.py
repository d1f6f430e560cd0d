"""Describes a sampling to `jaxops_resize_line_v1`, which computes its taps and needs no table."""

import math
from typing import Any

import numpy as np

from jaxops._resize.filters import KeysCubic, Triangle
from jaxops._resize.plan import AxisPlan
from jaxops._resize.sampling import Filtered, Nearest, float32_positions


def _filter_attributes(s: Filtered) -> dict[str, Any] | None:
    positions = [term // math.gcd(*s.positions) for term in s.positions]
    if s.stretch not in (1, max(s.spacing, 1)) or max(map(abs, positions)) >= 2**63:
        return None
    attributes = {
        "positions": np.array(positions, np.int64),
        "antialias": s.stretch != 1,
        "clamp": s.edge == "clamp",
    }
    if isinstance(s.filter, KeysCubic):
        return attributes | {"taps": np.int64(4), "cubic": np.float64(s.filter.a)}
    return attributes | {"taps": np.int64(2)} if isinstance(s.filter, Triangle) else None


def attributes_of(axis: AxisPlan) -> dict[str, Any] | None:
    """None if the format has no such filter. The extension knows the limits of those it has."""
    sampling, own = axis.sampling, None
    if isinstance(sampling, Filtered):
        own = _filter_attributes(sampling)
    elif isinstance(sampling, Nearest) and sampling.positions is float32_positions:
        scale, offset = sampling.arguments
        own = {"taps": np.int64(1), "rounded": np.array([offset, scale], np.float32)}
    if own is None:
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
