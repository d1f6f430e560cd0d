"""The scripts in examples/."""

import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from matplotlib.image import imread

import jaxops
from examples import demo
from jaxops._core.backends import obstacle_to, on_cuda_by_default
from tests.docs.pages import ROOT

ROW = r"(\S+): (\S+) ms a step, peak (\S+) MiB, loss (\S+) to (\S+), two runs end with (.+) weights"


def output_of(script, *arguments):
    command = [sys.executable, ROOT / "examples" / script, *arguments]
    return subprocess.check_output(command, text=True)


def test_demo(tmp_path):
    picture = tmp_path / "demo.png"
    printed = output_of("demo.py", picture)
    expected = jaxops.default_backend()
    if expected == "xla" and on_cuda_by_default() and not obstacle_to("pallas", on_cuda=True):
        expected = "pallas"
    assert f"back end: {expected}," in printed
    psnr = {name: float(value) for name, value in re.findall(r"(.+): (.+) dB", printed)}
    assert psnr["cubic, fitted"] > psnr["cubic"] > psnr["linear"] > psnr["nearest"] > 15
    assert imread(picture).std() > 0.1


@pytest.mark.parametrize("backend", ["pallas", "xla"])
def test_the_demo_names_the_back_end(backend):
    program = jax.jit(lambda x: jaxops.resize(x, 8, backend=backend)).lower(np.ones(4))
    assert demo.backend_that_runs(program) == backend


def test_top_p():
    printed = output_of("top_p.py")
    drawn = [int(count) for count in re.findall(r"drawn (\d+)", printed)]
    assert drawn == [0, pytest.approx(6250, abs=200), 0, pytest.approx(3750, abs=200)]


def test_only_ours_gives_pytorchs_embedding():
    try:
        checkpoint = hf_hub_download("facebook/dinov2-small", "model.safetensors")
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"the checkpoint cannot be downloaded: {error}")
    printed = output_of("position_embedding.py", "--checkpoint", checkpoint)
    assert "From (37, 37) patches to (16, 16)" in printed
    ours, *theirs = map(float, re.findall(r"relative norm (\S+)", printed))
    assert ours < 1e-5
    assert len(theirs) == 2
    assert min(theirs) > 1e-2


def test_both_u_nets_learn_alike():
    small = ["--batch=2", "--side=16", "--width=8", "--levels=1", "--steps=30"]
    printed = output_of("unet.py", *small)
    rows = {name: rest for name, *rest in re.findall(ROW, printed)}
    assert list(rows) == ["jaxops", "jax.image.resize"], printed
    assert rows["jaxops"][-1] == "the same"
    ours, theirs = ([float(figure) for figure in row[:-1]] for row in rows.values())
    for milliseconds, mebibytes, first_loss, last_loss in (ours, theirs):
        assert min(milliseconds, mebibytes) > 0
        assert last_loss < first_loss / 2
    assert ours[2:] == pytest.approx(theirs[2:], rel=0.05)
