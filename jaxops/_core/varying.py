"""The mesh axes along which a value varies, inside `shard_map`."""

from collections.abc import Hashable
from typing import Any

import jax

# JAX renamed both the attribute and the cast within the releases that jaxops supports.
_lax: Any = jax.lax


def _varying_axes(x: jax.Array) -> frozenset[Hashable]:
    array_type = jax.typeof(x)
    manual = getattr(array_type, "manual_axis_type", None)
    return frozenset(array_type.vma if manual is None else manual.varying)


def varying_like(x: jax.Array, other: jax.Array) -> jax.Array:
    """`x`, typed as varying wherever `other` does. The transpose sums over those devices."""
    if not (missing := tuple(sorted(_varying_axes(other) - _varying_axes(x), key=str))):
        return x
    cast: jax.Array = (
        _lax.pcast(x, missing, to="varying") if hasattr(_lax, "pcast") else _lax.pvary(x, missing)
    )
    return cast
