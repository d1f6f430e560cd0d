"""The GPU benchmarks, on the CPU with a clock that always reads the same."""

import sys
from types import SimpleNamespace

import jax
import pytest
import torch

import jaxops
from benchmarks import (
    contenders,
    cub,
    fallbacks,
    figures,
    gpu,
    jax_functions,
    measuring,
    operands,
    publish,
    small,
    sweep,
    torch_functions,
    workloads,
)
from tests import emulator

TINY = {"resize": "linear_1d", "cumsum": "rows", "depth_to_space": "rgb", "as_strided": "crop"}
TINY |= {f"resize_{op}": "line" for op in ("add", "dtype", "loss", "argmax")}


def run(command, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["benchmark", *map(str, arguments)])
        command.main()


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    def microseconds(call):
        call()
        return 2.0

    def tiny(section, file=None, load=workloads.load):
        return [w for w in load(section, "small_workloads.toml") if w.name == TINY[section]]

    stand_ins = {
        "require_gpu": lambda parser: None,
        "gpu_microseconds": microseconds,
        "copy_bytes_per_microsecond": lambda: 1e6,
        "with_jaxops": lambda backend: jax_functions.with_jaxops("xla"),
        "draw": lambda family, seed: iter(tiny(family)),
    }
    for module in (contenders, fallbacks, gpu, measuring, publish, small, sweep):
        for name in stand_ins.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, stand_ins[name])
    monkeypatch.setattr(workloads, "load", tiny)
    monkeypatch.setattr(workloads, "PUBLISHED", tuple(TINY))
    monkeypatch.setattr(operands, "DEVICE", "cpu")
    monkeypatch.setattr(measuring, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "no card")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda: SimpleNamespace(uuid=1))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch_functions, "_compiled", lambda function: function)
    monkeypatch.setattr(torch_functions, "fill_compile_cache", lambda workloads: None)
    monkeypatch.setattr(publish, "keep_compilations", lambda: None)
    # For every thread, as a context would not be.
    jax.config.update("jax_default_device", jax.devices("cpu")[0])
    yield
    jax.config.update("jax_default_device", None)


def test_a_stopped_run_resumes_and_a_peer_may_fail(tmp_path, monkeypatch):
    def stop_at_copies(w, calls=torch_functions.calls, **flags):
        if w.name == "rgb":
            raise KeyboardInterrupt
        return calls(w, **flags)

    path = tmp_path / "peers.json"
    arguments = ("--json", path, "--steps", "compile", "measure")
    with monkeypatch.context() as patch:
        patch.setattr(torch_functions, "calls", stop_at_copies)
        patch.setattr(cub, "can_run", lambda w: w.name == "rows")
        patch.setattr(cub, "library", lambda: 1 / 0)
        with pytest.raises(KeyboardInterrupt):
            run(publish, *arguments)
    stopped = figures.read(path)
    assert list(stopped["sections"]) == ["resize", "cumsum"]

    run(publish, *arguments, "--resume")
    measured = figures.read(path)
    assert [len(rows) for rows in measured["sections"].values()] == [2, 1, 2, 2, 1, 1, 2, 1]
    (row,) = measured["sections"]["cumsum"]
    assert list(row["results"]) == ["jaxops", "jax.lax.cumsum", "torch"]
    assert "ZeroDivisionError" in row["failures"]["CUB"]
    assert row["limit_us"] == pytest.approx(2 * 64 * 128 * 4 / 1e6, abs=0.005)
    for row in measured["sections"]["as_strided"]:
        assert list(row["results"]) == ["jaxops", "jnp", "torch", "torch.compile"]

    (tmp_path / "changed.py").write_text("pass")
    with monkeypatch.context() as patch:
        patch.setattr(jaxops, "__path__", [*jaxops.__path__, str(tmp_path)])
        with pytest.raises(SystemExit, match="has gpu_and_code"):
            run(publish, *arguments, "--resume")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda: SimpleNamespace(uuid=2))
    with pytest.raises(SystemExit, match="has gpu_and_code"):
        run(publish, *arguments, "--resume")
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "another card")
    with pytest.raises(SystemExit, match="has card no card, not another card"):
        run(publish, *arguments, "--resume")


def test_figures_go_to_a_file_or_a_folder(tmp_path):
    run(gpu, "cumsum", "--json", tmp_path)
    run(gpu, "cumsum", "--json", tmp_path / "all.json")
    (row,) = figures.read(tmp_path / "cumsum.json")["rows"]
    assert figures.read(tmp_path / "all.json")["sections"] == {"cumsum": [row]}


def test_fallbacks(tmp_path):
    run(fallbacks, "cumsum", "--json", tmp_path / "out.json")
    (row,) = figures.read(tmp_path / "out.json")["sections"]["cumsum"]
    assert list(row["results"]) == ["pallas", "xla"]


def test_sweep(tmp_path):
    run(sweep, "cumsum", "--json", tmp_path / "out.json")
    (row,) = figures.read(tmp_path / "out.json")["cumsum"]
    assert row["share"] == 0.033


def test_the_sweep_times_every_kernel(emulated, tmp_path, monkeypatch):
    def microseconds(calls):
        for call in calls:
            call()
            ran.append(emulator.last_kernel())
        return [2.0] * len(calls)

    def is_forced(call):
        return getattr(call, "func", None) is sweep.run_forced

    ran = []
    monkeypatch.setattr(sweep, "kernel_microseconds", microseconds)
    monkeypatch.setattr(
        sweep, "gpu_microseconds", lambda call: microseconds([call])[0] if is_forced(call) else 2.0
    )
    for module in (contenders, sweep):
        monkeypatch.setattr(module, "with_jaxops", jax_functions.with_jaxops)
    run(sweep, "resize", "--every-kernel", "--json", tmp_path / "out.json")
    rows = figures.read(tmp_path / "out.json")["resize"]
    assert [row["kernels"] for row in rows] == [[row["choices"][0]["kernel"]] for row in rows]
    for row in rows:
        assert {"passes", "long_axis", "fallback"} <= {c["kernel"] for c in row["choices"]}
    timed = [choice["kernel"] for row in rows for choice in row["choices"]]
    assert all(f"::{kernel}<" in name for kernel, name in zip(timed, ran, strict=True))


def test_small_inputs(tmp_path):
    run(small, "--only", "crop", "--json", tmp_path / "out.json")
    rows = figures.read(tmp_path / "out.json")["rows"]
    assert [row["direction"] for row in rows] == ["forward", "gradient"]
    assert all(
        row[clock]["jaxops"] > 0 < row[clock]["JAX"] for row in rows for clock in small.CLOCKS
    )


@pytest.mark.parametrize("command", [gpu, sweep])
def test_missing_kernels_are_an_error(command, monkeypatch):
    monkeypatch.setattr(contenders, "with_jaxops", jax_functions.with_jaxops)
    with pytest.raises(jaxops.BackendUnavailableError, match="backend='cuda'"):
        run(command, "cumsum")
