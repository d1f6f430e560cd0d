"""What follows a resize's sums: add, convert, and round once."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from jaxops._core.arguments import plain_array, result_dtype
from jaxops._core.dtypes import allowing, round_to, sum_dtype


def checked_dtype(x: jax.Array, dtype: DTypeLike | None) -> np.dtype:
    wanted = x.dtype if dtype is None else result_dtype(dtype)
    kind = jnp.complexfloating if jnp.iscomplexobj(x) else jnp.floating
    if wanted != x.dtype and not jnp.issubdtype(wanted, kind):
        raise TypeError(
            f"dtype={wanted} cannot hold a resize of dtype {x.dtype}. Pass a "
            f"{'complex' if jnp.iscomplexobj(x) else 'real floating'} dtype, or leave it out."
        )
    return wanted


def checked_addend(add: ArrayLike, shape: tuple[int, ...], dtype: np.dtype) -> jax.Array:
    addend = plain_array("add", add)
    if addend.shape != shape:
        raise ValueError(
            f"add has the shape {addend.shape}, but must have the result's, {shape}. "
            "Add an array that broadcasts after the resize, with +."
        )
    if dtype == np.bool_ or (jnp.iscomplexobj(addend) and dtype.kind != "c"):
        raise TypeError(
            f"add has dtype {addend.dtype}, which cannot be added to a result of dtype {dtype}. "
            "Convert x or add first."
        )
    return addend


def summing_dtype(x: Any, addends: Sequence[Any], dtype: np.dtype) -> np.dtype:
    dtypes = (x.dtype, dtype, *(addend.dtype for addend in addends))
    return functools.reduce(np.promote_types, map(sum_dtype, dtypes))


def composed(
    sums_of: Callable[[np.dtype], jax.Array],
    x: jax.Array,
    addends: Sequence[jax.Array],
    dtype: np.dtype,
) -> jax.Array:
    """The epilogue in XLA's own ops, for a function that resizes `x` into the dtype it is given."""
    with allowing(wide := summing_dtype(x, addends, dtype)):
        sums = sums_of(wide)
        for addend in addends:
            sums += addend.astype(wide)
        return round_to(sums, dtype)
