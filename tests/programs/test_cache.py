import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("fixture", "platform"), [("emulated", "cpu"), ("cuda", "gpu")])
def test_a_second_process_finds_every_program(request, tmp_path, fixture, platform):
    request.getfixturevalue(fixture)
    command = [sys.executable, "-m", "tests.programs.cached_run", tmp_path, platform]
    first, second = (
        json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]).splitlines()[-1])
        for _ in range(2)
    )
    assert len(first) >= 2
    assert {name: run["hit"] for name, run in first.items()} == dict.fromkeys(first, False)
    assert second == {name: {**run, "hit": True} for name, run in first.items()}
