"""Fits the formula of cuda/kernels/resize/estimate.cc to timings."""

import textwrap
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from jaxops._resize.cuda_call import estimate

# The parts of Terms, with rough costs from which each fit starts.
START = {
    "memory": [1, 1, 0.2, 0.02, 0.02, 0.3, 0.3, 0.5],
    "issue": [200, 40, 15, 1.3, 15, 1.5, 1.5, 6, 6, 30, 2],
    "cache": [1, 1, 4],
    "latency": [2, 0.4, 0.05, 0.02],
    "issue_factor": [1.1, 1.1, 1, 1.2, 8],
    "tail": [0.15, 0.2],
    "start": [1.5],
}
ENDS = np.cumsum([len(part) for part in START.values()])
# Estimates that differ by this share count as undecided between their offers.
UNDECIDED = 0.03
# Beside the error of the estimates: time lost by wrong choices, and costs that stray from the rest.
LOSS_WEIGHT, STRAYING_WEIGHT = 2, 3e-5


class Samples(NamedTuple):
    """One for each timed offer."""

    variants: list[tuple[str, str]]
    variant: np.ndarray
    call: np.ndarray
    terms: np.ndarray
    microseconds: np.ndarray
    weight: np.ndarray

    @property
    def least(self) -> np.ndarray:
        """The best time of each sample's call."""
        return np.asarray(jax.ops.segment_min(self.microseconds, self.call))[self.call]


def samples_of(calls: list[dict[str, Any]]) -> Samples:
    """The work is counted anew, so timings outlast a change in how it is counted."""
    rows = []
    for index, call in enumerate(calls):
        terms = {choice: parts for choice, _, parts in estimate(call["call"], every=True)}
        timed = ((tuple(choice), time) for *choice, time in call["times"])
        rows += [(c[:2], index, np.concatenate(terms[c]), time) for c, time in timed if c in terms]
    names, indices, counts, times = zip(*rows, strict=True)
    variants = sorted(set(names))
    variant = np.array([variants.index(name) for name in names])
    weight = np.array([calls[index].get("weight", 1) for index in indices], float)
    call = np.unique(indices, return_inverse=True)[1]
    return Samples(variants, variant, call, np.array(counts), np.array(times), weight)


def microseconds(costs: jax.Array, terms: np.ndarray) -> jax.Array:
    parts = jnp.split(costs * terms, ENDS[:-1], axis=-1)
    memory, issue, cache, latency, issue_factor, tail, start = (part.sum(-1) for part in parts)
    return start + (1 + tail) * jnp.cbrt(
        memory**3 + (issue * issue_factor) ** 3 + cache**3 + latency**3
    )


def fitted(samples: Samples, iterations: int = 1500) -> np.ndarray:
    """A row of costs for each variant, and a last row of what they have in common."""
    start, calls = np.concatenate(list(START.values())), int(samples.call.max()) + 1
    slowdown = np.log(samples.microseconds / samples.least)

    def costs_of(flat: jax.Array) -> jax.Array:
        logs = flat.reshape(-1, len(start))
        return start[None] * jnp.exp(logs.at[:-1].add(logs[-1:]))

    def objective(flat: jax.Array) -> jax.Array:
        estimates = microseconds(costs_of(flat)[samples.variant], samples.terms)
        errors = jnp.hypot(jnp.log(estimates / samples.microseconds), UNDECIDED)
        ranks = jnp.log(estimates) / UNDECIDED
        odds = jnp.exp(jax.ops.segment_min(ranks, samples.call, calls)[samples.call] - ranks)
        chances = odds / jax.ops.segment_sum(odds, samples.call, calls)[samples.call]
        lost = jnp.average(slowdown, weights=chances * samples.weight)
        # Offers that are far from the best need only be known to be.
        error = jnp.average(errors, weights=samples.weight * np.exp(-2 * slowdown))
        return error + LOSS_WEIGHT * lost + STRAYING_WEIGHT * flat @ flat

    flat = np.zeros((len(samples.variants) + 1) * len(start))
    with_gradient = jax.jit(jax.value_and_grad(objective))
    found = minimize(
        with_gradient, flat, jac=True, method="L-BFGS-B", options={"maxiter": iterations}
    )
    return np.asarray(costs_of(jnp.asarray(found.x)))


def chosen(samples: Samples, costs: np.ndarray) -> np.ndarray:
    """The sample with the least estimate, for each call."""
    order = np.lexsort((microseconds(costs[samples.variant], samples.terms), samples.call))
    return order[np.unique(samples.call[order], return_index=True)[1]]


def summary(samples: Samples, costs: np.ndarray) -> str:
    picks = chosen(samples, costs)
    lost = (samples.microseconds / samples.least)[picks] - 1
    return (
        f"On those {len(picks)} calls and {len(samples.call)} timed offers, the choice takes "
        f"{lost.mean():.1%} longer than the best on average, and {np.quantile(lost, 0.99):.0%} at "
        "the 99th percentile."
    )


def header(timings: dict[str, Any], summary: str, samples: Samples, costs: np.ndarray) -> str:
    def row(names: tuple[str, str], values: np.ndarray) -> str:
        parts = (
            "{" + ", ".join(f"{cost:.3g}" for cost in part) + "}"
            for part in np.split(values, ENDS[:-1])
        )
        memory, issue, *others = parts
        return (
            '    {{"{}", "{}",\n'.format(*names)
            + f"     {{{memory},\n      {issue},\n      {', '.join(others)}}}}},\n"
        )

    about = (
        "What each term of estimate.cc costs in each kernel. `python -m benchmarks.tune` wrote "
        f"this from timings on an {timings['card']}. {summary}"
    )
    return (
        textwrap.fill(about, 100, initial_indent="// ", subsequent_indent="// ")
        + '\n#pragma once\n\n#include "kernels/resize/estimate.h"\n\nnamespace jaxops::resize {\n\n'
        + "constexpr DeviceLimits kTunedDevice{{{}, {}}};\n\n".format(*timings["device"])
        + "// clang-format off\nconstexpr Costs kCosts[] = {\n"
        + "".join(map(row, [*samples.variants, ("", "")], costs))
        + "};\n// clang-format on\n\n}  // namespace jaxops::resize\n"
    )
