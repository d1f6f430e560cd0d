"""Where a view lies in its buffer, and whether it meets itself."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from jaxops._copy.plan import nested_groups
from jaxops._descriptors.tensor import TensorDescriptor

MAX_BYTES = 2**48
# Steps of NumPy's search, which is exponential at worst: a few seconds' worth.
_MAX_WORK = 10**7


def _describe(name: str, view: TensorDescriptor) -> str:
    return f"The {name} (shape={view.shape}, strides={view.strides}, offset={view.offset})"


def require_within(name: str, view: TensorDescriptor, buffer_size: int) -> None:
    if view.size * view.dtype.itemsize >= MAX_BYTES:
        raise ValueError(f"{_describe(name, view)} is too large. Keep it under 2**48 bytes.")
    if view.size == 0:
        return
    reaches = [(n - 1) * stride for n, stride in zip(view.shape, view.strides, strict=True)]
    for direction in (1, -1):
        outward = [axis for axis, reach in enumerate(reaches) if reach * direction > 0]
        element = view.offset + sum(reaches[axis] for axis in outward)
        if 0 <= element < buffer_size:
            continue
        if not 0 <= view.offset < buffer_size:
            where = f"its offset is element {view.offset}"
        else:
            index = tuple((n - 1) * (axis in outward) for axis, n in enumerate(view.shape))
            axis = max(outward, key=lambda axis: abs(reaches[axis]))
            where = f"axis {axis} takes it furthest, and index {index} reaches element {element}"
        raise ValueError(
            f"{_describe(name, view)} leaves its buffer of {buffer_size} elements: {where}. "
            "Strides and offsets count elements of the flattened array, not bytes."
        )


def _meet(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.shares_memory(a, b, max_work=_MAX_WORK))  # type: ignore[arg-type]


def _phantom(lengths: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    """An array with the view's addresses, for NumPy's exact overlap test. It is never read."""
    return np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), lengths, strides, writeable=False)


def _shared_element(first: np.ndarray, rest: np.ndarray) -> tuple[int, ...]:
    """The index in `first` of an element that `rest` has too, found by bisection."""
    index = []
    for _ in range(first.ndim):
        low, high = 0, len(first)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if _meet(first[low:middle], rest) else (middle, high)
        index.append(low)
        first = first[low, ...]
    return tuple(index)


@functools.lru_cache(maxsize=256)
def _first_overlap(view: TensorDescriptor) -> tuple[int, int] | None:
    """An axis along which the view comes back to an element, and that element."""
    strides = [stride * (n > 1) for n, stride in zip(view.shape, view.strides, strict=True)]
    for axis, n in enumerate(view.shape):
        if n > 1 and strides[axis] == 0:
            return axis, view.offset
    for group in nested_groups(view.shape, strides):
        # Two indices of one element first differ along some axis, and can be moved back along it
        # until one of them is 0.
        for place, axis in enumerate(group[:-1]):
            axes = group[place:]
            part = _phantom([view.shape[a] for a in axes], [strides[a] for a in axes])
            if _meet(part[0], part[1:]):
                index = _shared_element(part[0], part[1:])
                moves = (i * strides[a] for i, a in zip(index, axes[1:], strict=True))
                return axis, view.offset + sum(moves)
    return None


def may_overlap(view: TensorDescriptor) -> bool:
    try:
        return _first_overlap(view) is not None
    except np.exceptions.TooHardError:
        return True


def require_distinct(name: str, view: TensorDescriptor) -> None:
    try:
        overlap = _first_overlap(view) if view.size else None
    except np.exceptions.TooHardError:
        raise ValueError(
            f"{_describe(name, view)} interleaves too many axes to prove that it does not overlap "
            "itself. Write it in pieces."
        ) from None
    if overlap:
        axis, element = overlap
        raise ValueError(
            f"{_describe(name, view)} overlaps itself: along axis {axis} it reaches element "
            f"{element} twice. Use strides that give each element one index."
        )


def broadcast(view: TensorDescriptor, shape: tuple[int, ...]) -> TensorDescriptor:
    """`view` stretched to `shape`, by the rules of NumPy's assignment."""
    missing = len(shape) - view.rank
    lengths, strides = (1,) * missing + view.shape, (0,) * missing + view.strides
    surplus = len(lengths) - len(shape)
    axes = list(zip(lengths[surplus:], strides[surplus:], shape, strict=True))
    if math.prod(lengths[:surplus]) != 1 or any(n not in (1, wanted) for n, _, wanted in axes):
        raise ValueError(
            f"The source's shape {view.shape} does not broadcast to the destination's {shape}. "
            "Each axis, counted from the last, must have the same length or 1."
        )
    stretched = [stride if n == wanted else 0 for n, stride, wanted in axes]
    return TensorDescriptor(view.dtype, shape, stretched, view.offset)
