"""The public scans."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from jaxops._core.arguments import flag, one_axis, result_dtype
from jaxops._core.backends import requested_backend
from jaxops._core.constants import pad_axis
from jaxops._core.dtypes import wide_dtype
from jaxops._core.eager import jit_when_eager
from jaxops._core.explicit_mesh import whole_along
from jaxops._core.labels import Label
from jaxops._scan.plan import Operands, ScanPlan
from jaxops._scan.primitive import bind


def _numbers(name: str, value: ArrayLike) -> jax.Array:
    x = jnp.asarray(value)
    if jnp.issubdtype(x.dtype, jax.dtypes.extended):
        raise TypeError(
            f"{name} has dtype {x.dtype}, which cannot be scanned. Pass numbers or bools."
        )
    return x


def _with_rank(name: str, x: jax.Array, shape: tuple[Any, ...], whose: str) -> jax.Array:
    """`x`, which must broadcast to `shape`, with as many axes."""
    own = (1,) * (len(shape) - x.ndim) + x.shape
    if len(own) > len(shape) or any(n not in (1, m) for n, m in zip(own, shape, strict=True)):
        raise ValueError(
            f"{name} has the shape {x.shape}, which does not broadcast to {shape}, {whose}. "
            "Give it axes of length 1 where it does not vary."
        )
    return x.reshape(own)


def _checked_reset(reset: ArrayLike | None, shape: tuple[Any, ...], axis: int | None) -> Any:
    """With the rank of the scan, and the whole of its axis. An axis of None flattens it."""
    if reset is None:
        return None
    flags = jnp.asarray(reset)
    if flags.dtype != np.bool_:
        raise TypeError(
            f"reset has dtype {flags.dtype}, but must be bool: True where a segment starts. From "
            "segment ids, pass ids != jnp.roll(ids, 1, axis)."
        )
    flags = _with_rank("reset", flags, shape, "that of the scan")
    if axis is None:
        return jnp.broadcast_to(flags, shape).ravel()
    return jnp.broadcast_to(flags, (*flags.shape[:axis], shape[axis], *flags.shape[axis + 1 :]))


def _cumulative(
    name: str, operator: str, x: jax.Array, dtype: DTypeLike, axis: int | None, **options: Any
) -> jax.Array:
    """The scan of one array. `name` is the public function's, and `options` are its keywords."""
    given = None if axis is None else one_axis(axis, max(x.ndim, 1))
    along = given if x.ndim else None
    reset = _checked_reset(options["reset"], x.shape, along)
    exclusive, reverse = (flag(key, options[key]) for key in ("exclusive", "reverse"))
    method = ("exclusive" if exclusive else "inclusive") + ("-reverse" if reverse else "")
    result: jax.Array = bind(
        Operands(x.ravel() if along is None else x, reset=reset),
        ScanPlan(along or 0, exclusive, reverse, np.dtype(dtype), operator),
        backend=requested_backend(options["backend"]),
        label=Label(f"{name}.{method}"),
    )
    return result


@jit_when_eager("x", "reset")
def cumsum(
    x: ArrayLike,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    reset: ArrayLike | None = None,
    include_initial: bool = False,
    dtype: DTypeLike | None = None,
    backend: str | None = None,
) -> jax.Array:
    """The running sum along an axis, with the same bits on every run.

    Every argument but `x` and `reset` is static. float16 and bfloat16 are summed in float32 and
    rounded once. Integers are exact, and wrap.

    Args:
        x: The array.
        axis: The axis to sum along. None flattens `x` first.
        exclusive: Leave each element out of its own sum, so that the first sum is zero.
        reverse: Sum from the far end.
        reset: Bools that broadcast to `x`. True marks the first element of a segment, in memory
            order, and each segment is summed alone. `reverse` sums the same segments backwards.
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
        >>> jaxops.cumsum(jnp.array([1, 2, 3, 4]), reset=jnp.array([False, False, True, False]))
        Array([1, 3, 3, 7], dtype=int32)
    """
    x, include_initial = _numbers("x", x), flag("include_initial", include_initial)
    if include_initial and flag("exclusive", exclusive):
        raise ValueError(
            "include_initial=True already gives the exclusive sums, and then the total. "
            "Drop exclusive=True."
        )
    if include_initial and reset is not None:
        raise ValueError(
            "include_initial=True adds one zero, not one for each segment of reset. "
            "Use exclusive=True."
        )

    wanted = x.dtype if dtype is None else result_dtype(dtype)
    summed = jax.dtypes.canonicalize_dtype(int) if wanted == np.bool_ else wanted
    # The kernels count bools as they read them.
    counts = x.dtype == np.bool_ and summed in (np.int32, np.int64, np.uint32, np.uint64)
    options = {"exclusive": exclusive, "reverse": reverse, "reset": reset, "backend": backend}
    result = _cumulative(
        "cumsum", "sum", x if counts else x.astype(wanted), summed, axis, **options
    )
    if include_initial:
        axis = 0 if axis is None else one_axis(axis, result.ndim)
        at_end = int(flag("reverse", reverse))
        result = pad_axis(whole_along(result, [axis]), axis, 1 - at_end, at_end)
    return result if dtype is None else result.astype(wanted)


