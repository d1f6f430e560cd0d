"""When Pallas runs by default, and what it declines."""

import json
import warnings
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest

import jaxops
from jaxops._core import backends, extension, pallas
from tests.pallas.workloads import each_workload, program
from tests.runner import (
    compiled_pallas_calls,
    custom_calls,
    interprets_pallas,
    kernels_in,
    lowered_for_cuda,
    remove_dialects,
)

FIGURES = Path(__file__).parents[2] / "docs/figures/fallbacks.json"


def array(*shape, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, jnp.dtype(dtype))


ROWS = array(4096, 4096)


def along_rows(x, backend=None):
    return jaxops.cumsum(x, -1, backend=backend)


@pytest.fixture
def bare_gpu(monkeypatch):
    """A process with an NVIDIA GPU and no extension, which has not been warned."""
    device = SimpleNamespace(compute_capability="9.0")
    monkeypatch.setattr(pallas, "cuda_device", lambda: device)
    monkeypatch.setattr(extension, "UNAVAILABLE_REASON", "it was not built. Build it")
    backends._warn_of_fallback.cache_clear()
    return device


def picks_pallas(function, *args):
    return compiled_pallas_calls(lowered_for_cuda(function, *args)) > 0


def test_the_extension_comes_first(bare_gpu, monkeypatch):
    monkeypatch.setattr(extension, "UNAVAILABLE_REASON", None)
    with warnings.catch_warnings(action="error"):
        lowered = lowered_for_cuda(along_rows, ROWS)
    assert (custom_calls(lowered), compiled_pallas_calls(lowered)) == (1, 0)


@pytest.mark.parametrize("platform", ["cpu", "tpu", "rocm"])
def test_other_platforms_never_get_it(bare_gpu, platform):
    with warnings.catch_warnings(action="error"):
        lowered = jax.jit(along_rows).trace(ROWS).lower(lowering_platforms=(platform,))
    assert not compiled_pallas_calls(lowered)
    assert not interprets_pallas(lowered)


def test_a_process_without_a_gpu_neither_gets_it_nor_is_warned(bare_gpu, monkeypatch):
    monkeypatch.setattr(pallas, "cuda_device", lambda: None)
    with warnings.catch_warnings(action="error"):
        traced = jax.jit(lambda x: along_rows(x)).trace(ROWS)
        assert not kernels_in(traced.lower(lowering_platforms=("cuda",)))


def test_the_first_call_warns_and_no_other(bare_gpu):
    with warnings.catch_warnings(action="always", record=True) as seen:
        for backend in ("xla", "pallas"):
            lowered_for_cuda(lambda x, backend=backend: along_rows(x, backend), ROWS)
        assert not seen
        assert picks_pallas(along_rows, ROWS)
        lowered_for_cuda(lambda x: jaxops.resize(x, (8, 8)), ROWS)
    (warning,) = seen
    assert "it was not built. Build it" in str(warning.message)


def test_an_old_gpu_gets_xla(bare_gpu):
    bare_gpu.compute_capability = "7.5"
    assert not picks_pallas(along_rows, ROWS)
    with pytest.raises(jaxops.BackendUnavailableError, match=r"the GPU has 7\.5"):
        picks_pallas(lambda x: along_rows(x, "pallas"), ROWS)


def test_a_jax_without_the_dialect_gets_xla(bare_gpu, monkeypatch):
    remove_dialects(monkeypatch)
    assert not picks_pallas(along_rows, ROWS)
    with pytest.raises(jaxops.BackendUnavailableError, match="no Triton dialect"):
        picks_pallas(lambda x: along_rows(x, "pallas"), ROWS)


def test_an_export_gets_xla(bare_gpu):
    assert picks_pallas(along_rows, ROWS)
    exported = jax.export.export(jax.jit(along_rows), platforms=["cuda"])(ROWS)
    assert "custom_call" not in exported.mlir_module()


@each_workload
def test_no_workload_is_declined_and_the_default_follows_the_figures(bare_gpu, section, w):
    # A cumsum's gradient is not timed, but it must lower.
    directions = ["forward", "gradient"] if jnp.issubdtype(w.dtype, jnp.inexact) else ["forward"]
    picked = {each: picks_pallas(*program(section, w, each, None)) for each in directions}
    assert all(
        picked[each] or picks_pallas(*program(section, w, each, "pallas")) for each in picked
    )
    rows = json.loads(FIGURES.read_text())["sections"][section]
    rows = [row for row in rows if row["workload"] == w.name]
    assert rows
    for row in rows:
        speedup = row["results"]["xla"]["us"] / row["results"]["pallas"]["us"]
        assert speedup > 1 if picked[row["direction"]] else speedup < 1.25, row


def doubled(x, backend):
    return jaxops.resize(x, scale=2, axes=-1, backend=backend)


@pytest.mark.parametrize(
    ("function", "x", "reason"),
    [
        (along_rows, array(4096, 4096, dtype="complex64"), "dtype complex64"),
        (along_rows, array(4096, 4096, dtype="int4"), "dtype int4"),
        (along_rows, array(4096, 4096, dtype="float8_e5m2"), "dtype float8_e5m2"),
        (along_rows, array(2**19, 4096), "too many to index"),
        (doubled, array(2**18, 4096), "too many to index"),
        (doubled, array(4096, 4096, dtype="int32"), "cannot hold dtype int32"),
    ],
)
def test_what_it_declines_goes_to_xla(bare_gpu, function, x, reason):
    assert picks_pallas(lambda x: function(x, None), ROWS)
    assert not picks_pallas(lambda x: function(x, None), x)
    with pytest.raises(jaxops.BackendUnavailableError, match=f"{reason}.*Use 'xla'"):
        picks_pallas(lambda x: function(x, "pallas"), x)


def test_a_symbolic_shape_is_declined():
    x = array(*jax.export.symbolic_shape("batch, 4096"))
    with pytest.raises(jaxops.BackendUnavailableError, match="is symbolic"):
        jax.export.export(jax.jit(lambda x: along_rows(x, "pallas")))(x)
