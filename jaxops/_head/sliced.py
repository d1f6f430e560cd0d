"""The head from a back end's resize and `jnp`, for a slice of the classes at a time.

This is the XLA back end, and what the other two run where their kernels decline.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.arguments import least_size
from jaxops._core.dtypes import sum_dtype
from jaxops._core.sums import tree_sum
from jaxops._head.plan import LARGE_LOGIT, HeadPlan
from jaxops._head.softmax import Softmax, errors_of, first_largest, names_a_class
from jaxops._resize.plan import ResizePlan

# XLA keeps about three arrays of a slice's size, which are under a tenth of the large logits.
SLICES = 40
# Smaller slices would save little memory, and cost launches.
LEAST_SLICE = 2**20
# Pallas indexes with 32 bits.
MOST_SLICE = 2**30

Resize = Callable[[jax.Array, ResizePlan], jax.Array]
Carry = TypeVar("Carry")


def _sum(terms: jax.Array) -> jax.Array:
    return tree_sum(terms, 1)[:, None]


class Slice(NamedTuple):
    first: jax.Array
    classes: jax.Array  # Along axis 1.
    is_new: jax.Array  # The last slice starts early rather than be narrower.


@dataclass(frozen=True)
class Slices:
    """Slices of the large logits, with their classes along axis 1."""

    logits: jax.Array
    plan: HeadPlan
    resize: Resize

    @property
    def count(self) -> int:
        return self.logits.shape[self.plan.class_axis]

    @property
    def width(self) -> int:
        pixels = least_size(self.plan.output_shape(self.logits.shape))
        share = min(math.ceil(self.count / SLICES), MOST_SLICE // pixels)
        return min(self.count, max(share, LEAST_SLICE // pixels, 1))

    def pixels(self, value: float, dtype: Any = None) -> jax.Array:
        shape = self.plan.output_shape(self.logits.shape)
        return jnp.full((shape[0], 1, *shape[1:]), value, dtype or sum_dtype(self.logits.dtype))

    def large(self, x: jax.Array, part: Slice) -> jax.Array:
        axis = self.plan.class_axis
        small = jnp.moveaxis(lax.dynamic_slice_in_dim(x, part.first, self.width, axis), axis, 1)
        resized = self.resize(small.astype(sum_dtype(x.dtype)), self.plan.resize(1))
        # Fused into each of its uses, a large logit could round differently from its own maximum.
        stored: jax.Array = lax.optimization_barrier(resized)
        return stored

    def fold(self, step: Callable[[Carry, Slice], Carry], carry: Carry) -> Carry:
        shape = (1, self.width, *(1 for _ in self.plan.samplings))

        def visit(carry: Carry, start: jax.Array) -> tuple[Carry, None]:
            first = jnp.minimum(start, self.count - self.width)
            classes = first + lax.broadcasted_iota(np.int32, shape, 1)
            return step(carry, Slice(first, classes, classes >= start)), None

        if self.width == self.count:
            return visit(carry, jnp.int32(0))[0]
        return lax.scan(visit, carry, jnp.arange(0, self.count, self.width, dtype=np.int32))[0]

    def softmax(self, labels: jax.Array) -> Softmax:
        def step(softmax: Softmax, part: Slice) -> Softmax:
            logits = self.large(self.logits, part)
            return softmax.including(logits, part.classes, part.is_new, labels, self.count, _sum)

        return self.fold(step, Softmax.empty(self.pixels(0)))

    def errors(self, labels: jax.Array, log_sum_exp: jax.Array) -> Callable[[Slice], jax.Array]:
        """The derivative of each pixel's loss by a slice of the large logits."""
        labels, log_sum_exp = labels[:, None], log_sum_exp[:, None]
        counts = names_a_class(labels, self.count, self.plan)
        shift, total = lax.cond(
            jnp.all((abs(log_sum_exp) < LARGE_LOGIT) | ~counts),
            lambda: (log_sum_exp, self.pixels(1)),
            lambda: self.softmax(labels).normalizer,
        )

        def of_slice(part: Slice) -> jax.Array:
            probabilities = jnp.exp(self.large(self.logits, part) - shift) / total
            return errors_of(probabilities, part.classes, labels, self.count, self.plan)

        return of_slice


def loss(
    logits: jax.Array, labels: jax.Array, plan: HeadPlan, *, resize: Resize
) -> tuple[jax.Array, ...]:
    slices, labels = Slices(logits, plan, resize), labels[:, None]
    return tuple(y[:, 0] for y in slices.softmax(labels).loss(labels, slices.count, plan))


def tangent(
    logits: jax.Array,
    labels: jax.Array,
    log_sum_exp: jax.Array,
    direction: jax.Array,
    plan: HeadPlan,
    *,
    resize: Resize,
) -> jax.Array:
    slices = Slices(logits, plan, resize)
    errors = slices.errors(labels, log_sum_exp)

    def step(total: jax.Array, part: Slice) -> jax.Array:
        terms = jnp.where(part.is_new, errors(part) * slices.large(direction, part), 0)
        return total + tree_sum(terms, 1)

    total = slices.fold(step, slices.pixels(0)[:, 0])
    return jnp.where(names_a_class(labels, slices.count, plan), total, 0)


def gradient(
    logits: jax.Array,
    labels: jax.Array,
    log_sum_exp: jax.Array,
    cotangent: jax.Array,
    plan: HeadPlan,
    *,
    resize: Resize,
) -> jax.Array:
    slices, axis = Slices(logits, plan, resize), plan.class_axis
    errors = slices.errors(labels, log_sum_exp)
    cotangent = jnp.where(names_a_class(labels, slices.count, plan), cotangent, 0)[:, None]

    def step(result: jax.Array, part: Slice) -> jax.Array:
        small = resize(errors(part) * cotangent, plan.resize(1).transpose()).astype(result.dtype)
        return lax.dynamic_update_slice_in_dim(
            result, jnp.moveaxis(small, 1, axis), part.first, axis
        )

    return slices.fold(step, jnp.zeros_like(logits))


def argmax(logits: jax.Array, plan: HeadPlan, *, resize: Resize) -> jax.Array:
    slices = Slices(logits, plan, resize)

    def step(best: tuple[jax.Array, jax.Array], part: Slice) -> tuple[jax.Array, jax.Array]:
        large = slices.large(logits, part)
        winner = part.first + lax.argmax(large, 1, np.int32)
        return first_largest(best, (large.max(1), winner))

    return slices.fold(step, (slices.pixels(-np.inf)[:, 0], slices.pixels(0, np.int32)[:, 0]))[1]
