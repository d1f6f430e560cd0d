"""The public `resize`."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxops._core.arguments import choice, flag
from jaxops._core.backends import requested_backend
from jaxops._resize.conventions import CONVENTIONS, METHOD_ALIASES, AxisRequest
from jaxops._resize.extents import extents
from jaxops._resize.plan import AxisPlan, ResizePlan
from jaxops._resize.primitive import resize_p


def resize(
    x: ArrayLike,
    size: int | Sequence[int] | None = None,
    method: str = "linear",
    *,
    scale: float | Sequence[float] | None = None,
    axes: int | Sequence[int] | None = None,
    align_corners: bool = False,
    antialias: bool = False,
    like: str = "torch",
    backend: str | None = None,
) -> jax.Array:
    """Resizes axes of `x`, with the numbers of `torch.nn.functional.interpolate`.

    Every argument but `x` is static. The result, and its gradient, have the same bits on every run.

    Args:
        x: The array. The nearest methods take any dtype; the others take any but bool, and round
            and saturate integers.
        size: The new length of each resized axis, or one length for all of them.
        method: "nearest", "nearest-exact", "linear" ("bilinear", "trilinear") or "cubic"
            ("bicubic").
        scale: Instead of `size`, a factor for each axis or one for all. A length `n` becomes
            `floor(n * scale)`, and the samples keep the spacing `1 / scale`.
        axes: The axes to resize. By default the `len(size)` axes before the last (channels last),
            or all axes if `x` has no more. A single `size` or `scale` resizes all but the first
            and last axis, and needs `axes` below rank 4.
        align_corners: Put the first and last samples on the first and last inputs.
        antialias: Widen the filter along axes that shrink.
        like: The framework whose numbers to give: "torch".
        backend: "cuda" or "xla", which runs or raises. None takes `JAXOPS_BACKEND`, or else CUDA
            where it can run and XLA elsewhere.

    Returns:
        An array with the dtype of `x`.

    Example:
        >>> import jax.numpy as jnp, jaxops
        >>> jaxops.resize(jnp.array([0.0, 4.0]), (4,))
        Array([0., 1., 3., 4.], dtype=float32)
    """
    x = jnp.asarray(x)
    like = choice("like", like, CONVENTIONS)
    convention = CONVENTIONS[like]
    method = choice("method", method, [*convention.methods, *METHOD_ALIASES])
    method = METHOD_ALIASES.get(method, method)
    flags = {
        "align_corners": flag("align_corners", align_corners),
        "antialias": flag("antialias", antialias),
    }
    for name, is_set in flags.items():
        if is_set and name not in convention.methods[method]:
            able = " or ".join(repr(m) for m, has in convention.methods.items() if name in has)
            raise ValueError(
                f"method={method!r} has no {name} in like={like!r}. "
                f"Drop {name}=True, or use {able}."
            )
    if jnp.issubdtype(x.dtype, jax.dtypes.extended):
        raise TypeError(f"x has dtype {x.dtype}. Resize jax.random.key_data(x) instead.")
    if x.dtype == bool and not method.startswith("nearest"):
        raise TypeError(
            f"method={method!r} cannot blend an array of dtype bool. "
            "Use method='nearest', or convert it to a float dtype."
        )
    requested = requested_backend(backend)

    resized = []
    for extent in extents(x.shape, x.dtype.itemsize, size, scale, axes):
        request = AxisRequest(extent.inputs, extent.outputs, extent.scale, method, **flags)
        if extent.inputs and (sampling := convention.sample(request)):
            resized.append(AxisPlan(extent.axis, sampling))
    result: jax.Array = resize_p.bind(x, plan=ResizePlan.of(resized), backend=requested)
    return result
