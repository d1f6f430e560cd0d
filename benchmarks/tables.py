"""Redraws the docs' tables and plot from docs/figures, with no GPU: python -m benchmarks.tables"""

import itertools
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import figures, plot, scaling, workloads
from benchmarks.figures import (
    DIRECTIONS,
    OURS,
    Row,
    by_column,
    column_of,
    mean_and_lowest,
    share,
    speedup,
)
from benchmarks.random_workloads import FAMILIES

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "docs" / "performance.md", ROOT / "README.md")
# A generated block runs from its marker to the next empty line.
BLOCK = re.compile(r"^(<!-- generated: (\w+) -->\n)(?:.+\n)*", re.MULTILINE)
# A peer with this much of our speed is as fast.
AS_FAST = 0.95


def load(name: str) -> Any:
    return figures.read(figures.FOLDER / f"{name}.json")


def fixed_sections() -> dict[str, list[Row]]:
    """With each peer under the name of its column."""
    sections = load("peers")["sections"]
    for section in dict.fromkeys([*workloads.FIXED, *sections]):
        timed = {row["workload"] for row in sections.get(section, [])}
        if missing := [w.name for w in workloads.load(section) if w.name not in timed]:
            raise SystemExit(f"peers.json lacks {missing[0]}. Run benchmarks.publish --resume.")
    return {section: list(map(by_column, rows)) for section, rows in sections.items()}