@jit_when_eager("x", "reset")
def cummax(
    x: ArrayLike,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    reset: ArrayLike | None = None,
    backend: str | None = None,
) -> jax.Array:
    """The running maximum along an axis.

    A NaN spreads to the end of its segment. The gradient goes to the latest of equal maxima.

    Args:
        x: The array.
        axis: The axis to scan along. None flattens `x` first.
        exclusive: Leave each element out of its own result, so that the first is `-inf`, or the
            lowest integer.
        reverse: Scan from the far end.
        reset: As for `cumsum`.
        backend: As for `resize`.

    Returns:
        An array with the shape and dtype of `x`, or a flat one if `axis` is None.

    Example:
        >>> import jax.numpy as jnp, jaxops
        >>> jaxops.cummax(jnp.array([2, 1, 3, 0]))
        Array([2, 2, 3, 3], dtype=int32)
    """
    x = _numbers("x", x)
    options = {"exclusive": exclusive, "reverse": reverse, "reset": reset, "backend": backend}
    return _cumulative("cummax", "max", x, x.dtype, axis, **options)


@jit_when_eager("x", "reset")
def cummin(
    x: ArrayLike,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    reset: ArrayLike | None = None,
    backend: str | None = None,
) -> jax.Array:
    """The running minimum along an axis.

    A NaN spreads to the end of its segment. The gradient goes to the latest of equal minima.

    Args:
        x: The array.
        axis: The axis to scan along. None flattens `x` first.
        exclusive: Leave each element out of its own result, so that the first is `inf`, or the
            highest integer.
        reverse: Scan from the far end.
        reset: As for `cumsum`.
        backend: As for `resize`.

    Returns:
        An array with the shape and dtype of `x`, or a flat one if `axis` is None.

    Example:
        >>> import jax.numpy as jnp, jaxops
        >>> jaxops.cummin(jnp.array([2, 1, 3, 0]))
        Array([2, 1, 1, 0], dtype=int32)
    """
    x = _numbers("x", x)
    options = {"exclusive": exclusive, "reverse": reverse, "reset": reset, "backend": backend}
    return _cumulative("cummin", "min", x, x.dtype, axis, **options)


@jit_when_eager("x", "reset")
def cumprod(
    x: ArrayLike,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    reset: ArrayLike | None = None,
    backend: str | None = None,
) -> jax.Array:
    """The running product along an axis, with the same bits on every run.

    float16 and bfloat16 are multiplied in float32 and rounded once. Integers wrap. The gradient
    divides by nothing, so it is right at zeros.

    Args:
        x: The array.
        axis: The axis to scan along. None flattens `x` first.
        exclusive: Leave each element out of its own result, so that the first is 1.
        reverse: Scan from the far end.
        reset: As for `cumsum`.
        backend: As for `resize`.

    Returns:
        An array with the shape of `x`, or a flat one if `axis` is None. Its dtype is that of `x`,
        or the default integer for bool, as in `jnp.cumprod`.

    Example:
        >>> import jax.numpy as jnp, jaxops
        >>> jaxops.cumprod(jnp.array([2, 3, 4]), exclusive=True)
        Array([1, 2, 6], dtype=int32)
    """
    x = _numbers("x", x)
    options = {"exclusive": exclusive, "reverse": reverse, "reset": reset, "backend": backend}
    if x.dtype == np.bool_:
        all_so_far = _cumulative("cumprod", "min", x, x.dtype, axis, **options)
        return all_so_far.astype(jax.dtypes.canonicalize_dtype(int))
    return _cumulative("cumprod", "product", x, x.dtype, axis, **options)


