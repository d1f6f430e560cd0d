"""The command that fits the choice of resize kernel, on the emulator with a made-up clock."""

import re

import jax
import numpy as np
import pytest
import torch

from benchmarks import operands, tune, tune_calls, tune_fit, workloads
from jaxops._resize.cuda_call import estimate
from jaxops._resize.debug import watch_kernels
from tests.resize.choices import call_for

CALL = call_for((2, 9, 16, 3), (2, 20, 37, 3), "bfloat16", "linear")


def test_the_fit_has_the_formula_of_the_dispatch(emulated):
    rows = re.findall(r'\{"(\w*)", "(\w*)",([^"]*?)\}\}\},', tune.TABLE.read_text())
    costs = {(kernel, variant): re.findall(r"[\d.e+-]+", rest) for kernel, variant, rest in rows}
    large = call_for((64, 90, 160, 3), (64, 200, 370, 3), "float32", "cubic")
    for call in (CALL, large):
        choices, times, terms = zip(*estimate(call.question(), every=True), strict=True)
        theirs = np.array([costs[choice[:2]] for choice in choices], float)
        ours = tune_fit.microseconds(theirs, np.array([np.concatenate(each) for each in terms]))
        np.testing.assert_allclose(ours, times, 1e-9)


def test_the_fit_learns_which_kernel_is_quick(emulated, monkeypatch):
    def clock(calls):
        return [1.0 if call.args[1].kernel == "passes" else 9.0 for call in calls]

    monkeypatch.setattr(operands, "DEVICE", "cpu")
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(tune_calls, "kernel_microseconds", clock)
    with watch_kernels() as launches:
        emulated(CALL, np.zeros(CALL.shape, CALL.dtype))
    assert launches[0].kernel != "passes"

    samples = tune_fit.samples_of(list(tune_calls.timings_of([CALL])))
    costs = tune_fit.fitted(samples, iterations=30)
    (pick,) = tune_fit.chosen(samples, costs)
    assert samples.variants[samples.variant[pick]] == ("passes", "tensor")
    header = tune_fit.header({"card": "A1", "device": [7, 8]}, "", samples, costs)
    assert "kTunedDevice{7, 8}" in header
    assert header.count("}}},\n") == len(samples.variants) + 1


@pytest.mark.parametrize("seed", [None, 1])
def test_tuning_covers_each_form_of_call(seed):
    with jax.enable_x64():
        calls = list(tune_calls.calls_of(seed, 25))
    assert len(calls) > (25 if seed else len(workloads.load("resize")))
    assert {len(call.plan.axes) for call in calls} == {1, 2, 3}
    assert {call.computes_taps for call in calls} == {call.adds for call in calls} == {False, True}
