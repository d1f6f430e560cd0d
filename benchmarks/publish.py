"""Times all peers and remakes the JSON, the table and the plot: python -m benchmarks.publish"""

import argparse
import time
from pathlib import Path

import jax

from benchmarks import contenders, figures, measuring, tables, torch_functions, workloads
from benchmarks.gpu_clock import require_gpu

STEPS = ("compile", "measure", "draw")
CACHE = Path(__file__).parents[1] / "build" / "benchmark_cache"


def keep_compilations() -> None:
    """PyTorch keeps its own without being asked."""
    jax.config.update("jax_compilation_cache_dir", str(CACHE))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def unfinished(path: Path) -> tuple[dict, list[measuring.Entry]]:
    """The figures of a run that was stopped, and the workloads that it lacks.

    Only the same GPU and the same code can go on with it.
    """
    if not path.exists():
        raise SystemExit(f"There is no {path} to resume. Leave out --resume.")
    measured = figures.read(path)
    for key, value in measuring.setup().items():
        if measured[key] != value:
            raise SystemExit(f"{path} has {key} {measured[key]}, not {value}. Leave out --resume.")
    done = {(s, row["workload"]) for s, rows in measured["sections"].items() for row in rows}
    entries = [
        (s, w) for s, w in measuring.entries_of(workloads.PUBLISHED) if (s, w.name) not in done
    ]
    return measured, entries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--steps",
        nargs="+",
        choices=STEPS,
        default=STEPS,
        help="compile fills caches on disk, which speed up measure; draw needs no GPU",
    )
    parser.add_argument("--json", type=Path, default=figures.FOLDER / "peers.json")
    parser.add_argument("--resume", action="store_true", help="measure only what the file lacks")
    args = parser.parse_args()
    if "draw" in args.steps and args.json.resolve() != (figures.FOLDER / "peers.json").resolve():
        parser.error("draw reads docs/figures/peers.json. With --json, leave it out of --steps")
    start = time.monotonic()

    def finished(part: str) -> None:
        print(f"{part} after {time.monotonic() - start:.0f} s", flush=True)

    if {"compile", "measure"} & set(args.steps):
        require_gpu(parser)
        keep_compilations()
        measured, entries = None, measuring.entries_of(workloads.PUBLISHED)
        if args.resume:
            measured, entries = unfinished(args.json)
        chosen = [w for _, w in entries]
        # One after the other, since XLA times its candidates on the GPU while it compiles.
        if "compile" in args.steps:
            torch_functions.fill_compile_cache(chosen)
            finished("PyTorch compiled")
        fields = contenders.with_kernels(chosen, peers=True)
        finished("JAX compiled")
    if "measure" in args.steps:
        measured = measured or measuring.new_figures()
        measuring.measure(entries, fields, measured, lambda: figures.write(args.json, measured))
        finished("Measured")
    if "draw" in args.steps:
        tables.redraw()


if __name__ == "__main__":
    main()
