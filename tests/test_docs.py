"""The examples, and those in the README and the docstrings."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from matplotlib.image import imread

import jaxops

ROOT = Path(__file__).parents[1]


def test_demo(tmp_path):
    picture = tmp_path / "demo.png"
    printed = subprocess.check_output(
        [sys.executable, ROOT / "examples/demo.py", picture], text=True
    )
    assert f"back end: {jaxops.default_backend()}," in printed
    psnr = {name: float(value) for name, value in re.findall(r"(.+): (.+) dB", printed)}
    assert psnr["cubic, fitted"] > psnr["cubic"] > psnr["linear"] > psnr["nearest"] > 15
    assert imread(picture).std() > 0.1


def test_readme_example():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    names = {}
    exec(example, names)
    assert names["y"].shape == (8, 128, 128, 3)
    assert (names["dx"] == 4).all()


@pytest.mark.parametrize(
    "function",
    [
        jaxops.resize,
        jaxops.cumsum,
        jaxops.as_strided,
        jaxops.as_strided_scatter,
        jaxops.strided_copy,
        jaxops.sliding_window_view,
        jaxops.depth_to_space,
        jaxops.space_to_depth,
    ],
)
def test_docstring_examples(function):
    (examples,) = doctest.DocTestFinder().find(function, globs={})
    with jax.enable_x64(False):
        results = doctest.DocTestRunner().run(examples)
    assert results.attempted > 0
    assert results.failed == 0


def test_top_p():
    printed = subprocess.check_output([sys.executable, ROOT / "examples/top_p.py"], text=True)
    drawn = [int(count) for count in re.findall(r"drawn (\d+)", printed)]
    assert drawn == [0, pytest.approx(6250, abs=200), 0, pytest.approx(3750, abs=200)]
