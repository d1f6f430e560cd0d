import re
from pathlib import Path

import jax
import jax.numpy as jnp

import jaxops

PAGE = Path(__file__).parents[2] / "docs/programs.md"


def run_example(containing):
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (block,) = (block for block in blocks if containing in block)
    names = {"jax": jax, "jnp": jnp, "jaxops": jaxops}
    with jax.enable_x64(False):
        exec(block, names)
    return names


def test_many_devices(monkeypatch):
    make_mesh, kinds = jax.make_mesh, (jax.sharding.AxisType.Explicit,) * 2
    devices = jax.devices("cpu")
    monkeypatch.setattr(jax, "make_mesh", lambda *mesh: make_mesh(*mesh, kinds, devices=devices))
    assert run_example("make_mesh")["y"].addressable_shards[0].data.shape == (4, 64, 64, 32)


def test_export():
    assert run_example("deserialize")["y"].shape == (5, 64, 64, 3)


def test_the_profiler(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example("profiler")
    (profile,) = tmp_path.rglob("*.xplane.pb")
    assert b"jaxops.resize.cubic.gradient" in profile.read_bytes()
    assert list(tmp_path.rglob("perfetto_trace.json.gz"))