def table(header: list[str], lines: list[list[str]], *, words: tuple[int, ...] = (0,)) -> str:
    """Columns are aligned to the right, but for those of `words`."""
    rule = ["---" if column in words else "--:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *lines))


def labelled(name: str, direction: str) -> str:
    return name + ", gradient" * (direction == "gradient")


def percent(part: float) -> str:
    return f"{part:.0%}" if part >= 0.01 else f"{100 * part:.1g}%"


def mean_cell(rows: list[Row], direction: str, name: str, form: str = "{} ({})") -> str:
    scores = mean_and_lowest(rows, direction, name)
    return form.format(*map(percent, scores)) if scores else ""


def setup() -> str:
    peers = load("peers")
    return (
        f"The table and the plot are from one run on an {peers['card']}, whose copy moved\n"
        f"{peers['copy_tb_per_s']:.2f} TB/s, with JAX {peers['jax']} and PyTorch {peers['torch']}."
    )


def headline() -> str:
    labels = {"resize": "resize", "cumsum": "cumsum"}
    labels |= {"depth_to_space": "depth to space", "as_strided": "strided copy"}
    labels |= {"resize_add": "resize and add", "resize_dtype": "resize and convert"}
    labels |= {"resize_loss": "resize and cross entropy", "resize_argmax": "resize and argmax"}
    labels |= {"resize_exact": "resize, to the byte", "crop_and_resize": "crop and resize"}
    labels |= {"grid_sample": "grid sample", "scan": "other scans", "linear_scan": "linear scan"}
    lines = []
    for (section, rows), direction in itertools.product(fixed_sections().items(), DIRECTIONS):
        if ours := mean_cell(rows, direction, OURS, "**{}** ({})"):
            peers = (
                mean_cell(rows, direction, n, "{}") for n in ("JAX", "PyTorch", "torch.compile")
            )
            lines.append(
                [labels[section] if direction == "forward" else "its gradient", ours, *peers]
            )
    return table(["", OURS, "JAX's own", "PyTorch", "`torch.compile`"], lines)


def peers_table() -> str:
    def cell(row: Row, name: str) -> str:
        if result := row["results"].get(name):
            return percent(share(row, name)) + "†" * (not result["same_bits"])
        return "failed" if name in map(column_of, row.get("failures", ())) else ""

    def both(cells: Any) -> str:
        return " / ".join(filter(None, cells))

    sections = fixed_sections()
    timed = figures.contenders_in(list(itertools.chain(*sections.values())))
    lines, columns = [], [*plot.STYLES, *(name for name in timed if name not in plot.STYLES)]
    for section, rows in sections.items():
        means = (both(mean_cell(rows, d, n, "{}") for d in DIRECTIONS) for n in columns)
        lines.append([f"**{section}**, mean", "", *(mean and f"**{mean}**" for mean in means)])
        for name, group in itertools.groupby(rows, lambda row: row["workload"]):
            pair = list(group)
            times = both(f"{row['results'][OURS]['us']:.0f}" for row in pair)
            cells = (both(cell(row, column) for row in pair) for column in columns)
            lines.append([name + " (small)" * pair[0]["small"], times, *cells])
    return table(["Workload", "jaxops, µs", *columns], lines)


def heads() -> str:
    lines = []
    for (section, rows), direction in itertools.product(fixed_sections().items(), DIRECTIONS):
        rows = [row for row in rows if row["direction"] == direction]
        if section in workloads.HEADS and rows:
            speedups = [speedup(row) for row in rows]
            large = {w.name: np.prod(w.output_shape) * w.itemsize for w in workloads.load(section)}
            most = max(r["results"][OURS]["scratch_bytes"] / large[r["workload"]] for r in rows)
            times = f"{statistics.geometric_mean(speedups):.1f} ({min(speedups):.1f})"
            lines.append([labelled(section, direction), times, f"{most:.1%}"])
    return table(["Op", "Times as fast as the best peer", "Scratch, of the large logits"], lines)


def scratch() -> str:
    parts, sections = [], fixed_sections()
    for section in workloads.FIXED:
        rows = sections[section]
        by_name = {w.name: w for w in workloads.load(section)}
        most = max(
            row["results"][OURS]["scratch_bytes"]
            / by_name[row["workload"]].bytes_moved(row["direction"])
            for row in rows
        )
        parts.append(f"{percent(most) if most else 'none'} for `{section}`")
    return (
        "The most that jaxops allocates beside its result and tables, as a share of the bytes\n"
        f"moved, is {', '.join(parts)}."
    )


def as_fast() -> str:
    lines = []
    for section, rows in fixed_sections().items():
        for direction in DIRECTIONS:
            names = [
                row["workload"]
                for row in rows
                if row["direction"] == direction
                and "JAX" in row["results"]
                and share(row, "JAX") >= AS_FAST * share(row, OURS)
            ]
            if names:
                lines.append([labelled(section, direction), ", ".join(names)])
    header = ["Op", f"Workloads where plain JAX has {AS_FAST:.0%} of jaxops's speed, or more"]
    return table(header, lines, words=(0, 1))


def other_workloads() -> str:
    lines = []
    for section, rows in load("other_workloads")["sections"].items():
        slowest = min(rows, key=lambda row: share(row, OURS))
        means = (mean_cell(rows, direction, OURS) for direction in DIRECTIONS)
        lines.append([section, *means, labelled(slowest["workload"], slowest["direction"])])
    return table(["Section", "Forward", "Gradient", "Slowest"], lines, words=(0, 3))


def sweep() -> str:
    measured, lines = load("sweep"), []
    for family, direction in itertools.product(FAMILIES, DIRECTIONS):
        if rows := [row for row in measured[family] if row["direction"] == direction]:
            spread = np.percentile([row["share"] for row in rows], [0, 10, 50, 90])
            slowest = min(rows, key=lambda row: row["share"])["case"]
            lines.append([labelled(family, direction), *map(percent, spread), f"`{slowest}`"])
    header = [f"Seed {measured['seed']}", "Lowest", "10th percentile", "Median", "90th", "Slowest"]
    return table(header, lines, words=(0, 5))


def small_inputs() -> str:
    def cell(rows: list[Row], clock: str) -> str:
        ratios = [row[clock][OURS] / row[clock]["JAX"] for row in rows]
        return f"{statistics.geometric_mean(ratios):.2f} ({max(ratios):.2f})"

    lines = []
    for section, direction in itertools.product(workloads.FIXED, DIRECTIONS):
        rows = [
            r
            for r in load("small")["rows"]
            if (r["section"], r["direction"]) == (section, direction)
        ]
        if rows:
            cells = (cell(rows, clock) for clock in ("single_us", "train_us", "gpu_us"))
            lines.append([labelled(section, direction), *cells])
    return table(["Op", "One call", "In a train", "GPU time alone"], lines)


def growth() -> str:
    lines = []
    for path in sorted(figures.FOLDER.glob("scaling_*.json"), reverse=True):
        measured = figures.read(path)
        ratios = [scaling.ratios(row) for row in measured["rows"]]
        cells = []
        for key in scaling.FLOORS:
            found = [ratio[key] for ratio in ratios]
            cells.append(f"{statistics.median(found):.1f} ({max(found):.1f})")
        over = [
            labelled(row["workload"], row["direction"])
            for row, ratio in zip(measured["rows"], ratios, strict=True)
            if max(ratio.values()) > scaling.MOST_RATIO
        ]
        lines.append(
            [f"{measured['machine']}, JAX {measured['jax']}", *cells, "; ".join(over) or "none"]
        )
    header = ["Machine", "First call", "Later calls", "Host memory", "Temporaries"]
    return table([*header, f"Over {scaling.MOST_RATIO}"], lines, words=(0, 5))


def fallbacks() -> str:
    lines = [
        [labelled(section, direction), *(mean_cell(rows, direction, b) for b in ("pallas", "xla"))]
        for section, rows in load("fallbacks")["sections"].items()
        for direction in DIRECTIONS
    ]
    return table(["Workloads", "Pallas", "XLA"], [line for line in lines if any(line[1:])])


def cpu() -> str:
    measured, cells = load("cpu"), []
    for direction in DIRECTIONS:
        times = [row["ms"] for row in measured["rows"] if row["direction"] == direction]
        speedups = [ms["JAX"] / ms[OURS] for ms in times]
        cells.append(f"{statistics.geometric_mean(speedups):.1f} ({min(speedups):.1f})")
    line = [f"{measured['machine']}, JAX {measured['jax']}", *cells]
    return table(["Machine", "Forward", "Gradient"], [line])


BLOCKS: dict[str, Callable[[], str]] = {
    block.__name__: block
    for block in (
        setup,
        headline,
        peers_table,
        heads,
        scratch,
        as_fast,
        other_workloads,
        sweep,
        small_inputs,
        growth,
        fallbacks,
        cpu,
    )
}


def regenerated(text: str) -> str:
    return BLOCK.sub(lambda match: f"{match[1]}{BLOCKS[match[2]]()}\n", text)


def redraw() -> None:
    for page in PAGES:
        page.write_text(regenerated(page.read_text()))
    plot.draw(load("peers"), figures.FOLDER / "peers.png")


if __name__ == "__main__":
    redraw()
