"""A PyTorch function as the calls that are timed, eager or compiled."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

from benchmarks.operands import Call
from benchmarks.workloads import Workload


def directions_of(
    function: Callable[[torch.Tensor], torch.Tensor],
    w: Workload,
    operand: Callable[[list[int]], torch.Tensor],
    *,
    compiled: bool,
) -> dict[str, Call]:
    if compiled:
        torch.compiler.reset()
        function = torch.compile(function, dynamic=False)
    x = operand(w.input_shape)
    if "gradient" not in w.directions:
        return {"forward": Call(lambda: function(x))}
    y, cotangent = function(x.requires_grad_()), operand(w.output_shape)
    return {
        "forward": Call(lambda: function(x)),
        "gradient": Call(lambda: torch.autograd.grad(y, x, cotangent, retain_graph=True)),
    }


def _compile(calls: Callable[..., dict[str, Call]], w: Workload) -> None:
    for call in calls(w, compiled=True).values():
        call.run()
    torch.cuda.empty_cache()


def fill_compile_cache(calls: Callable[..., dict[str, Call]], workloads: Sequence[Any]) -> None:
    """Compiles in parallel. The timed process tunes the kernels again, alone on the GPU."""
    os.environ["TORCHINDUCTOR_AUTOTUNE_LOCAL_CACHE"] = "0"
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(10, os.cpu_count() or 1), context) as pool:
        for w, future in [(w, pool.submit(_compile, calls, w)) for w in workloads]:
            if error := future.exception():
                print(f"torch.compile of {w.name} ahead of time failed: {error!r:.200}")
