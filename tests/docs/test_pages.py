"""The code, links and paths in the manual's pages."""

import functools
import gzip
import re

import jax
import numpy as np
import pytest
from scipy import ndimage

from jaxops._resize.conventions import CONVENTIONS
from tests.docs.pages import PAGES, ROOT, blocks, run_page
from tests.reference import random
from tests.resize.presets import check_weights, matrices, presets, size_pairs

# These have tests of their own: test_api.py for the reference, and the others below.
TESTED_APART = {"README.md", "docs/api.md", "docs/architecture.md", "docs/programs.md"}


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p) and p not in TESTED_APART])
def test_the_examples_run(page):
    assert "jaxops" in run_page(page)


def test_the_readme():
    names = run_page("README.md")
    assert names["y"].shape == (8, 128, 128, 3)
    assert (names["dx"] == 4).all()
    assert names["offsets"].tolist() == [0, 3, 4]


def test_a_larger_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    on_cpus = functools.partial(jax.make_mesh, devices=jax.devices("cpu"))
    monkeypatch.setattr(jax, "make_mesh", on_cpus)
    names = run_page("docs/programs.md")
    assert names["sharded"].addressable_shards[0].data.shape == (4, 64, 64, 32)
    assert names["y"].shape == (5, 64, 64, 3)
    (profile,) = tmp_path.rglob("*.xplane.pb")
    assert b"jaxops.resize.cubic.gradient" in profile.read_bytes()
    (perfetto,) = tmp_path.rglob("perfetto_trace.json.gz")
    if jax.default_backend() == "cpu":
        assert b"jaxops.resize" not in gzip.decompress(perfetto.read_bytes())
    assert "jaxops.resize.cubic.gradient" in names["program"].as_text()


def test_adding_a_convention(run, monkeypatch):
    monkeypatch.setitem(CONVENTIONS, "scipy", run_page("docs/architecture.md")["SciPy"]())
    zoom = functools.partial(ndimage.zoom, order=1, mode="nearest", grid_mode=True)
    (preset,) = presets("scipy")
    check_weights(
        preset, size_pairs(5), 1e-13, lambda x, size, _: zoom(x, np.divide(size, x.shape))
    )
    x, scale = random((9, 14)), (1.3, 0.55)
    np.testing.assert_allclose(run.forward(x, scale=scale, like="scipy"), zoom(x, scale), 0, 1e-13)


def test_the_table_of_conventions():
    section = (ROOT / "docs/resize.md").read_text().split("## Conventions")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| (`.+?`) \|", section, re.MULTILINE)
    listed = {like: set(re.findall(r"`(.+?)`", methods)) for like, methods in rows}
    assert listed == {like: set(convention.methods) for like, convention in CONVENTIONS.items()}


def test_the_flaws_that_the_page_names():
    (area,) = matrices((1077,), 1024, "area", like="opencv")
    assert round(100 * (1 - area.sum(1).min()), 2) == 0.09
    (box,) = matrices((13,), 6, "box", like="pillow")
    assert np.flatnonzero(box.sum(0) == 0).tolist() == [6]
    tone = np.sin(2 * np.pi * 10 / 48 * np.arange(600))
    for decibels, options in [(0, {}), (-18, {"method": "lanczos3", "antialias": True})]:
        aliased = (matrices((600,), 200, **options)[0] @ tone)[20:-20]
        assert round(20 * np.log10(aliased.std() / tone.std())) == decibels


def prose(path):
    return re.sub(r"(?ms)^```.*?^```", "", path.read_text())


def anchors(path):
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths_lead_somewhere(page):
    path = ROOT / page
    for name, anchor in re.findall(r"\]\((?!https?:)([^#)]*)#?([^)]*)\)", prose(path)):
        target = path.parent / name if name else path
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
    for name in re.findall(r"`((?:jaxops|cuda|tests|examples|benchmarks)/[\w./]*)`", prose(path)):
        assert (ROOT / name).exists() or name == "jaxops/_resize/like_scipy.py", name


@pytest.mark.parametrize("page", PAGES)
def test_each_heading_stands_between_empty_lines(page):
    """Otherwise it can end up in the table before it."""
    assert not re.findall(r"(?m).\n#+ .*|^#+ .*\n.", prose(ROOT / page))


def test_the_readme_lists_every_page():
    assert sorted(re.findall(r"^\| \[.+\]\((.+)\)", prose(ROOT / "README.md"), re.M)) == PAGES[1:]
