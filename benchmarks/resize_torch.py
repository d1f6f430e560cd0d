"""A workload as a PyTorch call."""

import torch
from torch.nn.functional import interpolate

from benchmarks.operands import Call, random_tensor
from benchmarks.torch_calls import directions_of
from benchmarks.workloads import ResizeWorkload


def can_run(w: ResizeWorkload) -> bool:
    """PyTorch has Lanczos on the CPU only."""
    return not w.method.startswith("lanczos")


def calls(w: ResizeWorkload, *, compiled: bool) -> dict[str, Call]:
    """One call for each of the workload's directions."""
    mode = {"linear": ["linear", "bilinear", "trilinear"][len(w.size) - 1], "cubic": "bicubic"}
    flags = {"align_corners": w.align_corners, "antialias": w.antialias} if w.method in mode else {}
    # PyTorch's GPU kernels blend no integers.
    through_float = w.dtype == "uint8" and w.method != "nearest"

    def resize(x: torch.Tensor) -> torch.Tensor:
        source = x.float() if through_float else x
        y = interpolate(source, w.size, mode=mode.get(w.method, w.method), **flags)
        return y.round().clamp(0, 255).to(x.dtype) if through_float else y

    def channels_first(shape: list[int]) -> torch.Tensor:
        x = random_tensor(shape, w.dtype)
        return x.movedim(-1, 1) if w.layout == "last" else x

    return directions_of(resize, w, channels_first, compiled=compiled)
