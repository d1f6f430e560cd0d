"""The command that fits the choice of resize kernel, on the emulator with a made-up clock."""

import jax
import numpy as np
import pytest
import torch

from benchmarks import operands, tune_calls, tune_fit, tune_header, workloads
from jaxops._resize.cuda_call import estimate
from jaxops._resize.debug import watch_kernels
from tests.resize.choices import call_for

CALL = call_for((2, 9, 16, 3), (2, 20, 37, 3), "bfloat16", "linear")


def test_the_fit_has_the_formula_of_the_dispatch(emulated):
    variants, table = tune_header.read(tune_header.PATH.read_text())
    large = call_for((64, 90, 160, 3), (64, 200, 370, 3), "float32", "cubic")
    choices, times, terms = zip(
        *estimate(CALL.question()), *estimate(large.question()), strict=True
    )
    variant = np.array([variants.index(choice[:2]) for choice in choices])
    np.testing.assert_allclose(
        tune_fit.microseconds(table, variant, np.float32(terms)), times, 1e-4
    )


def test_the_fit_learns_which_kernel_is_quick(emulated, monkeypatch):
    def clock(calls):
        return [1.0 if call.args[1].kernel == "passes" else 9.0 for call in calls]

    monkeypatch.setattr(operands, "DEVICE", "cpu")
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(tune_calls, "kernel_microseconds", clock)
    with watch_kernels() as launches:
        emulated(CALL, np.zeros(CALL.shape, CALL.dtype))
    assert launches[0].kernel != "passes"

    samples = tune_fit.samples_of([call | {"weight": 1} for call in tune_calls.timings_of([CALL])])
    with jax.numpy_dtype_promotion("standard"):  # For optax.
        header = tune_header.written(
            "",
            [7, 8],
            samples.variants,
            tune_fit.with_correction(samples, tune_fit.fitted_costs(samples, 30), 30),
        )
    assert "kTunedDevice{7, 8}" in header
    variants, table = tune_header.read(header)
    (pick,) = tune_fit.chosen(samples, table)
    assert variants[samples.variant[pick]] == ("passes", "tensor")


@pytest.mark.parametrize("seed", [None, 1])
def test_tuning_covers_each_form_of_call(seed):
    with jax.enable_x64():
        calls = list(tune_calls.calls_of(seed, 25))
    assert len(calls) > (25 if seed else len(workloads.load("resize")))
    assert {len(call.plan.axes) for call in calls} == {1, 2, 3}
    assert {call.computes_taps for call in calls} == {call.adds for call in calls} == {False, True}
