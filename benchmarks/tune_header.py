"""Writes and reads tuning.h."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tune_fit import ENDS, UNITS, Table

PATH = Path(__file__).parents[1] / "cuda" / "kernels" / "resize" / "tuning.h"


def written(about: str, device: list[int], variants: list[tuple[str, str]], table: Table) -> str:
    def array(values: Any) -> str:
        return "{" + ", ".join(f"{value:.3g}" for value in np.asarray(values)) + "}"

    rows = (
        f'{{"{kernel}", "{variant}", {", ".join(map(array, arrays))}}}'
        for (kernel, variant), *arrays in zip([*variants, ("", "")], *table[:3], strict=True)
    )
    text = f"""// The constants of estimate.cc. {about}
#pragma once

#include "kernels/resize/estimate.h"

namespace jaxops::resize {{

constexpr DeviceLimits kTunedDevice{{{device[0]}, {device[1]}}};

constexpr Tuning kTunings[] = {{{", ".join(rows)},}};

constexpr Units kCorrectionInputs[kTermCount] = {{{", ".join(map(array, table.inputs))},}};

}}  // namespace jaxops::resize
"""
    formatter = [Path(sys.executable).with_name("clang-format"), f"--assume-filename={PATH}"]
    return subprocess.check_output(formatter, input=text, text=True)


def read(header: str) -> tuple[list[tuple[str, str]], Table]:
    def numbers(text: str) -> np.ndarray:
        return np.array(re.findall(r"-?[\d.]+(?:e[+-]\d+)?", text), np.float32)

    rows, inputs = header.split("kTunings[]")[1].split("kCorrectionInputs[kTermCount]")
    found = re.findall(r'"(\w*)",\s*"(\w*)",([^"]*)', rows)
    columns = np.split(np.array([numbers(rest) for *_, rest in found]), [ENDS[-1], -UNITS], axis=1)
    return [row[:2] for row in found[:-1]], Table(*columns, numbers(inputs).reshape(-1, UNITS))
