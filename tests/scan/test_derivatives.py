"""The scans under JAX's transformations. Their formulas are the same on every back end."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax import lax

import jaxops
from jaxops._scan.api import _cumulative
from jaxops._scan.operators import OPERATORS
from tests.docs.pages import run_page
from tests.reference import random
from tests.runner import custom_calls
from tests.scan.reference import STEPS, assert_close, cumulative, linear_scan, resets

NAN, INF = np.nan, np.inf
RESET = np.array([[1, 0, 0, 1, 0], [0, 0, 1, 1, 0]], bool)
PLAIN = {
    "cumsum": jnp.add,
    "cumprod": jnp.multiply,
    "cummax": jnp.maximum,
    "cummin": jnp.minimum,
    "logcumsumexp": lambda earlier, x: jnp.log(jnp.exp(earlier) + jnp.exp(x)),
}


def in_jax(step, empty, *arrays, initial=None, exclusive=False, reverse=False):
    """Along axis 1, with RESET, as a loop that JAX differentiates by itself."""

    def advance(state, row):
        *inputs, reset = row
        before = state if reverse else jnp.where(reset, empty, state)
        after = step(before, *inputs)
        return jnp.where(reset, empty, after) if reverse else after, before if exclusive else after

    rows = [x.T for x in jnp.broadcast_arrays(*arrays, RESET)]
    first = jnp.full(len(RESET), empty, arrays[0].dtype) if initial is None else initial
    return lax.scan(advance, first, rows, reverse=reverse)[1].T


def derivatives(function, *arrays):
    """Along one direction: forward, backward, and each of those again in both modes."""

    def loss(*arrays):
        y = function(*arrays)
        return jnp.sin(jnp.where(jnp.isfinite(y), y, 0)).real.sum()

    def forward(function):
        return lambda *arrays: jax.jvp(function, arrays, tuple(map(jnp.cos, arrays)))[1]

    def backward(function):
        def scalar(*arrays):
            return sum((y * y).real.sum() for y in jax.tree.leaves(function(*arrays)))

        return jax.grad(scalar, range(len(arrays)))

    orders = [forward(loss), forward(backward(loss)), backward(forward(loss))]
    return [each(*arrays) for each in (*orders, backward(backward(loss)))]


def assert_same_derivatives(run, ours, theirs, *arrays):
    actual = run(partial(derivatives, ours), *arrays)
    expected = jax.jit(partial(derivatives, theirs))(*arrays)
    for a, b in zip(*map(jax.tree.leaves, (actual, expected)), strict=True):
        np.testing.assert_allclose(a, b, 1e-9, 1e-9, equal_nan=False)


@pytest.mark.parametrize(
    ("name", "exclusive", "reverse"),
    [
        ("cumsum", True, True),
        ("cumprod", True, False),
        ("cummax", False, True),
        ("cummin", True, False),
        ("logcumsumexp", False, True),
    ],
)
def test_to_second_order(kernels, name, exclusive, reverse):
    mode, x = {"exclusive": exclusive, "reverse": reverse}, random(RESET.shape)
    x[0, 1] = x[1, 0] = 0
    ours = partial(getattr(jaxops, name), axis=1, reset=RESET, **mode, backend="cuda")
    assert_same_derivatives(kernels, ours, partial(in_jax, PLAIN[name], STEPS[name][1], **mode), x)


@pytest.mark.parametrize(
    ("gate_shape", "reverse", "dtype"), [((2, 5), False, "complex128"), ((2, 1), True, "float64")]
)
def test_linear_scan_to_second_order_in_every_operand(kernels, gate_shape, reverse, dtype):
    def ours(a, b, initial):
        options = {"initial": initial, "reverse": reverse, "reset": RESET}
        return jaxops.linear_scan(a, b, 1, **options, backend="cuda")

    def theirs(a, b, initial):
        return in_jax(lambda h, a, b: a * h + b, 0, a, b, initial=initial, reverse=reverse)

    turn = np.exp(0.3j) if "complex" in dtype else 1
    arrays = [
        random(shape, seed=i) * turn / 2 for i, shape in enumerate([gate_shape, (2, 5), (2,)])
    ]
    assert_same_derivatives(kernels, ours, theirs, *arrays)


def test_the_transpose_of_a_gradient_is_the_tangent(kernels):
    """It is taken at a cotangent of zero, which must be no special case."""
    arrays = random((5, 2)), random((5, 2), seed=1), random(2, seed=2)

    def scan(a, b, initial):
        return jaxops.linear_scan(a, b, 0, initial=initial, backend="cuda")

    def both(*arrays):
        pull_back = jax.vjp(scan, *arrays)[1]
        return jax.vjp(pull_back, jnp.zeros((5, 2)))[1](arrays)[0], jax.jvp(scan, arrays, arrays)[1]

    np.testing.assert_allclose(*kernels(both, *arrays), 1e-12)


def test_a_fourth_derivative(xla):
    """The last result is a polynomial: h = a^4 + a^3 + a^2 + a + 1, and y = x^4."""

    def function(x):
        h = jaxops.linear_scan(x, jnp.ones(5), 0, backend="xla")
        return h[-1] + jaxops.cumprod(jnp.full(4, x), backend="xla")[-1]

    for mode in (jax.grad, jax.jacfwd, jax.grad, jax.grad):
        function = mode(function)
    assert xla(function, 0.0) == 48


def gradient(run, name, x, cotangent, **options):
    function = partial(getattr(jaxops, name), axis=-1, **options, backend=run.backend)
    return run(lambda x, cotangent: jax.vjp(function, x)[1](cotangent)[0], x, cotangent)


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["cumprod", "cummax", "cummin"])
def test_zeros_and_ties_are_as_in_pytorch(run, name):
    x = np.float64([[2, 0, 3, 0, 3, 3, -1], [0, 0, 1, 1, -1, -1, 1], [1, 2, 2, 0, 5, 5, 4]])
    if name != "cumprod":
        x[2, [3, 5]] = NAN
    cotangent, tensor = random(x.shape), torch.tensor(x, requires_grad=True)
    y = getattr(torch, name)(tensor, 1)
    (y if name == "cumprod" else y.values).backward(torch.tensor(cotangent))
    np.testing.assert_allclose(gradient(run, name, x, cotangent), tensor.grad, 1e-14)


def test_logcumsumexp_of_large_values_after_minus_infinity(run):
    x = np.float32([-INF, -INF, *(10_000 + random(30))])
    cotangent, tensor = random(32, "float32"), torch.tensor(np.float64(x[2:]), requires_grad=True)
    tensor.logcumsumexp(0).backward(torch.tensor(np.float64(cotangent[2:])))
    expected = [0, 0, *tensor.grad]
    np.testing.assert_allclose(gradient(run, "logcumsumexp", x, cotangent), expected, 1e-5, 1e-6)


@pytest.mark.parametrize("name", ["cumprod", "logcumsumexp"])
def test_a_16_bit_gradient_is_rounded_once(kernels, name):
    x, cotangent = (1 + random(500) / 50).astype(jnp.bfloat16), random(500, "bfloat16", seed=1)
    tensor = torch.tensor(np.float64(x), requires_grad=True)
    getattr(torch, name)(tensor, 0).backward(torch.tensor(np.float64(cotangent)))
    assert_close(gradient(kernels, name, x, cotangent), tensor.grad.numpy(), "bfloat16")


@pytest.mark.sampled
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", [*STEPS, "linear_scan"])
def test_no_nan_crosses_a_reset(run, name, reverse):
    """Every operand and cotangent is NaN on both sides of one segment."""
    arrays = [random((2, 9), seed=seed) for seed in range(3)]
    inside, reset = np.s_[..., 3:6], np.isin(np.arange(9), [3, 6])
    poisoned = [np.where(np.arange(9) // 3 == 1, x, NAN) for x in arrays]

    def function(cotangent, *operands):
        scan = partial(getattr(jaxops, name), reverse=reverse, reset=reset, backend=run.backend)
        y, pull_back = jax.vjp(partial(scan, axis=1), *operands[: 1 + (name == "linear_scan")])
        return y, *pull_back(cotangent)

    program = run.compile(function, *arrays)
    for clean, spoiled in zip(program(*arrays), program(*poisoned), strict=True):
        assert np.isfinite(clean).all()
        np.testing.assert_array_equal(np.asarray(spoiled)[inside], np.asarray(clean)[inside])


@pytest.mark.parametrize("axes", [(0, None), (None, 1), (2, 0)], ids=str)
def test_vmap_is_one_call(kernels, axes):
    x, reset = random((4, 4, 4)), resets((4, 4, 4), 3)
    arrays = [y[0] if axis is None else y for y, axis in zip((x, reset), axes, strict=True)]
    mapped = jax.vmap(lambda x, reset: jaxops.cummax(x, 1, reset=reset, backend="cuda"), axes)
    x, reset = (
        y[None] if a is None else np.moveaxis(y, a, 0) for y, a in zip(arrays, axes, strict=True)
    )
    assert_close(kernels(mapped, *arrays), cumulative("cummax", x, 2, reset=reset), "float64")
    assert custom_calls(jax.jit(mapped).lower(*arrays)) == 1


@pytest.mark.parametrize("mapped", range(3), ids=["a", "b", "initial"])
def test_vmap_of_a_gradient_in_any_one_operand(kernels, mapped):
    def both(a, b, initial):
        h, pull_back = jax.vjp(
            lambda a, b, h: jaxops.linear_scan(a, b, 0, initial=h, backend="cuda"), a, b, initial
        )
        return h, *pull_back(h)

    stacks = [random((3, 5, 2)), random((3, 5, 2), seed=1), random((3, 2), seed=2)]
    axes = [0 if i == mapped else None for i in range(3)]
    examples = [[x[n if i == mapped else 0] for i, x in enumerate(stacks)] for n in range(3)]
    arrays = [x if i == mapped else x[0] for i, x in enumerate(stacks)]
    results, alone = kernels(jax.vmap(both, axes), *arrays), kernels.compile(both, *examples[0])
    for n, (a, b, initial) in enumerate(examples):
        assert_close(results[0][n], linear_scan(a, b, 0, initial=initial), "float64")
        for result, expected in zip(results, alone(a, b, initial), strict=True):
            np.testing.assert_allclose(result[n], expected, 1e-12)


def test_a_constant_gate_needs_no_result_for_its_gradient(kernels):
    a, cotangent = random((6, 2)), random((6, 2), seed=1)
    function = jax.linear_transpose(partial(jaxops.linear_scan, a, axis=0, backend="cuda"), a)
    expected = linear_scan(np.roll(a, -1, 0), cotangent, 0, reverse=True)
    assert_close(kernels(function, cotangent)[0], expected, "float64")
    with pytest.raises(TypeError, match="not linear"):
        jax.linear_transpose(jaxops.cumprod, a[0])(a[0])


@pytest.mark.parametrize("name", [*list(STEPS)[1:], "linear_scan"])
def test_eager_calls_under_jaxs_checks(name):
    """No step of a derivative makes a NaN, or a constant on the host, where the result has none."""
    x = jnp.float32([-INF if name == "logcumsumexp" else 0, 1, 1, 2])
    reset, ones = jnp.array([False, False, True, False]), jnp.ones(4, "float32")

    def function(x):
        if name == "linear_scan":
            return jaxops.linear_scan(x, x, 0, reset=reset, initial=first)
        return getattr(jaxops, name)(x, 0, reset=reset)

    first = ones[0]
    with jax.enable_x64(False), jax.debug_nans(True), jax.transfer_guard_host_to_device("disallow"):
        (pulled,) = jax.vjp(function, x)[1](ones)
    assert pulled.any()
    message = rf"\(nan\) encountered in jaxops\.{name}"
    with jax.debug_nans(False):
        x = x.at[1].set(NAN)
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match=message):
        function(x)


@pytest.mark.parametrize("backend", ["xla", "pallas"])
def test_the_operator_that_the_architecture_page_adds(request, monkeypatch, backend):
    monkeypatch.setitem(OPERATORS, "last_number", run_page("docs/architecture.md")["LastNumber"]())
    options = {"exclusive": False, "reverse": True, "reset": np.arange(6) == 4, "backend": backend}

    def both(x):
        scan = partial(_cumulative, "fill", "last_number", dtype=x.dtype, axis=0, **options)
        y, pull_back = jax.vjp(scan, x)
        return y, *pull_back(jnp.ones_like(y))

    y, pulled = request.getfixturevalue(backend)(both, np.array([NAN, NAN, 2, NAN, NAN, 5]))
    np.testing.assert_array_equal([y, pulled], [[2, 2, 2, NAN, 5, 5], [0, 0, 3, 0, 0, 2]])


@pytest.mark.parametrize("backend", ["xla", "emulated", "cuda"])
def test_an_export_in_which_every_axis_is_symbolic(request, backend):
    run = request.getfixturevalue(backend)

    def function(x):
        options = {"reset": x[:1] > 1, "reverse": True, "backend": run.backend}
        h = jaxops.linear_scan(x[:1, :1] / 4, x, 1, initial=1.0, **options)
        return jaxops.cummax(h, 1, exclusive=True, **options)

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("lines, length, inner"), np.float64)
    export = jax.export.export(jax.jit(function), disabled_checks=jaxops.export_checks())
    x = random((2, 700, 40))
    np.testing.assert_allclose(run(export(shape).call, x), run(function, x), 1e-12)


@pytest.mark.parametrize("backend", ["xla", "emulated", "cuda"])
def test_an_exported_gradient_in_a_factor_that_symbolic_axes_share(request, backend):
    run = request.getfixturevalue(backend)

    def gradient(b):
        return jax.grad(lambda a: jaxops.linear_scan(a, b, 1, backend=run.backend).sum())(0.5)

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("lines, length, 3"), np.float64)
    export = jax.export.export(jax.jit(gradient), disabled_checks=jaxops.export_checks())
    b = random((2, 700, 3))
    np.testing.assert_allclose(run(export(shape).call, b), run(gradient, b), 1e-12)
