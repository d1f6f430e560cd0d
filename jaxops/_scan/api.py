"""The public `cumsum`."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from jaxops._core.arguments import flag, one_axis, result_dtype
from jaxops._core.backends import requested_backend
from jaxops._core.constants import pad_axis
from jaxops._core.explicit_mesh import whole_along
from jaxops._core.labels import Label
from jaxops._scan.plan import ScanPlan
from jaxops._scan.primitive import cumsum_p


def cumsum(
    x: ArrayLike,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    include_initial: bool = False,
    dtype: DTypeLike | None = None,
    backend: str | None = None,
) -> jax.Array:
    """The running sum along an axis, with the same bits on every run.

    Every argument but `x` is static. float16 and bfloat16 are summed in float32 and rounded once.
    Integers are exact, and wrap.

    Args:
        x: The array.
        axis: The axis to sum along. None flattens `x` first.
        exclusive: Leave each element out of its own sum, so that the first sum is zero.
        reverse: Sum from the far end.
        include_initial: Begin with the empty sum, zero, as in the array API. The axis grows by one,
            at its far end if `reverse` is set.
        dtype: The result's dtype, to which `x` is converted first. By default that of `x`, or the
            default integer for bool, as in `jnp.cumsum`.
        backend: As for `resize`.

    Returns:
        An array with the shape of `x`, but for `include_initial`, or a flat one if `axis` is None.

    Example:
        >>> import jax.numpy as jnp, jaxops
        >>> jaxops.cumsum(jnp.array([1, 2, 3]), exclusive=True, reverse=True)
        Array([5, 3, 0], dtype=int32)
        >>> jaxops.cumsum(jnp.array([1, 2, 3]), include_initial=True)
        Array([0, 1, 3, 6], dtype=int32)
    """
    x = jnp.asarray(x)
    if jnp.issubdtype(x.dtype, jax.dtypes.extended):
        raise TypeError(f"x has dtype {x.dtype}, which cannot be summed. Pass numbers or bools.")
    if axis is None or x.ndim == 0:
        x = x.ravel()
    axis = 0 if axis is None else one_axis(axis, x.ndim)
    exclusive, reverse = flag("exclusive", exclusive), flag("reverse", reverse)
    include_initial = flag("include_initial", include_initial)
    if exclusive and include_initial:
        raise ValueError(
            "include_initial=True already gives the exclusive sums, and then the total. "
            "Drop exclusive=True."
        )

    wanted = x.dtype if dtype is None else result_dtype(dtype)
    summed = jax.dtypes.canonicalize_dtype(int) if wanted == np.bool_ else wanted
    # The kernels count bools as they read them.
    counts = x.dtype == np.bool_ and summed in (np.int32, np.int64, np.uint32, np.uint64)
    method = ("exclusive" if exclusive else "inclusive") + ("-reverse" if reverse else "")
    result: jax.Array = cumsum_p.bind(
        x if counts else x.astype(wanted),
        plan=ScanPlan(axis, exclusive, reverse, np.dtype(summed)),
        backend=requested_backend(backend),
        label=Label(f"cumsum.{method}"),
    )
    if include_initial:
        result = pad_axis(whole_along(result, [axis]), axis, int(not reverse), int(reverse))
    return result if dtype is None else result.astype(wanted)
