import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/unet.py"
ROW = r"(\S+): (\S+) ms a step, peak (\S+) MiB, loss (\S+) to (\S+), two runs end with (.+) weights"


def test_both_variants_learn_alike():
    small = ["--batch=2", "--side=16", "--width=8", "--levels=1", "--steps=30"]
    printed = subprocess.check_output([sys.executable, EXAMPLE, *small], text=True)
    rows = {name: rest for name, *rest in re.findall(ROW, printed)}
    assert list(rows) == ["jaxops", "jax.image.resize"], printed
    assert rows["jaxops"][-1] == "the same"
    ours, theirs = ([float(figure) for figure in row[:-1]] for row in rows.values())
    for milliseconds, mebibytes, first_loss, last_loss in (ours, theirs):
        assert min(milliseconds, mebibytes) > 0
        assert last_loss < first_loss / 2
    assert ours[2:] == pytest.approx(theirs[2:], rel=0.05)
