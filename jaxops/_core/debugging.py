"""What `jax_debug_nans` and `jax_debug_infs` do for an op that runs eagerly."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.labels import Label
from jaxops._core.shards import Results


def naming_invalid_values(label: Label, call: Callable[[], Results]) -> Results:
    """The results of `call`, which is under `jit`, checked in the op's name.

    JAX looks for the cause of a NaN by calling a function again without `jit`. For a primitive's
    own `jit`, that would come back here without end.
    """
    nans, infs = jax.debug_nans.value, jax.debug_infs.value
    if not (nans or infs):
        return call()
    with jax.debug_nans(False), jax.debug_infs(False):
        results = call()
    for result in (x for x in jax.tree.leaves(results) if jnp.issubdtype(x.dtype, jnp.inexact)):
        for shard in result.addressable_shards:
            values = jax.device_get(shard.data)
            for kind, wanted, is_kind in (("nan", nans, np.isnan), ("inf", infs, np.isinf)):
                if wanted and is_kind(values).any():
                    raise FloatingPointError(f"invalid value ({kind}) encountered in {label}")
    return results
