"""Rewrites the tables of docs/performance.md from docs/figures: python -m benchmarks.tables"""

import json
import re
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parents[1] / "docs"


def cell(row: dict[str, Any], name: str) -> str:
    if not (result := row["results"].get(name)):
        return ""
    share = 100 * row["limit_us"] / result["us"]
    return f"{share:.{0 if share >= 1 else 1}f}%" + ("" if result["same_bits"] else " †")


def table(section: str) -> str:
    rows = json.loads((DOCS / "figures" / f"{section}.json").read_text())["rows"]
    names = list(dict.fromkeys(name for row in rows for name in row["results"]))
    lines = [["Workload", "µs", *names], ["---", *["--:"] * (1 + len(names))]]
    for row in rows:
        label = row["workload"] + " (small)" * row["small"]
        label += ", gradient" * (row["direction"] == "gradient")
        lines.append(
            [label, f"{row['results']['jaxops']['us']:.0f}", *(cell(row, n) for n in names)]
        )
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    page = DOCS / "performance.md"
    marked = re.compile(r"(<!-- (\w+) -->\n)(\|.*\n)*")
    page.write_text(marked.sub(lambda match: match[1] + table(match[2]), page.read_text()))


if __name__ == "__main__":
    main()
