"""How each framework samples an axis. A new convention changes this file and no kernel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from jaxops._resize.sampling import Filtered, KeysCubic, Nearest, Sampling, Triangle

METHOD_ALIASES = {"bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}

# Keeps positions within 64-bit integers on the longest axis.
_LARGEST_DENOMINATOR = 2**29


@dataclass(frozen=True)
class AxisRequest:
    inputs: int
    outputs: int
    scale: float | None
    method: str
    align_corners: bool
    antialias: bool


@dataclass(frozen=True)
class Convention:
    # Each method, with the flags that it accepts.
    methods: Mapping[str, tuple[str, ...]]
    # None leaves the axis as it is.
    sample: Callable[[AxisRequest], Sampling | None]


def _sample_like_torch(axis: AxisRequest) -> Sampling | None:
    n, m, scale = axis.inputs, axis.outputs, axis.scale
    if m == n and (scale in (None, 1) or axis.method != "cubic" or axis.antialias):
        return None
    if axis.method in ("nearest", "nearest-exact"):
        offset = 0.5 if axis.method == "nearest-exact" else 0.0
        return Nearest(n, m, n / m if scale is None else 1 / scale, offset)

    if axis.align_corners:
        spacing = Fraction(n - 1, m - 1) if m > 1 else Fraction(0)
    elif scale is None:
        spacing = Fraction(n, m)
    else:
        spacing = (1 / Fraction(scale)).limit_denominator(_LARGEST_DENOMINATOR)
    cubic = KeysCubic(-0.5 if axis.antialias else -0.75)
    return Filtered(
        n,
        m,
        spacing,
        # With antialias, PyTorch keeps half-pixel centres even when asked to align the corners.
        half_pixel=axis.antialias or not axis.align_corners,
        filter=Triangle() if axis.method == "linear" else cubic,
        antialias=axis.antialias,
        edge="drop" if axis.antialias else "clamp",
    )


_BOTH_FLAGS = ("align_corners", "antialias")

CONVENTIONS = {
    "torch": Convention(
        {"nearest": (), "nearest-exact": (), "linear": _BOTH_FLAGS, "cubic": _BOTH_FLAGS},
        _sample_like_torch,
    ),
}
