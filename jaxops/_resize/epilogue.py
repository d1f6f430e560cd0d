"""What follows the sums, where no kernel does it: add, convert, and round once."""

import functools
from collections.abc import Sequence

import jax
import numpy as np

from jaxops._core.dtypes import round_to, sum_dtype


def summing_dtype(*dtypes: np.dtype) -> np.dtype:
    """For an input, a result and addends of these dtypes."""
    return functools.reduce(np.promote_types, map(sum_dtype, dtypes))


def finished(sums: jax.Array, addends: Sequence[jax.Array], dtype: np.dtype) -> jax.Array:
    for addend in addends:
        sums += addend.astype(sums.dtype)
    return sums if sums.dtype == dtype else round_to(sums, dtype)
