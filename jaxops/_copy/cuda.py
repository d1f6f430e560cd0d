"""The CUDA back end: the `jaxops_copy_v1` and `jaxops_overlap_add_v1` custom calls."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._copy.levels import Level, arrange, lone
from jaxops._copy.plan import Axis, CopyPlan, Walk
from jaxops._copy.views import may_overlap
from jaxops._core.dtypes import bit_width, rounded_once, sum_dtype
from jaxops._descriptors.tensor import contiguous_strides

COPY_TARGET = "jaxops_copy_v1"
OVERLAP_ADD_TARGET = "jaxops_overlap_add_v1"
# A thread sums a broadcast alone, so a longer one is summed in stages, as a tree.
BROADCAST_TERMS = 64
# Where over three times this many windows overlap, they too are summed in two stages: the result
# alone would have too few elements to occupy a GPU.
WINDOW_TERMS = 64
_SUMMED_BY_KERNELS = {"float16", "bfloat16", "float32", "float64", "complex64", "complex128"}


def _integers(rows: object) -> np.ndarray:
    return np.array(rows, np.int64).ravel()


def _call_copy(plan: CopyPlan, src: jax.Array, dst: jax.Array | None = None) -> jax.Array:
    """Without `dst`, the target view must cover the result."""
    if bit_width(src.dtype) < 8:  # XLA packs these several to a byte.
        wide = np.int8 if jnp.issubdtype(src.dtype, jnp.integer) else np.float16
        result = _call_copy(plan, src.astype(wide), None if dst is None else dst.astype(wide))
        return result.astype(src.dtype)
    walk = plan.walk
    shape = plan.output_shape(src.shape) if dst is None else dst.shape
    kept = () if dst is None or plan.target.size == plan.target_size else (dst,)
    call = jax.ffi.ffi_call(
        COPY_TARGET,
        jax.ShapeDtypeStruct(shape, src.dtype),
        input_output_aliases={1: 0} if kept else None,
    )
    return call(
        src,
        *kept,
        source_batch_rank=np.int64(src.ndim - len(plan.source_shape)),
        batch_rank=np.int64(len(shape) - len(plan.target_shape)),
        axes=_integers(walk.axes),
        source_offset=np.int64(walk.source_offset),
        target_offset=np.int64(walk.target_offset),
    )


def _call_overlap_add(
    x: jax.Array,
    result: jax.ShapeDtypeStruct,
    batch_rank: int,
    walk: Walk,
    levels: list[Level],
    repeats: list[Axis],
) -> jax.Array:
    return jax.ffi.ffi_call(OVERLAP_ADD_TARGET, result)(
        x,
        batch_rank=np.int64(batch_rank),
        levels=_integers(levels),
        repeats=_integers(repeats),
        source_offset=np.int64(walk.source_offset),
        target_offset=np.int64(walk.target_offset),
    )


def _next_stage(walk: Walk) -> tuple[Axis, int] | None:
    """A broadcast axis that is too long for one pass, and the partial sums to leave of it."""
    broadcast = [axis for axis in walk.axes if axis.target_stride == 0]
    if math.prod(axis.length for axis in broadcast) <= BROADCAST_TERMS:
        return None
    axis = max(broadcast)
    sums = -(-axis.length // BROADCAST_TERMS)
    return axis, sums + (-sums % 8 if sums > 8 else 0)  # Keeps vectors whole.


def _shorten(
    x: jax.Array, batch_rank: int, walk: Walk, long: Axis, sums: int
) -> tuple[jax.Array, Walk]:
    """Partial sums along a broadcast axis, as a dense array in the source's order."""
    axes = sorted(walk.axes, key=lambda axis: -abs(axis.source_stride))
    place = axes.index(long)
    shape = [axis.length for axis in axes]
    shape[place] = sums
    strides = contiguous_strides(shape)
    levels = [lone(a._replace(target_stride=s)) for a, s in zip(axes, strides, strict=True)]
    levels[place] = Level(strides[place], long.length, 0, shape[place], 0, long.source_stride)
    result = jax.ShapeDtypeStruct((*x.shape[:batch_rank], *shape), sum_dtype(x.dtype))
    partial = _call_overlap_add(x, result, batch_rank, Walk((), walk.source_offset, 0), levels, [])
    remaining = map(Axis, shape, strides, (axis.target_stride for axis in axes))
    return partial, Walk.of(remaining, 0, walk.target_offset)


