"""Fits the costs by which a resize chooses its kernel, and writes them to tuning.h.

python -m benchmarks.tune measure timings.json --seeds 1 2 3   (on the GPU)
python -m benchmarks.tune fit timings.json
"""

import argparse
import json
from pathlib import Path
from typing import Any

import jax
import torch

from benchmarks import tune_calls, tune_fit
from benchmarks.gpu_clock import require_gpu

TABLE = Path(__file__).parents[1] / "cuda" / "kernels" / "resize" / "tuning.h"
# The fixed workloads come from real models, and count for this many random shapes.
MODEL_WEIGHT = 6


def measure(path: Path, seeds: list[int], cases: int) -> None:
    card = torch.cuda.get_device_properties()
    device = [card.multi_processor_count, card.shared_memory_per_block_optin]
    timings: dict[str, Any] = {"card": card.name, "device": device, "calls": []}
    for seed in [None, *seeds]:
        timed = tune_calls.timings_of(list(tune_calls.calls_of(seed, cases)))
        timings["calls"] += (
            call | {"weight": MODEL_WEIGHT if seed is None else 1} for call in timed
        )
        path.write_text(json.dumps(timings))
        print(f"{len(timings['calls'])} calls are timed", flush=True)


def fit(paths: list[Path], table: Path) -> None:
    files = [json.loads(path.read_text()) for path in paths]
    if len({file["card"] for file in files}) > 1:
        raise SystemExit("The timings come from different cards. Fit those of one.")
    samples = tune_fit.samples_of([call for file in files for call in file["calls"]])
    costs = tune_fit.fitted(samples)
    summary = tune_fit.summary(samples, costs)
    print(summary)
    table.write_text(tune_fit.header(files[0], summary, samples, costs))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    measuring, fitting = commands.add_parser("measure"), commands.add_parser("fit")
    measuring.add_argument("timings", type=Path)
    measuring.add_argument("--seeds", type=int, nargs="*", default=[], help="beside the workloads")
    measuring.add_argument("--cases", type=int, default=100, help="for each seed")
    fitting.add_argument("timings", type=Path, nargs="+")
    fitting.add_argument("--table", type=Path, default=TABLE)
    args = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    if args.command == "fit":
        return fit(args.timings, args.table)
    require_gpu(parser)
    measure(args.timings, args.seeds, args.cases)


if __name__ == "__main__":
    main()
