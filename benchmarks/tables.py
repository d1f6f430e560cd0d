"""Rewrites the tables of docs/performance.md from docs/figures: python -m benchmarks.tables"""

import itertools
import json
import re
import statistics
from pathlib import Path
from typing import Any

import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
DIRECTIONS = ("forward", "gradient")
Table = list[list[str]]  # The header first.


def labelled(name: str, direction: str) -> str:
    return name + ", gradient" * (direction == "gradient")


def cell(row: dict[str, Any], name: str) -> str:
    if not (result := row["results"].get(name)):
        return ""
    share = 100 * row["limit_us"] / result["us"]
    return f"{share:.{0 if share >= 1 else 1}f}%" + ("" if result["same_bits"] else " †")


def figures(name: str) -> Any:
    return json.loads((DOCS / "figures" / f"{name}.json").read_text())


def workload_table(section: str) -> Table:
    rows = figures(section)["rows"]
    names = list(dict.fromkeys(name for row in rows for name in row["results"]))
    lines = [["Workload", "µs", *names]]
    for row in rows:
        label = labelled(row["workload"] + " (small)" * row["small"], row["direction"])
        lines.append(
            [label, f"{row['results']['jaxops']['us']:.0f}", *(cell(row, n) for n in names)]
        )
    return lines


def sweep_table() -> Table:
    lines = [["Family", "Lowest", "10th percentile", "Median", "90th"]]
    for family, direction in itertools.product(("resize", "cumsum", "copy"), DIRECTIONS):
        shares = [r["share"] for r in figures("sweep")[family] if r["direction"] == direction]
        if shares:
            spread = np.percentile(shares, [0, 10, 50, 90])
            lines.append([labelled(family, direction), *(f"{share:.0%}" for share in spread)])
    return lines


def fallback_table() -> Table:
    def summary(rows: list[Any], backend: str) -> str:
        shares = [row["limit_us"] / row["results"][backend]["us"] for row in rows]
        return f"{statistics.geometric_mean(shares):.0%} ({min(shares):.0%})"

    lines = [["Workloads", "Pallas", "XLA"]]
    for section, rows in figures("fallbacks")["sections"].items():
        for direction in DIRECTIONS:
            if chosen := [r for r in rows if r["direction"] == direction and not r["small"]]:
                summaries = (summary(chosen, backend) for backend in ("pallas", "xla"))
                lines.append([labelled(section, direction), *summaries])
    return lines


def table(name: str) -> str:
    summaries = {"sweep": sweep_table, "fallbacks": fallback_table}
    header, *rows = summaries[name]() if name in summaries else workload_table(name)
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    page = DOCS / "performance.md"
    marked = re.compile(r"(<!-- (\w+) -->\n)(\|.*\n)*")
    page.write_text(marked.sub(lambda match: match[1] + table(match[2]), page.read_text()))


if __name__ == "__main__":
    main()
