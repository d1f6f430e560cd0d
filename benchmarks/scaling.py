"""Time and memory at ten times the size, on JAX's default device: python -m benchmarks.scaling"""

import argparse
import ctypes
import gc
import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp

import jaxops
from benchmarks import figures
from benchmarks.figures import Row
from benchmarks.host_clock import Clock, Run, machine, medians_in_turns
from benchmarks.jax_functions import jitted, with_jaxops
from benchmarks.workloads import (
    AsStridedWorkload,
    CumsumWorkload,
    DepthToSpaceWorkload,
    ResizeWorkload,
    Workload,
)

FACTOR, MOST_RATIO = 10, 11
# Less memory than this counts as this much, since a ratio of two scraps says nothing.
FLOORS = {"first_s": 0, "later_s": 0, "host_bytes": 8 * 2**20, "temporary_bytes": 2**20}
PEAK_RESET = Path("/proc/self/clear_refs")
LATER_ROUNDS = 9


def cases(factor: int, depth: int) -> list[Workload]:
    """At factor 1, each array is past a CPU's caches, and with a depth of 4 past a GPU's too."""
    taller, wider = {1: (1, 1), FACTOR: (2, 5)}[factor]
    height, width, length = 768 * taller, 768 * wider, 1_100_000 * factor
    images = [12 * factor, 256, 256, 12 * depth]
    plane, lines = [1, height, width, 16 * depth], [1, 8 * depth, length]

    def resize(name: str, shape: list[int], size: list[int], method: str) -> Workload:
        layout = "first" if len(size) == 1 else "last"
        fields = {"shape": shape, "size": size, "method": method, "layout": layout}
        return ResizeWorkload(name=f"resize, {name}", dtype="float32", **fields)

    def cumsum(name: str, shape: list[int], axis: int) -> Workload:
        return CumsumWorkload(name=f"cumsum, {name}", dtype="float32", shape=shape, axis=axis)

    def shuffle(name: str, shape: list[int]) -> Workload:
        fields = {"shape": shape, "layout": "last", "block": 2, "order": "CRD"}
        return DepthToSpaceWorkload(name=f"depth_to_space, {name}", dtype="float32", **fields)

    def view(name: str, length: int, shape: list[int], strides: list[int]) -> Workload:
        fields = {"length": length, "shape": shape, "strides": strides}
        return AsStridedWorkload(name=f"as_strided, {name}", dtype="float32", **fields)

    samples, rows, columns = 8 * depth * length, 4 * depth * height, 4 * width
    return [
        resize("batch", images, [320, 320], "linear"),
        resize("planes", plane, [height * 5 // 4, width * 5 // 4], "linear"),
        resize("long axis, ratio repeats", lines, [length * 5 // 4], "linear"),
        resize("long axis, ratio does not", lines, [length * 5 // 4 + 1], "linear"),
        resize("long axis, nearest", lines, [length * 5 // 4 + 1], "nearest"),
        cumsum("batch", [2304 * depth * factor, 4096], 1),
        cumsum("planes", [rows, columns], 0),
        cumsum("long axis", [samples], 0),
        shuffle("batch", images),
        shuffle("planes", plane),
        view("planes, transposed", rows * columns, [columns, rows], [1, columns]),
        view("long axis, in frames", samples, [samples // 320 - 1, 400], [320, 1]),
    ]


def map_large_blocks_afresh() -> None:
    """Or glibc would reuse freed blocks of up to 32 MiB, unseen, and only at the smaller size."""
    mmap_threshold = -3
    ctypes.CDLL(None).mallopt(mmap_threshold, 2**20)


def peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def time_and_growth(work: Callable[[], object], clock: Clock) -> tuple[float, int]:
    """The seconds that `work` takes, and the most that it adds to the resident memory."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    PEAK_RESET.write_text("5")
    before, start = peak_resident_bytes(), clock()
    work()
    return clock() - start, peak_resident_bytes() - before


def first_call(w: Workload, direction: str, x: jax.Array, clock: Clock) -> tuple[Run, Row]:
    """Traces, builds the tables, compiles and runs."""
    jax.clear_caches()
    function = jitted(with_jaxops(jaxops.default_backend()), w, direction)
    seconds, growth = time_and_growth(lambda: function(x).block_until_ready(), clock)
    program = function.lower(x).compile()
    temporary = program.memory_analysis().temp_size_in_bytes
    return partial(program, x), {
        "first_s": seconds,
        "host_bytes": growth,
        "temporary_bytes": temporary,
    }


def measure(sizes: dict[str, Workload], direction: str, repeats: int) -> Row:
    """CPU time on a CPU, which other processes disturb less, and wall time on a GPU."""
    clock, calls = (
        (time.process_time, 1) if jax.default_backend() == "cpu" else (time.perf_counter, 10)
    )
    operands = {size: jnp.ones(w.operand_shape(direction), w.dtype) for size, w in sizes.items()}
    jax.block_until_ready(operands)
    runs, firsts = {}, {size: [] for size in sizes}
    for _ in range(repeats):
        for size, w in sizes.items():
            runs.pop(size, None)
            runs[size], found = first_call(w, direction, operands[size], clock)
            firsts[size].append(found)
    later = medians_in_turns(runs, LATER_ROUNDS, calls, clock)
    row: Row = {"workload": sizes["base"].name, "direction": direction}
    for size, found in firsts.items():
        medians = {key: statistics.median(one[key] for one in found) for key in found[0]}
        row[size] = {key: round(v, 7) for key, v in (medians | {"later_s": later[size]}).items()}
    return row


def ratios(row: Row) -> dict[str, float]:
    return {
        key: max(row["large"][key], floor) / max(row["base"][key], floor)
        for key, floor in FLOORS.items()
    }


def describe(row: Row) -> str:
    cells = []
    for key, ratio in ratios(row).items():
        base = (
            f"{1000 * row['base'][key]:7.2f} ms"
            if key.endswith("_s")
            else f"{row['base'][key] / 1e6:4.0f} MB"
        )
        cells.append(f"{base} x{ratio:5.1f}{'!' if ratio > MOST_RATIO else ' '}")
    return f"{row['workload']:34}{row['direction']:9}{' '.join(cells)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="cases whose name contains this")
    parser.add_argument("--repeats", type=int, default=3, help="of the first call")
    parser.add_argument("--json", type=Path, help="file for the raw figures")
    args = parser.parse_args()
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    if not PEAK_RESET.exists():
        parser.error(f"measuring peak memory needs Linux's {PEAK_RESET}")
    map_large_blocks_afresh()
    jax.config.update("jax_enable_compilation_cache", False)
    depth, backend, rows = 1 if jax.default_backend() == "cpu" else 4, jaxops.default_backend(), []
    measured = {"machine": machine(), "jax": jax.__version__, "backend": backend, "rows": rows}
    print(f"{measured['machine']}, back end {backend}. ! marks a ratio over {MOST_RATIO}.")
    print(f"{'':43}{'first call':19}{'later calls':19}{'host memory':16}temporaries")
    # What a process pays once would flatter the first case.
    jaxops.resize(jnp.ones(8), (11,)).block_until_ready()
    for base, large in zip(cases(1, depth), cases(FACTOR, depth), strict=True):
        for direction in base.directions if args.only in base.name else ():
            rows.append(measure({"base": base, "large": large}, direction, args.repeats))
            figures.write(args.json, measured)
            print(describe(rows[-1]), flush=True)
    if over := sum(max(ratios(row).values()) > MOST_RATIO for row in rows):
        raise SystemExit(f"{over} of {len(rows)} cases grew more than {MOST_RATIO} times.")


if __name__ == "__main__":
    main()
