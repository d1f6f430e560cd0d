"""Memory formats against PyTorch, padding and printing."""

import collections
import itertools

import numpy as np
import pytest
import torch

from jaxops import TensorDescriptor

FORMATS = {
    "contiguous": torch.contiguous_format,
    "channels_last": torch.channels_last,
    "channels_last_3d": torch.channels_last_3d,
}


def suggested_by_torch(tensor):
    """ATen's suggest_memory_format, which Python reaches through the strides of a result.

    Nearest upsampling allocates in the suggested format, and once an image has several pixels, a
    channel stride of 1 can only mean channels last.
    """
    if tensor.ndim not in (4, 5) or tensor.numel() == 0:
        return "contiguous"
    result = torch.nn.functional.interpolate(tensor, size=2)
    if result.stride(1) != 1:
        return "contiguous"
    return "channels_last" if tensor.ndim == 4 else "channels_last_3d"


def seeded_views(rank, count):
    """Dense in some order, then perhaps with gaps, and with any stride on axes of length 1."""
    rng = np.random.default_rng(rank)
    channels_last = [0, *range(2, rank), 1] if rank > 1 else list(range(rank))
    for _ in range(count):
        shape = rng.choice([0, 1, 2, 3], rank, p=[0.02, 0.45, 0.28, 0.25]).tolist()
        order = [range(rank), channels_last, rng.permutation(rank)][rng.integers(3)]
        strides, step = [0] * rank, 1
        for axis in reversed(order):
            step *= 2 if rng.random() < 0.07 else 1
            free = rng.random() < (0.25 if shape[axis] == 1 else 0.03)
            strides[axis] = int(rng.integers(7)) if free else step
            step *= max(shape[axis], 1)
        yield shape, strides


def format_checked_against_torch(shape, strides):
    tensor = torch.empty_strided(shape, strides)
    view = TensorDescriptor("float32", shape, strides)
    fitting = [name for name, f in FORMATS.items() if tensor.is_contiguous(memory_format=f)]
    suggested = suggested_by_torch(tensor)
    assert [name for name in FORMATS if view.is_contiguous(name)] == fitting, view
    assert view.suggest_memory_format() == suggested, view
    assert view.memory_format == (suggested if len(fitting) > 1 else (*fitting, None)[0]), view
    return len(fitting), view.memory_format


@pytest.mark.parametrize("rank", range(7))
def test_formats_of_seeded_views_are_pytorchs(rank):
    views = seeded_views(rank, 2000 if rank in (4, 5) else 200)
    seen = collections.Counter(format_checked_against_torch(*view) for view in views)
    if rank in (4, 5):
        last = list(FORMATS)[rank - 3]
        kinds = [(0, None), (1, "contiguous"), (1, last), (2, "contiguous"), (2, last)]
        assert min(seen[kind] for kind in kinds) > 20


def test_formats_of_all_small_views_are_pytorchs():
    for shape in itertools.product([1, 2], repeat=4):
        for strides in itertools.product([0, 1, 2, 4], repeat=4):
            format_checked_against_torch(shape, strides)


@pytest.mark.parametrize(
    ("shape", "strides", "memory_format", "suggested"),
    [
        ((2, 1, 4, 5), (20, 20, 5, 1), "contiguous", "contiguous"),
        ((2, 1, 4, 5), (20, 1, 5, 1), "channels_last", "channels_last"),
        ((2, 3, 1, 1), (3, 1, 1, 1), "contiguous", "contiguous"),
        ((2, 3, 1, 1), (3, 1, 3, 3), "channels_last", "channels_last"),
        ((2, 1, 1, 1), (1, 1, 1, 1), "contiguous", "contiguous"),
        ((2, 3, 4, 2), (60, 1, 15, 3), None, "channels_last"),
        ((2, 3, 4, 5), (60, -1, 15, 3), None, "contiguous"),
        ((2, 3, 4, 5), (60, 20, 5, -1), None, "contiguous"),
    ],
)
def test_ambiguous_cropped_and_reversed_views(shape, strides, memory_format, suggested):
    view = TensorDescriptor("float32", shape, strides)
    assert (view.memory_format, view.suggest_memory_format()) == (memory_format, suggested)


def test_padding_appends_axes_of_size_and_stride_one():
    view = TensorDescriptor("int8", (2, 3), (-7, 2), 9)
    assert view.padded(4) == TensorDescriptor("int8", (2, 3, 1, 1), (-7, 2, 1, 1), 9)
    assert view.padded(2) == view.padded(1) == view
    assert view.padded(9).rank == 9


def test_printing():
    view = TensorDescriptor("bfloat16", (2, 3), (1, 2), 5)
    assert str(view) == "bfloat16 tensor of rank 2: sizes (2, 3), strides (1, 2), offset 5"


def test_bad_arguments():
    view = TensorDescriptor("float32", (2, 3))
    with pytest.raises(ValueError, match="rank=-1"):
        view.padded(-1)
    with pytest.raises(ValueError, match=r"'channel_last'.*'channels_last'"):
        view.is_contiguous("channel_last")
    with pytest.raises(ValueError, match=r"strides=\(1,\).*shape=\(2, 3\)"):
        TensorDescriptor("float32", (2, 3), (1,))
