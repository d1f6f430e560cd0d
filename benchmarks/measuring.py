"""Times each workload's contenders on the GPU, and prints and saves the rows as they come."""

import hashlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import torch

import jaxops
from benchmarks import workloads
from benchmarks.contenders import Field
from benchmarks.figures import DIRECTIONS, OURS, Row, contenders_in, mean_and_lowest, share
from benchmarks.gpu_clock import copy_bytes_per_microsecond, gpu_microseconds
from benchmarks.operands import Call, Contender

# Timings taken right after gigabytes are freed come out up to a tenth slower.
SETTLE_SECONDS = 0.2
COMPARED_RUNS = 4
# A workload, after the name of its section.
Entry = tuple[str, workloads.Workload]


def entries_of(sections: Sequence[str], only: str = "") -> list[Entry]:
    return [(s, w) for s in sections for w in workloads.load(s) if only in w.name]


def _fingerprint() -> str:
    """Of this one GPU, and of the code that is timed."""
    digest = hashlib.sha256(str(torch.cuda.get_device_properties().uuid).encode())
    for folder in jaxops.__path__:
        for path in sorted(Path(folder).rglob("*")):
            if path.suffix in (".py", ".so"):
                digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def setup() -> dict[str, str]:
    versions = {"jax": jax.__version__, "torch": str(torch.__version__)}
    return {"card": torch.cuda.get_device_name(), **versions, "gpu_and_code": _fingerprint()}


def new_figures() -> dict[str, Any]:
    speed = round(copy_bytes_per_microsecond() / 1e6, 3)
    return setup() | {"copy_tb_per_s": speed, "sections": {}}


def _repeats_its_bits(call: Call) -> bool:
    def bits_of(result: Any) -> torch.Tensor:
        tensor = result.detach() if isinstance(result, torch.Tensor) else torch.from_dlpack(result)
        return tensor.reshape(-1).view(torch.uint8)

    def bits() -> list[torch.Tensor]:
        return [bits_of(leaf) for leaf in jax.tree.leaves(jax.block_until_ready(call.run()))]

    first = bits()
    return all(all(map(torch.equal, first, bits())) for _ in range(COMPARED_RUNS - 1))


def _measure_contender(contender: Contender) -> dict[str, dict[str, Any]]:
    calls = contender()
    times = {direction: gpu_microseconds(call.run) for direction, call in calls.items()}
    return {
        direction: {
            "us": round(times[direction], 2),
            "same_bits": _repeats_its_bits(call),
            "scratch_bytes": call.scratch_bytes,
        }
        for direction, call in calls.items()
    }


def _measure_workload(w: workloads.Workload, field: Field, tb_per_s: float) -> list[Row]:
    """A peer that fails twice is recorded as failed, and does not cost the run the others."""
    results, failures = {}, {}
    for attempt in range(2):
        if not (waiting := [name for name in field if name not in results]):
            break
        torch.cuda.empty_cache()
        time.sleep(SETTLE_SECONDS)
        for name in waiting:
            try:
                with jax.enable_x64(w.needs_x64):
                    results[name] = _measure_contender(field[name])
            except Exception as error:
                print(f"{name} failed on {w.name}: {error!r:.200}")
                if attempt and name == OURS:
                    raise
                if attempt:
                    failures[name] = f"{error!r:.200}"
    return [
        {
            "workload": w.name,
            "direction": d,
            "small": w.small,
            "limit_us": round(w.bytes_moved(d) / tb_per_s / 1e6, 2),
            "results": {name: results[name][d] for name in field if d in results.get(name, {})},
        }
        | ({"failures": failures} if failures else {})
        for d in w.directions
    ]


def _describe(row: Row) -> str:
    shares = " ".join(
        f"{name} {share(row, name):4.0%}{' ' if result['same_bits'] else '*'}"
        for name, result in row["results"].items()
    )
    if ours := row["results"].get(OURS):
        scratch = f" scratch {ours['scratch_bytes']} B" if ours["scratch_bytes"] else ""
        shares = f"{ours['us']:7.1f} us  {shares}{scratch}"
    return f"{row['workload']:21}{row['direction']:9}{shares}"


def _summarise(section: str, rows: list[Row]) -> None:
    for direction in DIRECTIONS:
        for name in contenders_in(rows):
            if scores := mean_and_lowest(rows, direction, name):
                summary = "geometric mean {:.1%}, lowest {:.1%}".format(*scores)
                print(f"{section} {direction} {name}: {summary}")
    speedups = [
        (share(row, OURS) / share(row, name), name, row["workload"], row["direction"])
        for row in rows
        for name in row["results"]
        if name != OURS and OURS in row["results"]
    ]
    if speedups:
        print("closest peer: we run at {:.2f} x the speed of {} on {} {}".format(*min(speedups)))


def measure(
    entries: list[Entry], fields: list[Field], figures: dict[str, Any], save: Callable[[], None]
) -> None:
    """Adds the rows to `figures`, and saves after each workload."""
    print(f"{figures['card']}: a copy moves {figures['copy_tb_per_s']:.2f} TB/s")
    print("* marks a result that changed between runs")
    for (section, w), field in zip(entries, fields, strict=True):
        rows = _measure_workload(w, field, figures["copy_tb_per_s"])
        figures["sections"].setdefault(section, []).extend(rows)
        save()
        print("\n".join(map(_describe, rows)), flush=True)
    for section, rows in figures["sections"].items():
        _summarise(section, rows)
