"""GPU time of each workload as a share of the memory limit: python -m benchmarks.gpu resize"""

import argparse
import json
import os
import statistics
import time
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import torch

from benchmarks import copies, cumsum, resize, workloads
from benchmarks.gpu_clock import copy_bytes_per_microsecond, gpu_microseconds
from benchmarks.operands import Call, Contender

OPS = {"resize": resize, "cumsum": cumsum, "depth_to_space": copies, "as_strided": copies}
OURS = "jaxops"
# Timings taken right after gigabytes are freed come out up to a tenth slower.
SETTLE_SECONDS = 0.2
COMPARED_RUNS = 4
Row = dict[str, Any]


def repeats_its_bits(call: Call) -> bool:
    def bits() -> torch.Tensor:
        (result,) = jax.tree.leaves(jax.block_until_ready(call.run()))
        tensor = result.detach() if isinstance(result, torch.Tensor) else torch.from_dlpack(result)
        return tensor.reshape(-1).view(torch.uint8)

    first = bits()
    return all(torch.equal(first, bits()) for _ in range(COMPARED_RUNS - 1))


def measure_contender(contender: Contender) -> dict[str, dict[str, Any]]:
    calls = contender()
    times = {direction: gpu_microseconds(call.run) for direction, call in calls.items()}
    return {
        direction: {
            "us": round(times[direction], 2),
            "same_bits": repeats_its_bits(call),
            "scratch_bytes": call.scratch_bytes,
        }
        for direction, call in calls.items()
    }


def measure(op: str, chosen: list[Any], *, peers: bool) -> dict[str, Any]:
    contenders = OPS[op].contenders(chosen, peers=peers)
    bandwidth = copy_bytes_per_microsecond()
    print(f"{torch.cuda.get_device_name()}: a copy moves {bandwidth / 1e6:.2f} TB/s")
    print("* marks a result that changed between runs")
    rows = []
    for w, field in zip(chosen, contenders, strict=True):
        torch.cuda.empty_cache()
        time.sleep(SETTLE_SECONDS)
        with jax.enable_x64(w.needs_x64):
            results = {name: measure_contender(contender) for name, contender in field.items()}
        for direction in results[OURS]:
            row = {
                "workload": w.name,
                "direction": direction,
                "small": w.small,
                "limit_us": round(w.bytes_moved(direction) / bandwidth, 2),
                "results": {name: result[direction] for name, result in results.items()},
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


def share(row: Row, name: str) -> float:
    return row["limit_us"] / row["results"][name]["us"]


def describe(row: Row) -> str:
    ours = row["results"][OURS]
    shares = " ".join(
        f"{name} {share(row, name):4.0%}{' ' if result['same_bits'] else '*'}"
        for name, result in row["results"].items()
    )
    scratch = f" scratch {ours['scratch_bytes']} B" if ours["scratch_bytes"] else ""
    return f"{row['workload']:21}{row['direction']:9}{ours['us']:7.1f} us  {shares}{scratch}"


def summarise(rows: list[Row]) -> None:
    for direction in ("forward", "gradient"):
        chosen = [row for row in rows if row["direction"] == direction and not row["small"]]
        for name in dict.fromkeys(name for row in chosen for name in row["results"]):
            shares = [share(row, name) for row in chosen if name in row["results"]]
            mean = statistics.geometric_mean(shares)
            print(f"{direction} {name}: geometric mean {mean:.1%}, lowest {min(shares):.1%}")
    leads = [
        (share(row, OURS) / share(row, name), name, row["workload"], row["direction"])
        for row in rows
        for name in row["results"]
        if name != OURS
    ]
    if leads:
        print("closest peer: we run at {:.2f} x the speed of {} on {} {}".format(*min(leads)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+", help="tables of benchmarks/workloads.toml")
    parser.add_argument("--only", default="", help="workloads whose name contains this")
    parser.add_argument("--peers", action="store_true", help="time the peers too")
    parser.add_argument("--json", type=Path, help="folder for the raw figures, one file a section")
    args = parser.parse_args()
    if jax.default_backend() != "gpu" or not torch.cuda.is_available():
        parser.error("this needs an NVIDIA GPU, and CUDA builds of both JAX and PyTorch")
    for section in args.sections:
        chosen = [w for w in workloads.load(section) if args.only in w.name]
        results = measure(workloads.op_of(section), chosen, peers=args.peers)
        summarise(results["rows"])
        if args.json:
            (args.json / f"{section}.json").write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
