"""GPU time of each workload as a share of the memory limit: python -m benchmarks.gpu resize"""

import argparse
from pathlib import Path
from typing import Any

from benchmarks import contenders, figures, measuring, torch_functions
from benchmarks.gpu_clock import require_gpu


def save(path: Path | None, measured: dict[str, Any]) -> None:
    if path and path.is_dir():
        setup = {key: value for key, value in measured.items() if key != "sections"}
        for section, rows in measured["sections"].items():
            figures.write(path / f"{section}.json", setup | {"rows": rows})
    else:
        figures.write(path, measured)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+", help="tables of benchmarks/workloads.toml")
    parser.add_argument("--only", default="", help="workloads whose name contains this")
    parser.add_argument("--peers", action="store_true", help="time the peers too")
    parser.add_argument(
        "--json", type=Path, help="file for the raw figures, or a folder for one file a section"
    )
    args = parser.parse_args()
    require_gpu(parser)
    entries = measuring.entries_of(args.sections, args.only)
    chosen = [w for _, w in entries]
    if args.peers:
        torch_functions.fill_compile_cache(chosen)
    fields = contenders.with_kernels(chosen, peers=args.peers)
    measured = measuring.new_figures()
    measuring.measure(entries, fields, measured, lambda: save(args.json, measured))


if __name__ == "__main__":
    main()
