"""Small inputs end to end under jit, against plain JAX: python -m benchmarks.small"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jax

from benchmarks import figures, workloads
from benchmarks.figures import OURS, Row
from benchmarks.gpu_clock import gpu_microseconds, require_gpu
from benchmarks.host_clock import Run, machine, medians_in_turns
from benchmarks.jax_functions import jitted, random_array, with_jaxops, with_plain_jax

SINGLE_ROUNDS = 200
TRAIN_ROUNDS, TRAIN_CALLS = 20, 50
CLOCKS = ("single_us", "train_us", "gpu_us")


def warmed_up(w: workloads.Workload, direction: str) -> dict[str, Run]:
    functions, x = {OURS: with_jaxops("cuda"), "JAX": with_plain_jax}, random_array(w, direction)
    runs = {name: partial(jitted(f, w, direction), x) for name, f in functions.items()}
    jax.block_until_ready([run() for run in runs.values()])
    return runs


def microseconds(runs: dict[str, Run], rounds: int, calls: int) -> dict[str, float]:
    return {name: round(1e6 * s, 2) for name, s in medians_in_turns(runs, rounds, calls).items()}


def measure(only: str) -> list[Row]:
    cases = [
        (section, w, direction)
        for section in workloads.FIXED
        for w in workloads.load(section, "small_workloads.toml")
        for direction in w.directions
        if only in w.name
    ]
    with ThreadPoolExecutor() as pool:
        fields = list(pool.map(lambda case: warmed_up(*case[1:]), cases))
    rows = [
        {
            "section": section,
            "workload": w.name,
            "direction": direction,
            "single_us": microseconds(runs, SINGLE_ROUNDS, 1),
            "train_us": microseconds(runs, TRAIN_ROUNDS, TRAIN_CALLS),
        }
        for (section, w, direction), runs in zip(cases, fields, strict=True)
    ]
    # Last, because once the profiler has started it slows every launch.
    for row, runs in zip(rows, fields, strict=True):
        row["gpu_us"] = {name: round(gpu_microseconds(run), 2) for name, run in runs.items()}
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="workloads whose name contains this")
    parser.add_argument("--json", type=Path, help="file for the raw figures")
    args = parser.parse_args()
    require_gpu(parser)
    rows = measure(args.only)
    figures.write(args.json, {"machine": machine(), "jax": jax.__version__, "rows": rows})
    print(f"{'us, jaxops and JAX':25}{'one call':>21}{'in a train':>21}{'on the GPU':>21}")
    for row in rows:
        pairs = (row[clock].values() for clock in CLOCKS)
        cells = "".join(f"{ours:8.1f}{peer:7.1f}{ours / peer:6.2f}" for ours, peer in pairs)
        print(f"{row['workload']:16}{row['direction']:9}{cells}")


if __name__ == "__main__":
    main()
