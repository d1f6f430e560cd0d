"""Seeded random shapes, to find the slow kinds: python -m benchmarks.sweep resize --seed 1"""

import argparse
import dataclasses
import itertools
import statistics
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch

from benchmarks import contenders, figures
from benchmarks.gpu_clock import copy_bytes_per_microsecond, gpu_microseconds, require_gpu
from benchmarks.random_workloads import FAMILIES, draw
from benchmarks.workloads import Workload

WORST = 10


def describe(w: Workload) -> str:
    fields = (field for field in dataclasses.fields(w) if field.name != "name")
    values = ((field, getattr(w, field.name)) for field in fields)
    return " ".join(f"{field.name}={value}" for field, value in values if value != field.default)


def measure(family: str, seed: int, count: int) -> list[dict[str, Any]]:
    cases = list(itertools.islice(draw(family, seed), count))
    fields = contenders.with_kernels(cases, peers=False)
    bandwidth, rows = copy_bytes_per_microsecond(), []
    for w, field in zip(cases, fields, strict=True):
        with jax.enable_x64(w.needs_x64):
            for direction, call in field[figures.OURS]().items():
                share = w.bytes_moved(direction) / bandwidth / gpu_microseconds(call.run)
                rows.append({"case": describe(w), "direction": direction, "share": round(share, 3)})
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
        print(f"{row['share']:6.0%} {row['direction']:9}{row['case']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="+", choices=FAMILIES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=100, help="for each family")
    parser.add_argument("--json", type=Path, help="file for the raw figures")
    args = parser.parse_args()
    require_gpu(parser)
    results = {"card": torch.cuda.get_device_name(), "jax": jax.__version__, "seed": args.seed}
    for family in args.families:
        results[family] = measure(family, args.seed, args.cases)
        summarise(family, results[family])
        figures.write(args.json, results)


if __name__ == "__main__":
    main()