def _sum_view(x: jax.Array, batch_rank: int, walk: Walk, size: int, dtype: np.dtype) -> jax.Array:
    result = jax.ShapeDtypeStruct((*x.shape[:batch_rank], size), dtype)
    return _call_overlap_add(x, result, batch_rank, walk, *arrange(walk, size))


def _deep_overlap(walk: Walk, size: int) -> tuple[Axis, int] | None:
    """The axis along which an element has too many terms, and the length of a piece of it."""
    for level in arrange(walk, size)[0]:
        stride, windows, step, length, window_stride, element_stride = level
        terms = min(windows, length // step) if step else 0
        # Each piece takes a whole result.
        if terms > 3 * WINDOW_TERMS and terms * size <= 8 * math.prod(walk.lengths):
            if terms == windows:
                return Axis(windows, window_stride, step * stride), WINDOW_TERMS
            return Axis(length, element_stride, stride), WINDOW_TERMS * step
    return None


def _sum_in_pieces(
    x: jax.Array, batch_rank: int, walk: Walk, size: int, long: Axis, piece: int
) -> jax.Array:
    """Sums each piece of `long` as if it were the first, and then adds them in their places."""
    others = list(walk.axes)
    others.remove(long)
    count, rest = divmod(long.length, piece)
    source_shift, shift = piece * long.source_stride, piece * long.target_stride
    dtype = sum_dtype(x.dtype)

    axes = [*others, long._replace(length=piece), Axis(count, source_shift, size)]
    apart = Walk.of(axes, walk.source_offset, walk.target_offset)
    pieces = _sum_view(x, batch_rank, apart, count * size, dtype)
    placed = Walk.of([Axis(count, size, shift), Axis(size - (count - 1) * shift, 1, 1)], 0, 0)
    sums = _sum_view(pieces, batch_rank, placed, size, dtype)
    if not rest:
        return sums
    offsets = walk.source_offset + count * source_shift, walk.target_offset + count * shift
    last = Walk.of([*others, long._replace(length=rest)], *offsets)
    return sums + _sum_view(x, batch_rank, last, size, dtype)


def _overlap_add(x: jax.Array, plan: CopyPlan) -> jax.Array:
    shape, dtype, size = plan.output_shape(x.shape), x.dtype, plan.target_size
    walk, batch_rank = plan.walk, len(plan.batch_shape(x.shape))
    while stage := _next_stage(walk):
        x, walk = _shorten(x, batch_rank, walk, *stage)
    if deep := _deep_overlap(walk, size):
        return _sum_in_pieces(x, batch_rank, walk, size, *deep).astype(dtype).reshape(shape)
    result = jax.ShapeDtypeStruct(shape, x.dtype)
    return _call_overlap_add(x, result, batch_rank, walk, *arrange(walk, size)).astype(dtype)


def copy(x: jax.Array, plan: CopyPlan) -> jax.Array:
    summable = x.dtype.name in _SUMMED_BY_KERNELS
    if may_overlap(plan.target):
        if summable:
            return _overlap_add(x, plan)
        return rounded_once(lambda x: _overlap_add(x.astype(sum_dtype(x.dtype)), plan), x)
    if plan.target.size == plan.target_size:
        return _call_copy(plan, x)
    # The summing kernel writes the gaps in the same pass, but it neither transposes nor unweaves.
    walk = plan.walk
    if summable and walk.axes and abs(walk.source_strides[-1]) == 1:
        _, repeats = arrange(walk, plan.target_size)
        if not repeats:
            return _overlap_add(x, plan)
    return _call_copy(plan, x, jnp.zeros(plan.output_shape(x.shape), x.dtype))


def update(src: jax.Array, dst: jax.Array, plan: CopyPlan) -> jax.Array:
    return _call_copy(plan, src, dst)
