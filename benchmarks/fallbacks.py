"""GPU time of the back ends that need no nvcc: python -m benchmarks.fallbacks resize cumsum"""

import argparse
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# First, because it sets JAX's allocator.
from benchmarks.gpu import SETTLE_SECONDS, Row, measure_contender, share

# isort: split
import jax
import torch

import jaxops
from benchmarks import copies, cumsum, resize_jax, workloads
from benchmarks.gpu_clock import copy_bytes_per_microsecond
from benchmarks.operands import Contender, jax_contender
from benchmarks.programs import compile_program

BACKENDS = ("pallas", "xla")
COMPILING_THREADS = 8
# For each back end, the compiled program of each direction that it does not decline.
Programs = dict[str, dict[str, jax.stages.Compiled]]


FUNCTIONS = {
    "resize": resize_jax.with_jaxops,
    "cumsum": cumsum.with_jaxops,
    "depth_to_space": copies.with_jaxops,
    "as_strided": copies.with_jaxops,
}


def compile_section(section: str) -> list[tuple[Any, Programs]]:
    op = workloads.op_of(section)

    def of_one(w: workloads.Workload) -> tuple[Any, Programs]:
        programs: Programs = {backend: {} for backend in BACKENDS}
        for backend, found in programs.items():
            for direction in w.directions:
                try:
                    with jax.enable_x64(w.needs_x64):
                        found[direction] = compile_program(FUNCTIONS[op](backend), w, direction)
                except jaxops.BackendUnavailableError as error:
                    print(f"{w.name} {direction}: {error}")
        return w, programs

    with ThreadPoolExecutor(COMPILING_THREADS) as pool:
        return list(pool.map(of_one, workloads.load(section)))


def measure(compiled: list[tuple[Any, Programs]], bandwidth: float) -> list[Row]:
    rows = []
    for w, programs in compiled:
        torch.cuda.empty_cache()
        time.sleep(SETTLE_SECONDS)
        field: dict[str, Contender] = {name: jax_contender(p) for name, p in programs.items()}
        with jax.enable_x64(w.needs_x64):
            results = {name: measure_contender(contender) for name, contender in field.items()}
        for direction in results["xla"]:
            row = {
                "workload": w.name,
                "direction": direction,
                "small": w.small,
                "limit_us": round(w.bytes_moved(direction) / bandwidth, 2),
                "results": {name: r[direction] for name, r in results.items() if direction in r},
            }
            rows.append(row)
            shares = " ".join(f"{name} {share(row, name):4.0%}" for name in row["results"])
            print(f"{w.name:21}{direction:9}{shares}", flush=True)
    return rows


def summarise(section: str, rows: list[Row]) -> None:
    """Over the workloads that both back ends run."""
    for direction in ("forward", "gradient"):
        chosen = [r for r in rows if r["direction"] == direction and "pallas" in r["results"]]
        for name in BACKENDS:
            if shares := [share(row, name) for row in chosen if not row["small"]]:
                mean, lowest = statistics.geometric_mean(shares), min(shares)
                print(f"{section} {direction} {name}: mean {mean:.1%}, lowest {lowest:.1%}")


def report(compiled: dict[str, list[tuple[Any, Programs]]], path: Path | None) -> None:
    bandwidth = copy_bytes_per_microsecond()
    print(f"{torch.cuda.get_device_name()}: a copy moves {bandwidth / 1e6:.2f} TB/s")
    sections: dict[str, list[Row]] = {}
    figures = {
        "card": torch.cuda.get_device_name(),
        "jax": jax.__version__,
        "copy_tb_per_s": round(bandwidth / 1e6, 3),
        "sections": sections,
    }
    for section, programs in compiled.items():
        sections[section] = measure(programs, bandwidth)
        summarise(section, sections[section])
        if path:
            path.write_text(json.dumps(figures, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+", help="tables of benchmarks/workloads.toml")
    parser.add_argument("--json", type=Path, help="file for the raw figures")
    args = parser.parse_args()
    if jax.default_backend() != "gpu" or not torch.cuda.is_available():
        parser.error("this needs an NVIDIA GPU, and CUDA builds of both JAX and PyTorch")
    report({section: compile_section(section) for section in args.sections}, args.json)


if __name__ == "__main__":
    main()