@jit_when_eager("x", "reset")
def logcumsumexp(
    x: ArrayLike,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    reset: ArrayLike | None = None,
    backend: str | None = None,
) -> jax.Array:
    """`log(cumsum(exp(x)))` along an axis, without overflow, and with the same bits on every run.

    float16 and bfloat16 are computed in float32 and rounded once. A `-inf` adds nothing, and has a
    gradient of zero.

    Args:
        x: The array.
        axis: The axis to scan along. None flattens `x` first.
        exclusive: Leave each element out of its own result, so that the first is `-inf`.
        reverse: Scan from the far end.
        reset: As for `cumsum`.
        backend: As for `resize`.

    Returns:
        An array with the shape of `x`, or a flat one if `axis` is None. Its dtype is that of `x`,
        or the default float for integers and bool.

    Example:
        >>> import jax.numpy as jnp, jaxops
        >>> jaxops.logcumsumexp(jnp.array([-jnp.inf, 10_000, 10_000])).tolist()
        [-inf, 10000.0, 10000.693359375]
    """
    x = _numbers("x", x)
    options = {"exclusive": exclusive, "reverse": reverse, "reset": reset, "backend": backend}
    x = x.astype(_inexact(x.dtype))
    return _cumulative("logcumsumexp", "logsumexp", x, x.dtype, axis, **options)


def _inexact(dtype: np.dtype) -> np.dtype:
    is_inexact = jnp.issubdtype(dtype, jnp.inexact)
    return dtype if is_inexact else np.dtype(jax.dtypes.canonicalize_dtype(float))


def _checked_initial(initial: jax.Array, shape: tuple[Any, ...], axis: int) -> jax.Array:
    """As one whole row."""
    row = (*shape[:axis], 1, *shape[axis + 1 :])
    if initial.ndim < len(shape):
        without_axis = (*shape[:axis], *shape[axis + 1 :])
        whose = "that of the result without its axis"
        initial = jnp.expand_dims(_with_rank("initial", initial, without_axis, whose), axis)
    return jnp.broadcast_to(_with_rank("initial", initial, row, "one step of the result"), row)


@jit_when_eager("a", "b", "initial", "reset", numbers=(int, float, complex))
def linear_scan(
    a: ArrayLike,
    b: ArrayLike,
    axis: int,
    *,
    initial: ArrayLike | None = None,
    reverse: bool = False,
    reset: ArrayLike | None = None,
    backend: str | None = None,
) -> jax.Array:
    """The recurrence `h[t] = a[t] * h[t - 1] + b[t]`, with the same bits on every run.

    It takes real and complex numbers, and has derivatives in `a`, `b` and `initial`. float16 and
    bfloat16 keep a float32 state, and each result is rounded once.

    Args:
        a: The factors. They broadcast against `b`, and a number or a value for each channel is not
            read at full size. A Python number is not rounded to 16 bits.
        b: The terms.
        axis: The axis of the steps, in the shape that `a` and `b` broadcast to.
        initial: The state before the first step, by default zero. It broadcasts to the result's
            shape without `axis`. To go on from an earlier chunk, pass its last step.
        reverse: Step from the far end: `h[t] = a[t] * h[t + 1] + b[t]`.
        reset: As for `cumsum`. Each segment starts from zero, but `initial` goes into the first to
            be scanned, unless that starts with a reset and `reverse` is off.
        backend: As for `resize`.

    Returns:
        `h`, with the shape and dtype of `a * b`, or the default float for integers.

    Example:
        >>> import jax.numpy as jnp, jaxops
        >>> rewards = jnp.array([1.0, 0.0, 4.0])
        >>> jaxops.linear_scan(0.5, rewards, 0, reverse=True)
        Array([2., 2., 4.], dtype=float32)
    """
    a, b = _numbers("a", a), _numbers("b", b)
    start = None if initial is None else _numbers("initial", initial)
    try:
        shape = jnp.broadcast_shapes(a.shape, b.shape)
    except (TypeError, ValueError):
        raise ValueError(
            f"a has the shape {a.shape} and b has {b.shape}, which do not broadcast. Give a axes "
            "of length 1 where it does not vary."
        ) from None
    axis, reverse = one_axis(axis, len(shape), "a * b"), flag("reverse", reverse)
    dtype = _inexact(jnp.result_type(a, b))
    if start is not None and jnp.iscomplexobj(start):
        dtype = np.promote_types(wide_dtype(dtype), np.complex64)
    # In bfloat16, a decay of 0.999 would be 1.
    keeps_precision = jax.typeof(a).weak_type and a.shape != shape
    operands = Operands(
        jnp.broadcast_to(b.astype(dtype), shape),
        _with_rank("a", a.astype(wide_dtype(dtype) if keeps_precision else dtype), shape, "b's"),
        reset=_checked_reset(reset, shape, axis),
    )
    if start is not None:
        start = _checked_initial(start.astype(wide_dtype(dtype)), shape, axis)
    result: jax.Array = bind(
        operands._replace(initial=start),
        ScanPlan(axis, False, reverse, dtype, "linear"),
        backend=requested_backend(backend),
        label=Label("linear_scan" + ".reverse" * reverse),
    )
    return result
