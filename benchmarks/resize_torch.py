"""A workload as a PyTorch call."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import torch
from torch.nn.functional import interpolate

from benchmarks.operands import Call, random_tensor
from benchmarks.workloads import ResizeWorkload


def calls(w: ResizeWorkload, *, compiled: bool) -> dict[str, Call]:
    """One call for each of the workload's directions."""
    mode = {"linear": ["linear", "bilinear", "trilinear"][len(w.size) - 1], "cubic": "bicubic"}
    flags = {"align_corners": w.align_corners, "antialias": w.antialias} if w.method in mode else {}
    # PyTorch's GPU kernels blend no integers.
    through_float = w.dtype == "uint8" and w.method in mode

    def resize(x: torch.Tensor) -> torch.Tensor:
        source = x.float() if through_float else x
        y = interpolate(source, w.size, mode=mode.get(w.method, w.method), **flags)
        return y.round().clamp(0, 255).to(x.dtype) if through_float else y

    def channels_first(shape: list[int]) -> torch.Tensor:
        x = random_tensor(shape, w.dtype)
        return x.movedim(-1, 1) if w.layout == "last" else x

    if compiled:
        torch.compiler.reset()
    function = torch.compile(resize, dynamic=False) if compiled else resize
    x = channels_first(w.shape)
    if "gradient" not in w.directions:
        return {"forward": Call(lambda: function(x))}
    y, cotangent = function(x.requires_grad_()), channels_first(w.output_shape)
    return {
        "forward": Call(lambda: function(x)),
        "gradient": Call(lambda: torch.autograd.grad(y, x, cotangent, retain_graph=True)),
    }


def _compile(w: ResizeWorkload) -> None:
    for call in calls(w, compiled=True).values():
        call.run()
    torch.cuda.empty_cache()


def fill_compile_cache(workloads: list[ResizeWorkload]) -> None:
    """Compiles in parallel. The timed process tunes the kernels again, alone on the GPU."""
    os.environ["TORCHINDUCTOR_AUTOTUNE_LOCAL_CACHE"] = "0"
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(10, os.cpu_count() or 1), context) as pool:
        for w, future in [(w, pool.submit(_compile, w)) for w in workloads]:
            if error := future.exception():
                print(f"torch.compile of {w.name} ahead of time failed: {error!r:.200}")
