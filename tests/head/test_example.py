"""examples/segmentation.py, at a small size."""

import re

import jax
import pytest

from examples import segmentation

ROW = r"(.+): loss (\S+) to (\S+), (\S+) ms a step, peak (\S+) MiB"
SMALL = ["--batch=2", "--side=16", "--classes=5", "--width=16", "--levels=2", "--steps=60"]


def test_both_networks_learn_alike(capsys):
    with (
        jax.enable_x64(False),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
    ):
        segmentation.main(SMALL)
    printed = capsys.readouterr().out
    rows = {name: list(map(float, rest)) for name, *rest in re.findall(ROW, printed)}
    assert list(rows) == list(segmentation.VARIANTS), printed
    for first_loss, last_loss, milliseconds, mebibytes in rows.values():
        assert last_loss < first_loss / 2
        assert min(milliseconds, mebibytes) > 0
    ours, theirs = rows.values()
    assert ours[:2] == pytest.approx(theirs[:2], rel=0.05)
