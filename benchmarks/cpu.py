"""The XLA back end against jax.image.resize on the CPU: python -m benchmarks.cpu resize"""

import argparse
import statistics
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax

from benchmarks import figures, workloads
from benchmarks.host_clock import machine, medians_in_turns
from benchmarks.jax_functions import compile_program, random_array, with_jaxops, with_plain_jax
from benchmarks.workloads import ResizeWorkload

MOST_BYTES = 64 * 2**20
REPEATS = 5


def for_a_cpu(w: ResizeWorkload) -> ResizeWorkload:
    """Halves the batch, then the channels, until the workload moves at most MOST_BYTES."""
    for axis in (0, -1 if w.layout == "last" else 1):
        while w.bytes_moved("forward") > MOST_BYTES and w.shape[axis] > (1 if axis == 0 else 3):
            shape = list(w.shape)
            shape[axis] //= 2
            w = replace(w, shape=shape)
    return w


def milliseconds(w: ResizeWorkload, direction: str) -> dict[str, float]:
    functions = {figures.OURS: with_jaxops("xla"), "JAX": with_plain_jax}
    with jax.enable_x64(w.needs_x64):
        x = random_array(w, direction)
        runs = {name: partial(compile_program(f, w, direction), x) for name, f in functions.items()}
        medians_in_turns(runs, 1)
        return {name: round(1000 * s, 2) for name, s in medians_in_turns(runs, REPEATS).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=["resize", "resize_other"])
    parser.add_argument("--only", default="", help="workloads whose name contains this")
    parser.add_argument("--json", type=Path, help="file for the raw figures")
    args = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    rows, speedups = [], {}
    for w in map(for_a_cpu, workloads.load(args.section)):
        if args.only not in w.name or not w.suits_jax_image:
            continue
        for direction in w.directions:
            times = milliseconds(w, direction)
            rows.append({"workload": w.name, "direction": direction, "ms": times})
            ours, peer = times.values()
            speedups.setdefault(direction, []).append(peer / ours)
            print(f"{w.name:20}{direction:9}{ours:8.1f} ms {peer:8.1f} ms {peer / ours:6.2f} x")
    for direction, ratios in speedups.items():
        mean = statistics.geometric_mean(ratios)
        print(f"{direction}: geometric mean {mean:.2f} x, lowest {min(ratios):.2f} x")
    figures.write(args.json, {"machine": machine(), "jax": jax.__version__, "rows": rows})


if __name__ == "__main__":
    main()
