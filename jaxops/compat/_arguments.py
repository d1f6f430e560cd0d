"""Reads the arguments that a wrapper needs itself. The public ops check all the rest."""

from typing import Any

import jax
import numpy as np


def static(name: str, value: Any) -> Any:
    """`value` as a Python scalar or a tuple of them."""
    if isinstance(value, jax.core.Tracer):
        raise TypeError(
            f"{name} must be static, but got the traced value {value}. Pass Python numbers or a "
            "NumPy array, and mark the argument with jax.jit's static_argnames."
        )
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return tuple(static(name, item) for item in value)
    return value.decode() if isinstance(value, bytes) else value


def per_axis(name: str, value: Any, count: int, meaning: str) -> tuple[Any, ...]:
    """`count` values. A single one stands for all."""
    given = static(name, value)
    if not isinstance(given, tuple):
        return (given,) * count
    if len(given) != count:
        raise ValueError(f"{name}={given} has {len(given)} entries. Give {count}: {meaning}.")
    return given


def switch(name: str, value: Any) -> bool:
    given = static(name, value)
    if given not in (True, False, None):
        raise TypeError(f"{name} must be True or False, but got {given!r}.")
    return bool(given)


def is_nearest(method: Any) -> bool:
    name = getattr(method, "name", method)
    return isinstance(name, str) and name.lower() == "nearest"
