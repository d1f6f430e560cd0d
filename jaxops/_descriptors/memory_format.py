"""Which order the axes of a view have in memory, by PyTorch's rules."""

from collections.abc import Sequence

MEMORY_FORMATS = ("contiguous", "channels_last", "channels_last_3d")
CHANNELS_LAST_OF_RANK = {4: "channels_last", 5: "channels_last_3d"}


def inner_to_outer(rank: int, *, channels_last: bool) -> tuple[int, ...]:
    """The axes of (batch, channels, *space), from the shortest stride to the longest."""
    if channels_last and rank > 2:
        return (1, *range(rank - 1, 1, -1), 0)
    return tuple(reversed(range(rank)))


def dense_strides(shape: Sequence[int], *, channels_last: bool) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 1
    for axis in inner_to_outer(len(shape), channels_last=channels_last):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)


def is_dense(shape: Sequence[int], strides: Sequence[int], *, channels_last: bool) -> bool:
    """Whether the elements follow each other without gaps. An axis of length 1 has no say."""
    expected = dense_strides(shape, channels_last=channels_last)
    return all(n == 1 or a == b for n, a, b in zip(shape, strides, expected, strict=True))


def looks_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether the strides grow in channels-last order. Here axes of length 1 do have a say."""
    if len(shape) not in CHANNELS_LAST_OF_RANK or 0 in shape or strides[1] <= 0:
        return False
    *image_axes, batch_axis = inner_to_outer(len(shape), channels_last=True)
    covered = 0
    for axis in image_axes:
        if strides[axis] < covered:
            return False
        covered = strides[axis] * shape[axis]
    # Images of one element whose strides are all equal show no order at all.
    return strides[batch_axis] >= covered > strides[1]
