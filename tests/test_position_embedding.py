import re
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

EXAMPLE = Path(__file__).parents[1] / "examples/position_embedding.py"


def test_only_ours_gives_pytorchs_embedding():
    try:
        checkpoint = hf_hub_download("facebook/dinov2-small", "model.safetensors")
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"the checkpoint cannot be downloaded: {error}")
    printed = subprocess.check_output(
        [sys.executable, EXAMPLE, "--checkpoint", checkpoint], text=True
    )
    assert "From (37, 37) patches to (16, 16)" in printed
    ours, *jax = map(float, re.findall(r"relative norm (\S+)", printed))
    assert ours < 1e-5
    assert len(jax) == 2
    assert min(jax) > 1e-2
