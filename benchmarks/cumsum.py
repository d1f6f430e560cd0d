"""The contenders for cumsum."""

import ctypes
import functools
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jax
import torch

import jaxops
from benchmarks.operands import Call, Contender, compiled_contender, random_tensor
from benchmarks.programs import Function
from benchmarks.workloads import CumsumWorkload


def with_jaxops(backend: str) -> Function:
    return lambda x, w: jaxops.cumsum(
        x, w.axis, exclusive=w.exclusive, reverse=w.reverse, backend=backend
    )


def _with_lax(x: jax.Array, w: CumsumWorkload) -> jax.Array:
    """Inclusive even where the workload is not, which spares the peer a shift."""
    return jax.lax.cumsum(x.astype(w.result_dtype), w.axis, w.reverse)


def _with_torch(w: CumsumWorkload) -> dict[str, Call]:
    """Inclusive and forward, its only form, which spares the peer a shift or two flips."""
    x, dtype = random_tensor(w.shape, w.dtype), getattr(torch, w.result_dtype)
    return {"forward": Call(lambda: torch.cumsum(x, w.axis, dtype=dtype))}


@functools.cache
def _cub() -> ctypes.CDLL:
    source = Path(__file__).with_name("cub_scan.cu")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/cub_scan.so"
        flags = ["-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
        return ctypes.CDLL(library)


def _with_cub(w: CumsumWorkload) -> dict[str, Call]:
    x, scratch_bytes = random_tensor(w.shape, w.dtype), ctypes.c_size_t()

    def scan(scratch: torch.Tensor | None) -> torch.Tensor:
        y = torch.empty_like(x)
        room, source, target = (
            ctypes.c_void_p(None if t is None else t.data_ptr()) for t in (scratch, x, y)
        )
        size = ctypes.byref(scratch_bytes)
        if error := _cub().inclusive_sum(room, size, source, target, len(x), w.dtype == "float32"):
            raise RuntimeError(f"CUDA error {error}")
        return y

    scan(None)
    scratch = torch.empty(scratch_bytes.value, dtype=torch.uint8, device="cuda")
    return {"forward": Call(partial(scan, scratch), scratch_bytes.value)}


def contenders(workloads: list[CumsumWorkload], *, peers: bool) -> list[dict[str, Contender]]:
    def of_one(w: CumsumWorkload) -> dict[str, Contender]:
        found = {"jaxops": compiled_contender(with_jaxops("cuda"), w)}
        if peers:
            found["jax.lax.cumsum"] = compiled_contender(_with_lax, w)
            found["torch"] = partial(_with_torch, w)
        if peers and len(w.shape) == 1 and w.dtype in ("float32", "int32"):
            found["CUB"] = partial(_with_cub, w)
        return found

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(of_one, workloads))
