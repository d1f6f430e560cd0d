"""Every operator's kernels at the edges of their tiles, with resets and broadcast operands."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests import emulator
from tests.reference import FLOATS
from tests.scan.reference import (
    check_cumulative,
    check_linear,
    inputs_for,
    resets,
    signs,
    small_numbers,
)
from tests.scan.test_kernels import TYPES as SUM_TYPES

COMPLEXES = ["complex64", "complex128"]
TYPES = {
    "cumsum": ["bool", "int8", "int64", "bfloat16", "float32", "complex64"],
    "cumprod": ["int8", "uint16", "int32", "uint64", *FLOATS, *COMPLEXES],
    "cummax": ["bool", "int8", "uint16", "int32", "uint64", "float16", "float32"],
    "cummin": ["bool", "uint8", "int16", "uint32", "int64", "bfloat16", "float64"],
    "logcumsumexp": FLOATS,
}
CASES = [(name, dtype) for name, types in TYPES.items() for dtype in types]


def edges(dtype):
    """[lines, length, inner], each too large for the tiles of small arrays, but for the last."""
    size = jnp.dtype(dtype).itemsize
    run, strip = 128 // size + 1, 128 // size
    return {
        "short lines": (40_000 // size + 1, 7, 1),
        "a run a line": (2100, run, 1),
        "long lines": (5, 2 * 256 * run + 1, 1),
        "whole rows": (2, 600 * run // 5, 11),
        "strips": (1, 18 * 264 + 1, 2 * strip),
        "ragged strips": (2, 531, 4 * strip + 3),
        "few rows": (2, 2, 1100 * strip + 1),
        "small": (3, 50, 5),
    }


def kinds_for(kernels, number):
    """The emulator takes them in turn, but every kernel looks back."""
    kinds = list(edges("float32"))
    return ["strips", kinds[number % len(kinds)]] if kernels.emulated else kinds


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_tile_edges(kernels, name, dtype):
    number = CASES.index((name, dtype))
    with kernels.together():
        for turn, kind in enumerate(kinds_for(kernels, number), number):
            shape, mode = edges(dtype)[kind], {"exclusive": turn % 4 > 1, "reverse": turn % 2 == 1}
            x = inputs_for(name, shape, dtype, reverse=mode["reverse"])
            distances = [None, 5, shape[1] / 2]
            for distance in [distances[turn % 3]] if kernels.emulated else distances:
                check_cumulative(kernels, name, x, 1, distance and resets(shape, distance), **mode)


@pytest.mark.parametrize(("number", "dtype"), list(enumerate([*FLOATS, *COMPLEXES, *FLOATS[1:3]])))
def test_tile_edges_of_linear_scans(kernels, number, dtype):
    with kernels.together():
        for turn, kind in enumerate(kinds_for(kernels, number), number):
            lines, length, inner = shape = edges(dtype)[kind]
            a, b = signs(shape, dtype), small_numbers(shape, dtype)
            initial = small_numbers((lines, inner), dtype, seed=5)
            extras = [
                {},
                {"initial": initial},
                {"initial": initial, "reset": resets(shape, length / 2)},
            ]
            for arrays in [extras[turn % 3]] if kernels.emulated else extras:
                check_linear(kernels, a, b, 1, reverse=turn % 2 == 1, **arrays)


@pytest.mark.parametrize(("number", "dtype"), list(enumerate([*FLOATS, *COMPLEXES, *FLOATS[1:3]])))
def test_tile_edges_of_the_gradient_in_a_factor_for_each_line(kernels, number, dtype):
    with kernels.together():
        for turn, kind in enumerate(kinds_for(kernels, number), number):
            lines, length, inner = shape = edges(dtype)[kind]
            a, b = signs((lines, 1, inner), dtype), small_numbers(shape, dtype)
            # Short segments keep the sums within float16.
            arrays = {"reset": resets(shape, min(length, 40))}
            if turn % 3:
                arrays["initial"] = small_numbers((lines, inner), dtype, seed=5)
            check_linear(kernels, a, b, 1, reverse=turn % 2 == 1, **arrays)


# [lines, length, heads, the columns of a head]
HEADS = [
    (2, 531, 5, 64),
    (1, 300, 77, 4),
    (700, 7, 3, 8),
    (1, 2, 300, 96),
    (3, 2200, 1, 12),
    (3, 50, 2, 16),
]


@pytest.mark.parametrize(("number", "dtype"), list(enumerate([*FLOATS, *COMPLEXES])))
def test_tile_edges_of_the_gradient_in_a_factor_for_each_head(kernels, number, dtype):
    with kernels.together():
        for turn, shape in enumerate(HEADS, number):
            if kernels.emulated and turn % 2:
                continue
            a, b = signs((*shape[:3], 1), dtype), small_numbers(shape, dtype)
            arrays = {"reset": resets(shape, min(shape[1], 40))}
            if turn % 3:
                arrays["initial"] = small_numbers(b[:, 0].shape, dtype, seed=5)
            check_linear(kernels, a, b, 1, reverse=turn % 4 > 1, **arrays)


BROADCASTS = [
    ((6, 20_000), 1, [(1, 1), (6, 1), (1, 20_000)]),
    ((900, 5, 30), 2, [(1, 1, 1), (1, 5, 1), (900, 1, 30), (1, 1, 30)]),
    ((2, 600, 6, 33), 1, [(1, 1, 6, 33), (2, 600, 1, 1), (2, 600, 6, 1), (1, 600, 1, 33)]),
    ((3, 4, 50, 3, 70), 3, [(3, 1, 50, 1, 70), (1, 4, 1, 3, 1)]),
    ((3, 4, 9000), 1, [(1, 1, 9000), (3, 4, 1)]),
    ((2, 300, 3, 5, 2, 6), 1, [(1, 300, 1, 5, 1, 1), (2, 300, 1, 1, 1, 1)]),
]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "complex128"])
@pytest.mark.parametrize(("shape", "axis", "others"), BROADCASTS, ids=str)
def test_broadcast_gates_and_resets(kernels, shape, axis, others, dtype):
    b = small_numbers(shape, dtype)
    first = ["bfloat16", "float32", "complex128"].index(dtype)
    with kernels.together():
        for turn in [first % len(others)] if kernels.emulated else range(len(others)):
            a, reset = signs(others[turn], dtype), resets(others[turn - 1], 9)
            check_linear(kernels, a, b, axis, reverse=turn % 2 == 1, gradient=False, reset=reset)
            check_linear(kernels, a, b, axis, reverse=turn % 2 == 0, gradient=dtype != "bfloat16")
            check_cumulative(kernels, "cumsum", b, axis, reset, reverse=turn % 2 == 0)


def test_three_levels_of_look_back_keep_their_order(cuda):
    shape = (1, 260 * 528, 32)
    a, b = signs(shape, "float32"), small_numbers(shape, "float32")
    check_linear(cuda, a, b, 1)
    check_linear(cuda, a, b, 1, reverse=True, reset=resets(shape, 50_000))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_reset_in_each_place_of_a_run_and_of_a_tile(kernels, reverse):
    """Each line has one, so that it alone stops the carry."""
    reset = np.eye(600, dtype=bool)[None]
    check_cumulative(kernels, "cumsum", np.ones(reset.shape, np.float32), 1, reset, reverse=reverse)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_shared_reset_in_each_place_of_two_runs(kernels, reverse):
    """A warp whose runs have none skips the test for one."""
    reset = np.eye(140, 201, 61 * reverse, dtype=bool)[..., None]
    b = small_numbers((140, 201, 32), "float16")
    with kernels.together():
        check_cumulative(kernels, "cumsum", b, 1, reset, reverse=reverse)
        check_linear(kernels, signs(b.shape, b.dtype), b, 1, reverse=reverse, reset=reset)


@pytest.mark.parametrize(
    ("shape", "gate", "reverse"),
    [
        ((300, 101, 3, 1), (300, 101, 1, 1), False),
        ((150, 101, 9, 1), (1, 101, 1, 1), True),
        ((1, 53, 2600, 1), (1, 53, 1, 1), False),
        ((1, 53, 2600, 1), (1, 53, 1, 1), True),
        ((5, 20, 130, 12), (5, 20, 1, 12), True),
        ((3, 20, 5, 700), (3, 20, 1, 700), False),
    ],
    ids=str,
)
def test_a_factor_for_each_of_a_tile_s_lines(kernels, shape, gate, reverse):
    a, b = signs(gate, "float16"), small_numbers(shape, "float16")
    check_linear(kernels, a, b, 2, reverse=reverse, gradient=shape[2] < 10)


def test_emulated_cases_reach_every_kernel(emulated):
    def launch(function, *arrays):
        jax.block_until_ready(function(*arrays))
        launched.add(emulator.last_kernel())

    launched = set()
    for name, dtype in CASES:
        launch(partial(getattr(jaxops, name), backend="cuda"), np.ones(2, jnp.dtype(dtype)))
    for source, dtype in SUM_TYPES:
        launch(partial(emulated.cumsum, dtype=dtype), np.ones(2, jnp.dtype(source)))
    for dtype in (*FLOATS, *COMPLEXES):
        x, scan = np.ones(2, jnp.dtype(dtype)), partial(jaxops.linear_scan, axis=0, backend="cuda")
        launch(scan, x, x)
        launch(jax.vjp(scan, x, x)[1], x)
        launch(jax.vjp(scan, x[:1], x)[1], x)
        launch(jax.vjp(scan, x[:, None], rows := np.ones((2, 4), x.dtype))[1], rows)
    assert launched == emulator.kernel_templates("scan")
