"""CUB's scan as a peer."""

import ctypes
import functools
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import torch

from benchmarks.operands import Call, random_tensor
from benchmarks.workloads import CumsumWorkload, Workload


def can_run(w: Workload) -> bool:
    return isinstance(w, CumsumWorkload) and len(w.shape) == 1 and w.dtype in ("float32", "int32")


@functools.cache
def library() -> ctypes.CDLL:
    source = Path(__file__).with_name("cub_scan.cu")
    with tempfile.TemporaryDirectory() as folder:
        built = f"{folder}/cub_scan.so"
        flags = ["-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, source, "-o", built], check=True)
        return ctypes.CDLL(built)


def calls(w: CumsumWorkload) -> dict[str, Call]:
    x, scratch_bytes = random_tensor(w.shape, w.dtype), ctypes.c_size_t()

    def scan(scratch: torch.Tensor | None) -> torch.Tensor:
        y = torch.empty_like(x)
        room, source, target = (
            ctypes.c_void_p(None if t is None else t.data_ptr()) for t in (scratch, x, y)
        )
        size = ctypes.byref(scratch_bytes)
        if error := library().inclusive_sum(
            room, size, source, target, len(x), w.dtype == "float32"
        ):
            raise RuntimeError(f"CUDA error {error}")
        return y

    scan(None)
    scratch = torch.empty(scratch_bytes.value, dtype=torch.uint8, device="cuda")
    return {"forward": Call(partial(scan, scratch), scratch_bytes.value)}
