"""Each way to install the committed tree, from an empty directory. Needs a package index."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import ROOT, blocks
from tests.emulator import find_nvcc

REPORT = """
import importlib.resources, importlib.util
assert y.shape == (8, 128, 128, 3) and (dx == 4).all()
assert (importlib.resources.files("jaxops") / "py.typed").is_file()
built = importlib.util.find_spec("jaxops._cuda")
print(jaxops.__file__, bool(built and importlib.import_module("jaxops._cuda").handlers()))
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", "build"], check=True)
    return folder / "bin/python"


@pytest.mark.parametrize("has_nvcc", [False, True], ids=["without nvcc", "with nvcc"])
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_readme_s_example_runs(python, tmp_path, source, has_nvcc):
    if has_nvcc and not find_nvcc():
        pytest.skip("there is no nvcc")
    environment = {k: v for k, v in os.environ.items() if not re.match("JAXOPS_|PYTHONPATH", k)}
    environment["CUDACXX"] = find_nvcc() if has_nvcc else str(tmp_path / "no-nvcc")
    empty = tmp_path / "empty"
    empty.mkdir()

    def run(*command):
        return subprocess.check_output(command, cwd=empty, env=environment, text=True)

    package = f"git+{ROOT.as_uri()}"
    if source != "git":
        run("git", "clone", "-q", ROOT, tmp_path / "clone")
        run(python, "-m", "build", f"--{source}", "-o", tmp_path / "dist", tmp_path / "clone")
        (package,) = (tmp_path / "dist").iterdir()
    run(python, "-m", "pip", "uninstall", "-qy", "jaxops")
    run(python, "-m", "pip", "install", "-q", "--no-cache-dir", package)

    (example,) = (text for _, text in blocks("README.md"))
    location, loaded = run(python, "-c", example + REPORT).split()
    assert Path(location).is_relative_to(python.parents[1])
    assert loaded == str(has_nvcc)
