"""The XLA back end against jax.image.resize on the CPU: python -m benchmarks.cpu resize"""

import argparse
import statistics
import time
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import resize_jax, workloads
from benchmarks.programs import compile_program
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


def milliseconds(resize: resize_jax.Resize, w: ResizeWorkload, direction: str) -> float:
    program = compile_program(resize, w, direction)
    x = jnp.asarray(np.random.default_rng(0).uniform(0, 255, w.operand_shape(direction)), w.dtype)
    times = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        program(x).block_until_ready()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=["resize", "resize_other"])
    parser.add_argument("--only", default="", help="workloads whose name contains this")
    args = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    speedups: dict[str, list[float]] = {}
    for w in map(for_a_cpu, workloads.load(args.section)):
        if args.only not in w.name or not w.suits_jax_image:
            continue
        for direction in w.directions:
            with jax.enable_x64(w.needs_x64):
                ours = milliseconds(resize_jax.with_jaxops("xla"), w, direction)
                peer = milliseconds(resize_jax.with_jax_image, w, direction)
            speedups.setdefault(direction, []).append(peer / ours)
            print(f"{w.name:20}{direction:9}{ours:8.1f} ms {peer:8.1f} ms {peer / ours:6.2f} x")
    for direction, ratios in speedups.items():
        mean = statistics.geometric_mean(ratios)
        print(f"{direction}: geometric mean {mean:.2f} x, lowest {min(ratios):.2f} x")


if __name__ == "__main__":
    main()
