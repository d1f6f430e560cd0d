"""The public `sliding_window_view`."""

from collections.abc import Sequence

import jax
from jax.typing import ArrayLike

from jaxops._copy.api import gather
from jaxops._core.arguments import (
    integer_tuple,
    lengths,
    one_axis,
    plain_array,
    require_static_axes,
)
from jaxops._descriptors.tensor import TensorDescriptor


def sliding_window_view(
    x: ArrayLike,
    window: int | Sequence[int],
    axis: int | Sequence[int] | None = None,
    step: int | Sequence[int] = 1,
    *,
    backend: str | None = None,
) -> jax.Array:
    """Every `step`-th window of `x`, laid out as by NumPy's `sliding_window_view`.

    An axis of length `n` becomes the `(n - window) // step + 1` positions, and the windows' own
    axes are added at the end. Every argument but `x` is static.

    Args:
        x: The array.
        window: The window's length along each axis in `axis`.
        axis: The axes to slide along. By default all of them.
        step: The distance between windows along each axis, or one for all.
        backend: As for `resize`.

    Example:
        >>> import jax.numpy as jnp, jaxops
        >>> jaxops.sliding_window_view(jnp.arange(7), 3, axis=0, step=2).tolist()
        [[0, 1, 2], [2, 3, 4], [4, 5, 6]]
    """
    x = plain_array("x", x)
    windows, steps = lengths("window", window), integer_tuple("step", step)
    given = range(x.ndim) if axis is None else integer_tuple("axis", axis)
    axes = [one_axis(a, x.ndim) for a in given]
    if len(steps) == 1:
        steps *= len(axes)
    if not len(windows) == len(steps) == len(axes):
        raise ValueError(
            f"window={window} and step={step} do not match axis={axis} of an array of rank "
            f"{x.ndim}. Give one window for each axis, and one step for each or for all."
        )
    if any(each < 1 for each in steps):
        raise ValueError(f"step={step} is not usable. Use whole numbers of 1 or more.")

    batch_rank = min(axes, default=x.ndim)
    require_static_axes("x", x.shape, batch_rank)
    whole = TensorDescriptor(x.dtype, x.shape[batch_rank:])
    shape, strides, window_strides = list(whole.shape), list(whole.strides), []
    for a, length, distance in zip(axes, windows, steps, strict=True):
        i = a - batch_rank
        if length > shape[i]:
            raise ValueError(
                f"A window of {length} does not fit axis {a}, of length {shape[i]}. "
                "Use a shorter window, or pad x first."
            )
        window_strides.append(strides[i])
        shape[i] = (shape[i] - length) // distance + 1
        strides[i] *= distance
    view = TensorDescriptor(x.dtype, [*shape, *windows], strides + window_strides)
    return gather("sliding_window_view", x, view, backend, batch_rank)
