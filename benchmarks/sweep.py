"""Seeded random shapes, to find the slow kinds: python -m benchmarks.sweep resize --seed 1"""

import argparse
import dataclasses
import itertools
import statistics
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch

from benchmarks import contenders, figures
from benchmarks.gpu_clock import (
    copy_bytes_per_microsecond,
    gpu_microseconds,
    kernel_microseconds,
    require_gpu,
)
from benchmarks.operands import Call
from benchmarks.random_workloads import FAMILIES, draw
from benchmarks.workloads import Workload
from jaxops._resize.debug import Choice, watch_kernels

WORST = 10


def describe(w: Workload) -> str:
    fields = (field for field in dataclasses.fields(w) if field.name != "name")
    values = ((field, getattr(w, field.name)) for field in fields)
    return " ".join(f"{field.name}={value}" for field, value in values if value != field.default)


def run_forced(call: Call, choice: Choice) -> None:
    with watch_kernels(*choice):
        jax.block_until_ready(call.run())


def kernels_of(call: Call, limit: float, every_kernel: bool) -> dict[str, Any]:
    """Those that a resize runs. If that is one, also the share of each choice that it has."""
    with watch_kernels() as launches:
        jax.block_until_ready(call.run())
    found: dict[str, Any] = {"kernels": [launch.kernel for launch in launches]}
    if every_kernel and len(launches) == 1:
        # The last resort would take most of the time.
        choices = [c for i, c in enumerate(launches[0].offered) if i == 0 or c.kernel != "fallback"]
        times = kernel_microseconds([partial(run_forced, call, choice) for choice in choices])
        found["choices"] = [
            {**choice._asdict(), "share": round(limit / time, 3)}
            for choice, time in zip(choices, times, strict=True)
        ]
    return found


def measure(family: str, seed: int, count: int, every_kernel: bool) -> list[dict[str, Any]]:
    cases = list(itertools.islice(draw(family, seed), count))
    fields = contenders.with_kernels(cases, peers=False)
    bandwidth, rows = copy_bytes_per_microsecond(), []
    for w, field in zip(cases, fields, strict=True):
        with jax.enable_x64(w.needs_x64):
            for direction, call in field[figures.OURS]().items():
                limit = w.bytes_moved(direction) / bandwidth
                share = round(limit / gpu_microseconds(call.run), 3)
                rows.append({"case": describe(w), "direction": direction, "share": share})
                if family == "resize":
                    rows[-1] |= kernels_of(call, limit, every_kernel)
    return rows


def summarise(family: str, rows: list[dict[str, Any]]) -> None:
    for direction in dict.fromkeys(row["direction"] for row in rows):
        shares = [row["share"] for row in rows if row["direction"] == direction]
        spread = ", ".join(f"{share:.0%}" for share in np.percentile(shares, [0, 10, 50, 90]))
        mean = statistics.geometric_mean(shares)
        print(
            f"{family} {direction}, {len(shares)} cases: lowest, 10th, 50th and 90th percentile "
            f"{spread}; geometric mean {mean:.0%}"
        )
    for row in sorted(rows, key=lambda row: row["share"])[:WORST]:
        print(f"{row['share']:6.0%} {row['direction']:9}{row['case']}", *row.get("kernels", ()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="+", choices=FAMILIES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=100, help="for each family")
    parser.add_argument("--json", type=Path, help="file for the raw figures")
    parser.add_argument("--every-kernel", action="store_true", help="that accepts each resize")
    args = parser.parse_args()
    require_gpu(parser)
    results = {"card": torch.cuda.get_device_name(), "jax": jax.__version__, "seed": args.seed}
    for family in args.families:
        results[family] = measure(family, args.seed, args.cases, args.every_kernel)
        summarise(family, results[family])
        figures.write(args.json, results)


if __name__ == "__main__":
    main()
