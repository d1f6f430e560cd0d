"""A copy workload as a PyTorch call."""

import torch

from benchmarks.operands import Call, random_tensor
from benchmarks.torch_calls import directions_of
from benchmarks.workloads import AsStridedWorkload, DepthToSpaceWorkload

CopyWorkload = AsStridedWorkload | DepthToSpaceWorkload


def can_run(w: CopyWorkload) -> bool:
    return isinstance(w, DepthToSpaceWorkload) or min(w.strides) >= 0


def calls(w: CopyWorkload, *, compiled: bool) -> dict[str, Call]:
    """A transpose is written as one, which spares the peer as_strided's general gradient."""
    transpose = w.as_transpose
    is_pixel_shuffle = isinstance(w, DepthToSpaceWorkload) and (w.layout, w.order) == (
        "first",
        "CRD",
    )
    output_shape = w.output_shape

    def copy(x: torch.Tensor) -> torch.Tensor:
        if is_pixel_shuffle:
            return torch.nn.functional.pixel_shuffle(x, w.block)
        if transpose:
            return x.view(transpose[0]).permute(transpose[1]).contiguous().view(output_shape)
        return x.as_strided(w.shape, w.strides, w.offset).contiguous()

    return directions_of(copy, w, lambda shape: random_tensor(shape, w.dtype), compiled=compiled)
