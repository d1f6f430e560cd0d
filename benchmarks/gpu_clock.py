"""GPU time from CUPTI, which sees the kernels of JAX and PyTorch alike."""

import argparse
import statistics
from collections.abc import Callable, Sequence

import jax
import torch
from torch.profiler import ProfilerActivity, profile

REPEATS = 7


def require_gpu(parser: argparse.ArgumentParser) -> None:
    if jax.default_backend() != "gpu" or not torch.cuda.is_available():
        parser.error("this needs an NVIDIA GPU, and CUDA builds of both JAX and PyTorch")


def _finish(result: object) -> None:
    jax.block_until_ready(result)
    torch.cuda.synchronize()


def gpu_microseconds(call: Callable[[], object]) -> float:
    """The median, over the repeats, of the summed durations of one call's kernels and copies."""
    _finish(call())
    for _ in range(3):
        with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as trace:
            for _ in range(REPEATS):
                _finish(call())
        events = [e for e in trace.events() if e.device_type == torch.autograd.DeviceType.CUDA]
        per_call, stray = divmod(len(events), REPEATS)
        if per_call and not stray:  # CUPTI now and then drops a record.
            events.sort(key=lambda event: event.time_range.start)
            durations = [event.time_range.elapsed_us() for event in events]
            starts = range(0, len(events), per_call)
            return statistics.median(sum(durations[i : i + per_call]) for i in starts)
    raise RuntimeError(f"the profiler saw {len(events)} kernels in {REPEATS} calls")


def kernel_microseconds(calls: Sequence[Callable[[], object]], repeats: int = 3) -> list[float]:
    """The median for each of many calls that launch one kernel each. Far quicker than the above."""
    torch.cuda.synchronize()
    for _ in range(3):
        with profile(activities=[ProfilerActivity.CUDA], acc_events=False) as trace:
            for call in calls:
                for _ in range(repeats):
                    jax.block_until_ready(call())
        events = trace.profiler.kineto_results.events()
        kernels = sorted((e.start_ns(), e.duration_ns()) for e in events if "jaxops::" in e.name())
        if len(kernels) == len(calls) * repeats:
            times = [nanoseconds / 1000 for _, nanoseconds in kernels]
            return [
                statistics.median(times[i : i + repeats]) for i in range(0, len(times), repeats)
            ]
    raise RuntimeError(f"the profiler saw {len(kernels)} kernels in {len(calls) * repeats} calls")


def copy_bytes_per_microsecond() -> float:
    """Bytes read plus bytes written, by a copy of 2 GiB."""
    source = torch.randn(2**29, device="cuda")
    target = torch.empty_like(source)
    return 2 * source.nbytes / gpu_microseconds(lambda: target.copy_(source))
