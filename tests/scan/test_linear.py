"""`linear_scan` on every back end."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests.reference import random
from tests.runner import targets_in
from tests.scan.reference import assert_close, check_linear, linear_scan, resets


def decays(shape, dtype="float32"):
    a = np.random.default_rng(4).uniform(-1, 1, shape)
    return (a * np.exp(1j * a) if "complex" in dtype else a).astype(jnp.dtype(dtype))


@pytest.mark.sampled
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("gate_shape", [(2, 7, 16), (1, 1, 16), (2, 7, 1)], ids=str)
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_against_a_loop(run, dtype, gate_shape, reverse):
    a, b, initial = decays(gate_shape, dtype), random((2, 7, 16), dtype), random((2, 16), "float32")
    reset = resets((2, 7, 1), 5)
    reset[0, 0] = reset[1, -1] = True
    gradient = dtype != "bfloat16" or a.shape == b.shape
    check_linear(run, a, b, 1, reverse, gradient, initial=initial, reset=reset)


@pytest.mark.pallas_declines("dtype complex64")
def test_complex(run):
    check_linear(run, decays((2, 40), "complex64"), decays((40, 2), "complex64").T, 1)


@pytest.mark.optimized
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_types_keep_a_float32_state_and_a_python_factor(run, dtype):
    """In 16 bits the state would stall, and 0.9999 would be 1."""
    b, initial = np.full((3000, 2), 0.01, jnp.dtype(dtype)), np.float32([1.001, -3.001])
    h = run(lambda b: jaxops.linear_scan(0.9999, b, 0, initial=initial, backend=run.backend), b)
    expected = linear_scan(np.float32(0.9999), b, 0, initial=initial)
    np.testing.assert_allclose(np.float64(h), expected, float(jnp.finfo(dtype).eps) / 2, 2e-3)
    assert h.dtype == b.dtype


@pytest.mark.optimized
def test_zeros_and_negative_factors_are_exact(run):
    a = np.random.default_rng(0).choice(np.float32([0, -1, -2, 0.5, 1]), (3, 900))
    b = np.random.default_rng(1).integers(-3, 4, a.shape).astype(np.float32)
    # A product of these factors overflows, but the state that they multiply is zero.
    a[0, :600], b[0, :600] = 3, 0
    h = run(lambda a, b: jaxops.linear_scan(a, b, 1, backend=run.backend), a, b)
    np.testing.assert_array_equal(h, linear_scan(a, b, 1))


@pytest.mark.parametrize("reverse", [False, True])
def test_chunks_go_on_from_the_last_step(kernels, reverse):
    a, b, reset = decays((4, 60, 3)), random((4, 60, 3), "float32"), resets((4, 60, 1), 9)

    def in_chunks(a, b):
        chunks, state = [], None
        for part in np.split(np.arange(60), 3)[:: -1 if reverse else 1]:
            options = {"initial": state, "reverse": reverse, "reset": reset[:, part]}
            chunks.append(jaxops.linear_scan(a[:, part], b[:, part], 1, **options, backend="cuda"))
            state = (
                jnp.where(reset[:, part[0]], 0, chunks[-1][:, 0]) if reverse else chunks[-1][:, -1]
            )
        return jnp.concatenate(chunks[:: -1 if reverse else 1], 1)

    expected = linear_scan(a, b, 1, reverse=reverse, reset=reset)
    assert_close(kernels(in_chunks, a, b), expected, "float32")


@pytest.mark.parametrize("gate_shape", [(), (64,), (8, 1, 1), (8, 512, 1)], ids=str)
def test_a_broadcast_gate_is_never_made_whole(kernels, gate_shape):
    a, b = np.ones(gate_shape, np.float32), np.ones((8, 512, 64), np.float32)
    program = kernels.compile(lambda a, b: jaxops.linear_scan(a, b, 1, backend="cuda"), a, b)
    assert program.memory_analysis().temp_size_in_bytes < b.nbytes / 10


@pytest.mark.parametrize("gate_shape", [(8, 512, 64), (), (64,), (8, 1, 1), (8, 512, 1)], ids=str)
def test_the_gradient_is_one_kernel_and_no_other_pass(kernels, gate_shape):
    def pull_back(a, b, cotangent):
        h, function = jax.vjp(lambda a, b: jaxops.linear_scan(a, b, 1, backend="cuda"), a, b)
        return h, function(cotangent)

    arrays = [np.ones(shape, jnp.bfloat16) for shape in (gate_shape, *[(8, 512, 64)] * 2)]
    assert targets_in(jax.jit(pull_back).lower(*arrays).as_text()) == ["jaxops_scan_v1"] * 2
    text = kernels.compile(pull_back, *arrays).as_text()
    makers = set(re.findall(r"= \w+\[8,512,64\]\S* ([\w-]+)\(", text))
    assert makers <= {"parameter", "get-tuple-element"}
    # A fusion that read one of them would have it as a parameter of its own.
    assert not re.search(r"\[8,512,64\]", text[: text.index("ENTRY")].split("\n", 1)[1])


def test_the_gradient_in_a_python_factor_is_summed_in_float32(kernels):
    """Each term is exact in bfloat16, and their sum is not."""
    b = np.ones((3, 1001, 2), jnp.bfloat16)

    def gradient(b):
        return jax.vjp(lambda a: jaxops.linear_scan(a, b, 1, backend="cuda"), 0.0)[1](b)[0]

    assert kernels(gradient, b) == 6000


def test_shapes_and_types():
    ones = np.ones((2, 3), np.float32)
    assert jaxops.linear_scan(ones * 2, 1, -1).tolist() == [[1, 3, 7]] * 2
    assert jaxops.linear_scan(1, ones, 1, initial=np.float32([[1], [2]]))[:, 2].tolist() == [4, 5]
    assert jaxops.linear_scan(1, ones, 0, initial=1j).dtype == np.complex64
    assert jaxops.linear_scan(2, np.arange(3), 0).dtype == np.float64
    assert jaxops.linear_scan(0.5, ones[:, :0], 1, initial=1).shape == (2, 0)
    assert jaxops.linear_scan(0.5, ones[:, :1], 1, initial=4).tolist() == [[3], [3]]


@pytest.mark.parametrize(
    ("a", "options", "error", "message"),
    [
        (np.ones(2), {}, ValueError, r"\(2,\) and b has \(2, 3\), which do not broadcast"),
        (1.0, {"axis": 2}, ValueError, r"no axis 2: a \* b has rank 2"),
        (1.0, {"axis": None}, TypeError, "must be a number"),
        (1.0, {"initial": np.ones(3)}, ValueError, r"initial has the shape \(3,\).*\(2,\)"),
        (1.0, {"initial": np.ones((2, 3))}, ValueError, "one step of the result"),
        (1.0, {"reset": 1}, TypeError, "must be bool"),
    ],
)
def test_bad_arguments(a, options, error, message):
    with pytest.raises(error, match=message):
        jaxops.linear_scan(a, np.ones((2, 3)), **({"axis": 1} | options))
