"""The arithmetic of a head, on large logits whose classes lie along axis 1 and come in slices."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._head.plan import HeadPlan


def _is_ignored(labels: jax.Array, plan: HeadPlan) -> jax.Array:
    if plan.ignore_index is None:
        return jnp.zeros_like(labels, bool)
    return labels == np.int32(plan.ignore_index)


def names_a_class(labels: jax.Array, count: int, plan: HeadPlan) -> jax.Array:
    return (labels >= 0) & (labels < count) & ~_is_ignored(labels, plan)


def _shift_for(peak: jax.Array) -> jax.Array:
    return jnp.where(peak == -np.inf, jnp.zeros_like(peak), peak)


class Softmax(NamedTuple):
    """Of the classes so far. The peak is kept apart, or a large one would round the rest away."""

    peak: jax.Array
    total: jax.Array  # Of exp(logit - peak).
    mean_gap: jax.Array  # Their part of the mean, over all classes, of peak - logit.
    own: jax.Array  # The label's logit.

    @classmethod
    def empty(cls, zeros: jax.Array) -> Self:
        return cls(jnp.full_like(zeros, -np.inf), zeros, zeros, zeros)

    def including(
        self,
        logits: jax.Array,
        classes: jax.Array,
        is_new: jax.Array,
        labels: jax.Array,
        count: int,
        add_up: Callable[[jax.Array], jax.Array],
    ) -> Self:
        """With those of a slice's `classes` that are new. `add_up` sums along axis 1."""

        def new(terms: jax.Array, wanted: jax.Array = is_new) -> jax.Array:
            return add_up(jnp.where(wanted, terms, jnp.zeros_like(terms)))

        peak = jnp.maximum(self.peak, logits.max(1, keepdims=True))
        shift = _shift_for(peak)
        seen = jnp.where(is_new, classes, np.int32(count)).min().astype(peak.dtype) / count
        rise = shift - _shift_for(self.peak)
        return type(self)(
            peak,
            self.total * jnp.exp(self.peak - shift) + new(jnp.exp(logits - shift)),
            self.mean_gap + rise * seen + new((shift - logits) / count),
            self.own + new(logits, is_new & (classes == labels)),
        )

    @property
    def normalizer(self) -> tuple[jax.Array, jax.Array]:
        """A probability is `exp(logit - shift) / total`."""
        return _shift_for(self.peak), self.total

    def loss(self, labels: jax.Array, count: int, plan: HeadPlan) -> tuple[jax.Array, ...]:
        """The results of the loss's primitive."""
        gap, log_total = self.peak - self.own, jnp.log(self.total)
        if plan.smoothing:
            gap = (1 - plan.smoothing) * gap + plan.smoothing * self.mean_gap
        counts, number = names_a_class(labels, count, plan), gap.dtype.type
        otherwise = jnp.where(_is_ignored(labels, plan), number(0), number(np.nan))
        loss = jnp.where(counts, gap + log_total, otherwise)
        log_sum_exp = jnp.where(counts, self.peak + log_total, jnp.finfo(gap.dtype).max)
        return (loss, log_sum_exp) if plan.keeps_log_sum_exp else (loss,)


def errors_of(
    probabilities: jax.Array, classes: jax.Array, labels: jax.Array, count: int, plan: HeadPlan
) -> jax.Array:
    """The derivative of a pixel's loss by its large logits."""
    hits = (classes == labels).astype(probabilities.dtype)
    errors = probabilities - ((1 - plan.smoothing) * hits + plan.smoothing / count)
    return jnp.where(names_a_class(labels, count, plan), errors, 0)


def first_largest(
    earlier: tuple[jax.Array, jax.Array], later: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """Of two logits, each with its class. A NaN counts as the largest."""
    stays = (later[0] <= earlier[0]) | (earlier[0] != earlier[0])
    return jnp.where(stays, earlier[0], later[0]), jnp.where(stays, earlier[1], later[1])
