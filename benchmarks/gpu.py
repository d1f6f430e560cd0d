"""GPU time of each workload as a share of the memory limit: python -m benchmarks.gpu resize"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import torch

from benchmarks import jax_contenders, torch_contenders, workloads
from benchmarks.gpu_clock import copy_bytes_per_microsecond, gpu_microseconds
from benchmarks.workloads import Workload

OURS = "jaxops"
# Timings taken right after gigabytes are freed come out up to a tenth slower.
SETTLE_SECONDS = 0.2
Row = dict[str, Any]


def time_peer(label: str, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    """A peer that cannot run a workload is reported and left out of its rows."""
    try:
        return measure()
    except RuntimeError as error:
        print(f"{label} failed: {error!r:.200}")
        return {}


def time_torch(w: Workload, *, compiled: bool) -> dict[str, float]:
    calls = torch_contenders.calls(w, compiled=compiled)
    return {direction: gpu_microseconds(call) for direction, call in calls.items()}


def time_jax(w: Workload, programs: dict[str, jax.stages.Compiled]) -> dict[str, float]:
    times = {}
    for direction, program in programs.items():
        tensor = torch_contenders.random_tensor(w.operand_shape(direction), w.dtype)
        torch.cuda.synchronize()
        times[direction] = gpu_microseconds(partial(program, jax.dlpack.from_dlpack(tensor)))
    return times


def compile_all(resize: jax_contenders.Resize, chosen: list[Workload]) -> list[dict[str, Any]]:
    def both_directions(w: Workload) -> dict[str, Any]:
        return {d: jax_contenders.compile_program(resize, w, d) for d in w.directions}

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(both_directions, chosen))


def measure(chosen: list[Workload], *, peers: bool) -> dict[str, Any]:
    if peers:
        torch_contenders.fill_compile_cache(chosen)
        jax_image = compile_all(jax_contenders.with_jax_image, chosen)
    ours = compile_all(jax_contenders.with_jaxops("cuda"), chosen)
    bandwidth = copy_bytes_per_microsecond()
    print(f"{torch.cuda.get_device_name()}: a copy moves {bandwidth / 1e6:.2f} TB/s")
    rows = []
    for i, w in enumerate(chosen):
        torch.cuda.empty_cache()
        time.sleep(SETTLE_SECONDS)
        times = {OURS: time_jax(w, ours[i])}
        if peers:
            for name, timer in {
                "jax.image.resize": partial(time_jax, w, jax_image[i]),
                "torch": partial(time_torch, w, compiled=False),
                "torch.compile": partial(time_torch, w, compiled=True),
            }.items():
                times[name] = time_peer(f"{name} on {w.name}", timer)
        for direction in w.directions:
            row = {
                "workload": w.name,
                "direction": direction,
                "small": w.small,
                "limit_us": round(w.bytes_moved / bandwidth, 2),
                "scratch_bytes": ours[i][direction].memory_analysis().temp_size_in_bytes,
                "us": {name: round(t[direction], 2) for name, t in times.items() if t},
            }
            rows.append(row)
            print(describe(row), flush=True)
    return {
        "card": torch.cuda.get_device_name(),
        "jax": jax.__version__,
        "torch": torch.__version__,
        "copy_tb_per_s": round(bandwidth / 1e6, 3),
        "rows": rows,
    }


def describe(row: Row) -> str:
    shares = "  ".join(f"{name} {row['limit_us'] / us:4.0%}" for name, us in row["us"].items())
    scratch = f"  scratch {row['scratch_bytes']} B" if row["scratch_bytes"] else ""
    return f"{row['workload']:20}{row['direction']:9}{row['us'][OURS]:7.1f} us  {shares}{scratch}"


def summarise(rows: list[Row]) -> None:
    for direction in ("forward", "gradient"):
        chosen = [row for row in rows if row["direction"] == direction and not row["small"]]
        for name in dict.fromkeys(name for row in chosen for name in row["us"]):
            shares = [row["limit_us"] / row["us"][name] for row in chosen if name in row["us"]]
            mean = statistics.geometric_mean(shares)
            print(f"{direction} {name}: geometric mean {mean:.1%}, lowest {min(shares):.1%}")
    leads = [
        (us / row["us"][OURS], name, row["workload"], row["direction"])
        for row in rows
        for name, us in row["us"].items()
        if name != OURS
    ]
    if leads:
        print("closest peer: we run at {:.2f} x the speed of {} on {} {}".format(*min(leads)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+", help="tables of benchmarks/workloads.toml")
    parser.add_argument("--only", default="", help="workloads whose name contains this")
    parser.add_argument("--peers", action="store_true", help="time JAX and PyTorch too")
    parser.add_argument("--json", type=Path, help="folder for the raw figures, one file a section")
    args = parser.parse_args()
    if jax.default_backend() != "gpu" or not torch.cuda.is_available():
        parser.error("this needs an NVIDIA GPU, and CUDA builds of both JAX and PyTorch")
    for section in args.sections:
        chosen = [w for w in workloads.load(section) if args.only in w.name]
        results = measure(chosen, peers=args.peers)
        summarise(results["rows"])
        if args.json:
            (args.json / f"{section}.json").write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
