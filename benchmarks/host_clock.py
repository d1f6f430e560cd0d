"""Time as the host sees it, dispatch included."""

import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import jax

Run = Callable[[], jax.Array]
Clock = Callable[[], float]


def machine() -> str:
    """What JAX computes on."""
    if jax.default_backend() != "cpu":
        return jax.devices()[0].device_kind
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{model[1] if model else 'CPU'}, {os.cpu_count()} cores"


def seconds_a_call(run: Run, calls: int = 1, clock: Clock = time.perf_counter) -> float:
    """Of a train of calls that waits only for the last result."""
    start = clock()
    for _ in range(calls):
        result = run()
    result.block_until_ready()
    return (clock() - start) / calls


def medians_in_turns(
    runs: dict[str, Run], rounds: int, calls: int = 1, clock: Clock = time.perf_counter
) -> dict[str, float]:
    """Seconds a call. The runs take turns, in both orders, so that drift slows them alike."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for turn in range(rounds):
        for name in list(runs)[:: -1 if turn % 2 else 1]:
            times[name].append(seconds_a_call(runs[name], calls, clock))
    return {name: statistics.median(seconds) for name, seconds in times.items()}
