"""From coordinates to pixels and weights, and on to samples, for XLA and inside Pallas kernels.

cuda/kernels/grid/taps.cuh is the same for CUDA. XLA may compute a value twice, and fuse a product
into a sum in one copy alone. So each product that decides a pixel is exact, or cannot be fused.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.polynomial import polynomial

from jaxops._core.dtypes import allowing, sum_dtype
from jaxops._grid.plan import GridPlan

_A = -0.75
# Each tap's weight as a polynomial in the fraction, from the constant term up.
_POLYNOMIALS: dict[int, list[list[float]]] = {
    1: [[1]],
    2: [[1, -1], [0, 1]],
    4: [
        [0, _A, -2 * _A, _A],
        [1, 0, -_A - 3, _A + 2],
        [0, -_A, 2 * _A + 3, -_A - 2],
        [0, 0, _A, -_A],
    ],
}
_HIGH_BITS = np.int32(-(2**12))

# Reads the pixels at an index for each axis, and gives zeros where the mask is false.
Read = Callable[[Sequence[jax.Array], jax.Array], jax.Array]


def _where(condition: jax.Array, a: Any, b: jax.Array) -> jax.Array:
    """A number takes the dtype of `b`. With x64 on, Triton would see it as one of 64 bits."""
    return jnp.where(condition, a if isinstance(a, jax.Array) else b.dtype.type(a), b)


def _clip(x: jax.Array, low: float, high: float) -> jax.Array:
    return lax.min(lax.max(x, x.dtype.type(low)), x.dtype.type(high))


def _exact_position(x: jax.Array, scale: float, centre: float) -> tuple[jax.Array, jax.Array]:
    """The whole and the fraction of `x * scale + centre`, of which float32 holds too few bits.

    Halves of 12 bits have exact products.
    """
    high = lax.bitcast_convert_type(lax.bitcast_convert_type(x, np.int32) & _HIGH_BITS, x.dtype)
    upper = float((np.float32(scale).view(np.int32) & _HIGH_BITS).view(np.float32))
    factors = [upper] if upper == scale else [upper, scale - upper]
    first, *others = (part * factor for part in (high, x - high) for factor in factors)
    whole = jnp.floor(sum(others, first + centre))
    fraction = sum(others, first + (centre - whole))
    carry = jnp.floor(fraction)
    return whole + carry, fraction - carry


@dataclass(frozen=True)
class Axis:
    """Where points fall along one axis."""

    plan: GridPlan
    index: int
    first: jax.Array  # The first tap's pixel. Taps may lie outside the axis.
    fraction: jax.Array
    slope: jax.Array  # Of the position in the coordinate: negative in a mirror, 0 where clamped.
    is_nan: jax.Array  # Then every tap lies outside.

    @property
    def length(self) -> int:
        return self.plan.lengths[self.index]

    def holds(self, tap: int) -> jax.Array:
        return (self.first + tap >= 0) & (self.first + tap < self.length)

    def touches(self) -> jax.Array:
        return (self.first > -self.plan.taps) & (self.first < self.length)

    def weights(self, order: int) -> list[jax.Array]:
        """Or a derivative in the fraction. Taps that stand for zeros keep theirs."""
        weights = []
        for coefficients in _POLYNOMIALS[self.plan.taps]:
            *lower, highest = polynomial.polyder(coefficients, order).tolist()
            weight = jnp.full_like(self.fraction, highest)
            for coefficient in reversed(lower):
                weight = weight * self.fraction + coefficient
            weights.append(weight)
        is_folded = self.plan.taps == 4 and self.plan.padding != "zeros"
        return self._folded(weights) if is_folded else weights

    def _folded(self, weights: list[jax.Array]) -> list[jax.Array]:
        """Taps that padding has moved add their weights to those of the pixels they land on."""
        last, gap = self.length - 1, int(not self.plan.align_corners)
        targets = []
        for pixel in (self.first + tap for tap in range(len(weights))):
            if self.plan.padding == "reflection":
                pixel = lax.min(lax.max(pixel, -gap - pixel), 2 * last + gap - pixel)
            targets.append(_clip(pixel, 0, last) - self.first)
        pairs = list(zip(targets, weights, strict=True))
        return [_total(_where(to != tap, 0, w) for to, w in pairs) for tap in range(len(weights))]


def locate(coordinate: jax.Array, index: int, plan: GridPlan) -> Axis:
    n, taps, gap = plan.lengths[index], plan.taps, int(not plan.align_corners)
    last, span = n - 1, n - 1 + gap
    scale, centre = (span / 2, last / 2) if plan.normalized else (1, 0)
    reflects = plan.padding == "reflection" and n > 1
    if reflects:
        middle, period = (0, 4) if plan.normalized else (last / 2, 2 * span)
        coordinate -= period * jnp.floor((coordinate - middle) / period + 0.5)
    is_nan = coordinate != coordinate if scale else ~(abs(coordinate) < np.inf)
    reach = (2 * n + 4) / (scale or 1)
    coordinate = _where(is_nan, 0, _clip(coordinate, -reach, reach))
    if plan.normalized and taps > 1 and coordinate.dtype == np.float32:
        whole, fraction = _exact_position(coordinate, scale, centre)
    else:
        if plan.normalized:  # As PyTorch rounds it.
            coordinate = lax.max((coordinate + 1) * scale, coordinate.dtype.type(-4 * n)) - gap / 2
        whole = jnp.floor(coordinate)
        fraction = coordinate - whole

    cell, slope = whole.astype(np.int32), jnp.full_like(fraction, scale)
    # On a pixel, PyTorch takes the derivative after reflecting, and none on the first pixel.
    kinks = (fraction == 0) & (plan.normalized and taps == 2)
    if reflects:
        mirrored = (cell < -gap) | (cell >= last + gap)
        image = _where(cell < 0, -gap - cell, 2 * last + gap - cell) - (~kinks).astype(np.int32)
        cell, slope = _where(mirrored, image, cell), _where(mirrored, -scale, slope)
        fraction = _where(mirrored & ~kinks, 1 - fraction, fraction)
    if plan.padding != "zeros":
        margin = int(taps == 4)  # A cubic still changes for one pixel beyond the outer one.
        below, above = (cell < -margin) | (kinks & (cell == 0)), cell >= last + margin
        fraction = _where(below, 0, _where(above, margin, fraction))
        cell, slope = _clip(cell, -margin, last), _where(below | above, 0, slope)
    if taps == 1:
        cell += ((fraction > 0.5) | ((fraction == 0.5) & (cell & 1 == 1))).astype(np.int32)
    return Axis(plan, index, _where(is_nan, -taps, cell - int(taps == 4)), fraction, slope, is_nan)


def _total(terms: Iterator[jax.Array]) -> jax.Array:
    return functools.reduce(operator.add, terms)


def _every(masks: Iterator[jax.Array]) -> jax.Array:
    return functools.reduce(operator.and_, masks)


def _products(lines: Iterator[list[jax.Array]]) -> list[jax.Array]:
    return [functools.reduce(operator.mul, parts) for parts in itertools.product(*lines)]


def times(weight: jax.Array, value: jax.Array) -> jax.Array:
    """A zero weight is no tap: multiplying by it would spread NaN and infinity."""
    return _where(weight == 0, 0, weight * value)


class Window:
    """The taps of points along all axes. A tap is named by its place along each."""

    def __init__(self, coordinates: Sequence[jax.Array], plan: GridPlan) -> None:
        self.plan = plan
        self.axes = [locate(coordinate, i, plan) for i, coordinate in enumerate(coordinates)]
        self.taps = list(itertools.product(range(plan.taps), repeat=plan.rank))
        self.touches = _every(axis.touches() for axis in self.axes)
        self.is_nan = ~_every(~axis.is_nan for axis in self.axes)

    def weights(self) -> list[jax.Array]:
        """Differentiated in the coordinates as often as the plan says."""
        return _products(
            [weight * axis.slope**order if order else weight for weight in axis.weights(order)]
            for axis, order in zip(self.axes, self.plan.orders, strict=True)
        )

    def _values(self, read: Read) -> Iterator[jax.Array]:
        for tap in self.taps:
            pairs = list(zip(self.axes, tap, strict=True))
            pixels = [_clip(axis.first + k, 0, axis.length - 1) for axis, k in pairs]
            yield read(pixels, _every(axis.holds(k) for axis, k in pairs))

    def sample(self, read: Read) -> jax.Array:
        """In the type of sums, but for nearest, which moves bits."""
        if self.plan.taps == 1:
            (value,) = self._values(read)
            # 16-bit floats come as their bits, and these are a NaN in both kinds.
            return _where(self.is_nan, 0x7FFF if value.dtype == np.uint16 else np.nan, value)
        pairs = zip(self.weights(), self._values(read), strict=True)
        total = _total(times(w, value.astype(sum_dtype(value.dtype))) for w, value in pairs)
        return _where(self.is_nan, np.nan, total)

    def pull(
        self, read: Read, cotangent: jax.Array, add_up: Callable[[jax.Array], jax.Array]
    ) -> list[jax.Array]:
        """The gradient in each coordinate. `add_up` sums over the channels.

        The slopes of a line of taps add up to 0. Taking one pixel off the others first keeps the
        digits of a smooth image's differences.
        """
        dtype, own = sum_dtype(cotangent.dtype), self.plan.taps // 2 - 1
        values = dict(zip(self.taps, (v.astype(dtype) for v in self._values(read)), strict=True))
        # Rounding each product would err more than PyTorch's fused multiply-adds do.
        wide = np.dtype(np.float64) if cotangent.dtype == np.float32 else dtype
        gradients = []
        for i, axis in enumerate(self.axes):
            weights = _products(other.weights(int(other is axis)) for other in self.axes)
            change = _total(
                times(weight, values[tap] - values[*tap[:i], own, *tap[i + 1 :]])
                for tap, weight in zip(self.taps, weights, strict=True)
                if tap[i] != own
            )
            with allowing(wide):
                total = add_up(change.astype(wide) * cotangent.astype(wide))
                total = times(axis.slope.astype(wide), total).astype(dtype)
            gradients.append(_where(self.is_nan, np.nan, _where(~self.touches, 0, total)))
        return gradients
