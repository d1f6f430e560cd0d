"""The docs show the figures that the JSON holds."""

import shutil

import pytest
from PIL import Image

from benchmarks import figures, plot, tables, workloads


def test_the_pages_match_the_figures():
    texts = [page.read_text() for page in tables.PAGES]
    markers = [name for text in texts for _, name in tables.BLOCK.findall(text)]
    assert sorted(markers) == sorted(tables.BLOCKS)
    for text in texts:
        assert text == tables.regenerated(text), "run python -m benchmarks.tables"


def test_the_plot_shows_the_figures():
    with Image.open(figures.FOLDER / "peers.png") as picture:
        assert picture.info["Source"] == plot.digest(tables.load("peers"))


@pytest.fixture
def peers(tmp_path, monkeypatch):
    """The figures of the peers, in a copy of the docs."""
    monkeypatch.setattr(figures, "FOLDER", shutil.copytree(figures.FOLDER, tmp_path / "figures"))
    copies = [tmp_path / page.name for page in tables.PAGES]
    for page, copy in zip(tables.PAGES, copies, strict=True):
        shutil.copy(page, copy)
    monkeypatch.setattr(tables, "PAGES", copies)
    return tables.load("peers")


def test_new_figures_reach_the_pages_and_the_plot(peers):
    for row in peers["sections"]["cumsum"]:
        row["limit_us"] = 100
        row["results"] = {
            "jaxops": {"us": 200, "same_bits": True, "scratch_bytes": 0},
            "jax.lax.cumsum": {"us": 400_000, "same_bits": False},
        }
        row["failures"] = {"torch": "out of memory"}
    figures.write(figures.FOLDER / "peers.json", peers)
    tables.redraw()
    page, readme = (path.read_text() for path in tables.PAGES)
    assert "| rows | 200 | 50% | 0.03%† | failed |  |  |" in page
    assert "| cumsum | **50%** (50%) | 0.03% |  |  |\n" in readme
    test_the_pages_match_the_figures()
    test_the_plot_shows_the_figures()


def test_an_unfinished_run_is_not_published(peers):
    del peers["sections"]["as_strided"]
    figures.write(figures.FOLDER / "peers.json", peers)
    with pytest.raises(SystemExit, match=r"lacks to_channels_last.*--resume"):
        tables.redraw()


def test_a_head_is_compared_with_its_best_peer(peers):
    def row(w, microseconds):
        times = {"jaxops": 100, "torch": 5000, figures.UNFUSED: microseconds}
        results = {
            n: {"us": us, "same_bits": True, "scratch_bytes": 2**25} for n, us in times.items()
        }
        return {
            "workload": w.name,
            "direction": "forward",
            "small": False,
            "limit_us": 200,
            "results": results,
        }

    chosen = workloads.load("resize_argmax")
    peers["sections"]["resize_argmax"] = list(map(row, chosen, (200, 800)))
    figures.write(figures.FOLDER / "peers.json", peers)
    assert "| resize_argmax | 4.0 (2.0) | 5.3% |" in tables.heads()
    assert "| roads_19 | 100 | 200% |  | 4% |  |  | 25% |" in tables.peers_table()
    assert "| resize and argmax | **200%** (200%) |" in tables.headline()
