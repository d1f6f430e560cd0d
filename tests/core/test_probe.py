"""An extension that loads, on a GPU that cannot run its kernels."""

import contextlib
import functools
import warnings
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest

import jaxops
from jaxops import __main__ as report
from jaxops._core import backends, extension
from tests.runner import custom_calls, kernels_in, lowered_for_cuda, remove_dialects

X = np.ones((4096, 4096), np.float32)
NO_IMAGE = "no kernel image is available"


def gpu(kind, capability, number=0):
    return SimpleNamespace(
        device_kind=kind, compute_capability=capability, local_hardware_id=number
    )


V100, T4, H100 = gpu("V100", "7.0"), gpu("T4", "7.5"), gpu("H100", "9.0")


def lower(backend=None):
    return lowered_for_cuda(lambda x: jaxops.cumsum(x, -1, backend=backend), X)


@contextlib.contextmanager
def pretending(gpus, errors=None, driver=13000):
    """A new process with these GPUs. Given what each answers, the kernels are a stand-in too."""
    patches = {
        "cuda_devices": lambda: gpus,
        "_probe": functools.cache(extension._probe.__wrapped__),
    }
    if errors is not None:
        module = SimpleNamespace(
            probe=mock.Mock(side_effect=errors.__getitem__),
            runtime_version=lambda: 13000,
            driver_version=lambda: driver,
            architectures=lambda: [900, 1200],
        )
        patches |= {"UNAVAILABLE_REASON": None, "module": lambda: module}
    backends._warn_of_fallback.cache_clear()
    with mock.patch.multiple(extension, **patches):
        yield extension.module().probe


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.setattr(backends, "on_cuda_by_default", lambda: True)
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(pretending(*args, **options))


@pytest.mark.parametrize(
    ("device", "driver", "reason", "fallback"),
    [
        (V100, 13000, r"need compute capability 7\.5, and the V100 has 7\.0", set()),
        (V100, 12020, r"need compute capability 7\.5", set()),
        (T4, 13000, rf"9\.0, 12\.0, fail on the T4, which has 7\.5 \({NO_IMAGE}", set()),
        (H100, 12040, r"built with CUDA 13\.0, and the driver is for CUDA 12\.4", {"pallas"}),
    ],
    ids=["old GPU", "old GPU and driver", "built for another", "old driver"],
)
def test_the_default_falls_back_and_says_why_once(machine, device, driver, reason, fallback):
    probe = machine([device], [NO_IMAGE], driver)
    with pytest.warns(UserWarning, match=reason) as seen:  # noqa: PT031
        assert kernels_in(lower()) == kernels_in(lower()) == fallback
        assert jaxops.default_backend() == "xla"
    assert len(seen) == 1
    with pytest.raises(jaxops.BackendUnavailableError, match=reason):
        lower("cuda")
    probe.assert_called_once()


def test_each_kind_of_gpu_is_tried_once(machine):
    probe = machine([H100, gpu("H100", "9.0", 1), gpu("T4", "7.5", 2)], [None] * 3)
    with warnings.catch_warnings(action="error"):
        assert custom_calls(lower()) == custom_calls(lower("cuda")) == 1
    assert probe.call_count == 2


def test_one_gpu_that_fails_is_enough(machine):
    machine([H100, gpu("V100", "7.0", 1)], [None, NO_IMAGE])
    assert "V100" in extension.obstacle()


def test_a_process_without_a_gpu_can_lower_the_kernels(machine):
    probe = machine([], [])
    assert custom_calls(lower()) == 1
    probe.assert_not_called()


def test_the_report_says_why(machine, monkeypatch, capsys):
    machine([H100], ["the driver is too old"], driver=12040)
    monkeypatch.setattr(report, "CHECKS", {})
    assert report.main() == 0
    printed = capsys.readouterr().out
    assert "kernels:  built with CUDA 13.0 for compute capability 9.0, 12.0\n" in printed
    assert "cuda:     unavailable: the kernels were built with CUDA 13.0, and the driver" in printed


@pytest.mark.parametrize("has_dialect", [True, False])
def test_the_warning_names_the_back_ends_that_are_left(machine, monkeypatch, has_dialect):
    machine([H100], [NO_IMAGE])
    said = "slower Pallas and XLA back ends"
    if not has_dialect:
        remove_dialects(monkeypatch)
        said = "slower XLA back end: .* Pallas cannot run either: .* has no Triton dialect"
    with pytest.warns(UserWarning, match=said) as seen:
        assert kernels_in(lower()) == kernels_in(lower()) == ({"pallas"} if has_dialect else set())
    assert len(seen) == 1


@pytest.mark.skipif(bool(extension.UNAVAILABLE_REASON), reason="the extension is not built")
def test_the_real_probe_fails_without_a_device(machine):
    machine([gpu("absent GPU", "9.0", 999)])
    assert "CUDA" in extension.obstacle()
    with pytest.warns(UserWarning, match="jaxops is using its slower"):
        assert not custom_calls(lower())


def test_a_failed_probe_leaves_the_gpu_usable(cuda):
    assert "invalid device" in extension.module().probe(999)
    assert extension.module().probe(jax.local_devices()[0].local_hardware_id) is None
    assert cuda(cuda.cumsum, np.ones(3, np.int32)).tolist() == [1, 2, 3]
