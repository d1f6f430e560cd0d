"""Kernels as Mosaic GPU gets them. Without a GPU they are lowered for one, and then simulated."""

import sys
import warnings
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxops
from jaxops._core import pallas as dialects
from jaxops._core.pallas import Launch
from jaxops._core.tiles import ramp
from tests import reference
from tests.copy.test_kernels import GROUPS, layouts
from tests.copy.views import check_gather, check_gradient, check_scatter
from tests.crop.reference import cropper
from tests.head import reference as heads
from tests.pallas import test_copy, test_cumsum, test_resize
from tests.runner import (
    HAS_TRITON,
    MOSAIC_TARGET,
    TRITON_TARGET,
    Runner,
    lowered_for_cuda,
    needs_triton,
    remove_dialects,
    targets_in,
)

# The oldest that has what the kernels are built with. Users get it from 0.11 on.
pytestmark = pytest.mark.skipif(jax.__version_info__ < (0, 10), reason="Mosaic GPU is too old")


@pytest.fixture
def new_jax(monkeypatch):
    """As on JAX 0.11 with a GPU. Gives the programs that are built, with their threads."""
    from jaxops._core.mosaic import layout

    def noted(*arguments, build=layout.thread_program):
        built.append(build(*arguments))
        return built[-1]

    built = []
    monkeypatch.setattr(dialects, "MOSAIC_FROM", (0, 10))
    monkeypatch.setattr(dialects, "cuda_device", lambda: SimpleNamespace(compute_capability="9.0"))
    monkeypatch.setattr(layout, "thread_program", noted)
    return built


@pytest.fixture
def mosaic(new_jax, pallas, monkeypatch):
    from tests.pallas.simulator import simulate

    def simulated(*operands, launch, interpreted):
        # This builds and verifies the kernel's module. Its call is dead code.
        result = jax.eval_shape(partial(dialects._mosaic_call, launch=launch), *operands)
        return jax.pure_callback(partial(simulate, *new_jax[-1], launch), result, *operands)

    monkeypatch.setattr(dialects, "_imports", lambda module: "triton" not in module)
    if pallas.interpreted:
        monkeypatch.setattr(dialects, "_call", simulated)
    yield Runner("pallas")
    assert new_jax


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "int64"])
@pytest.mark.parametrize("group", GROUPS)
def test_copies(mosaic, group, dtype):
    with mosaic.together():
        for shape, strides in layouts(group, dtype, 2**17):
            check_gather(mosaic, dtype, shape, strides)
            check_scatter(mosaic, dtype, shape, strides, before=1, after=2)


@pytest.mark.sampled
@pytest.mark.parametrize(("dtype", "margin"), [("bfloat16", 8), ("float32", 1)])
@pytest.mark.parametrize("group", test_copy.SHORT_OVERLAPS)
def test_overlaps(mosaic, group, dtype, margin):
    with mosaic.together():
        for shape, strides in test_copy.SHORT_OVERLAPS[group]:
            check_gradient(mosaic, dtype, shape, strides, before=margin, after=margin)


@pytest.mark.sampled
@pytest.mark.parametrize("types", [("float32",) * 2, *test_cumsum.TYPES], ids="-".join)
@pytest.mark.parametrize("case", test_cumsum.SHAPES)
def test_scans(mosaic, case, types):
    test_cumsum.check(mosaic, test_cumsum.SHAPES[case], types, test_cumsum.MODES[::3])


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "uint8"])
@pytest.mark.parametrize("case", test_resize.CASES)
def test_resizes(mosaic, case, dtype, monkeypatch):
    monkeypatch.setattr("jaxops._resize.pallas.LARGE", 0)
    shape, axes, size, method, flags = test_resize.CASES[case]
    options = {"size": size, "method": method, "axes": axes, **flags}
    x = reference.random(shape, dtype)
    reference.assert_rounded_once(
        mosaic.forward(x, **options), reference.resize(x, **options), dtype
    )


@pytest.mark.parametrize(("dtype", "size"), [("float32", (9, 16)), ("float64", (2, 3))])
def test_heads(mosaic, dtype, size):
    heads.check(mosaic, heads.operands((2, 4, 5, 11), size, dtype), label_smoothing=0.1)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "cubic"},
        {"method": "lanczos", "antialias": True},
        {"like": "jax", "method": "area"},
        {"like": "roi_align"},
        {"like": "tensorflow", "method": "nearest"},
    ],
    ids=str,
)
def test_crops(mosaic, xla, options):
    """Each kind of rule computes the weights of its inner taps in its own way."""
    x, boxes = reference.random((1, 9, 8, 3), "float32"), np.float32([[0.1, 0.2, 0.9, 0.7]])
    boxes *= 1 if options.get("like") == "tensorflow" else 9
    ours, theirs = (run(cropper(run, (2, 3), **options), x, boxes) for run in (mosaic, xla))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def whole_numbers(shape, dtype):
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, limits.max, shape, dtype)


def on_a_tile(function, *arrays):
    """`function` of whole arrays of rank 3, inside a kernel."""
    result = jax.eval_shape(function, *arrays)

    def offsets(shape):
        return (ramp(shape[0], 0) * shape[1] + ramp(shape[1], 1)) * shape[2] + ramp(shape[2], 2)

    def kernel(_, *buffers):
        tiles = (x.load(offsets(a.shape)) for x, a in zip(buffers, arrays, strict=False))
        buffers[-1].store(offsets(result.shape), function(*tiles), None)

    return Launch("test", kernel, 1, 4, result.shape, result.dtype)(*arrays)


def agree(run, functions, *arrays, rtol=0):
    """Inside a kernel and outside one."""
    actual = run(lambda *xs: [on_a_tile(function, *xs) for function in functions], *arrays)
    for function, ours in zip(functions, actual, strict=True):
        theirs = np.asarray(function(*arrays))
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol, err_msg=function)


ON_NUMBERS = [lax.add, lax.sub, lax.mul, lax.div, lax.max, lax.min]
ON_NUMBERS += [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge, lambda x, _: -x, lambda x, _: abs(x)]
SHIFTS = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]


@pytest.mark.parametrize("dtype", ["int32", "uint8"])
def test_arithmetic_of_integers(mosaic, dtype):
    x, y = (whole_numbers((2, 1, 64, 2), dtype) | 1).astype(dtype)
    shifts = [lambda x, y, shift=shift: shift(x, y & 7) for shift in SHIFTS]
    agree(
        mosaic,
        [*ON_NUMBERS, lax.rem, jnp.floor_divide, *shifts, lambda x, y: (x & y) ^ (~x | y + y)],
        x,
        y,
    )


def test_arithmetic_of_floats(mosaic):
    x, y = 4 * reference.random((2, 1, 64, 2), "float32")
    x.flat[:5], y.flat[4:6] = [np.nan, np.inf, 0.5, -1.5, 2], [2, np.nan]
    functions = [jnp.sign, jnp.exp, jnp.log, jnp.sin, jnp.floor, jnp.ceil, jnp.round]
    unary = [lambda x, _, f=f: f(x) for f in (*functions, lambda x: x**3)]
    agree(mosaic, [*ON_NUMBERS, *unary], x, y, rtol=1e-6)


DTYPES = ["bool", "int8", "uint16", "int64", "float16", "bfloat16", "float64"]


@pytest.mark.parametrize("source", DTYPES)
def test_conversions(mosaic, source):
    x = np.linspace(0, 127, 128).reshape(1, 64, 2).astype(jnp.dtype(source))
    x[0, 1] = np.array([-3, -100]).astype(x.dtype) if source.startswith("int") else 0
    agree(mosaic, [lambda x, dtype=dtype: x.astype(dtype) for dtype in DTYPES], x)


@pytest.mark.parametrize("axis", range(3))
def test_reductions_within_and_between_warps(mosaic, axis):
    x = whole_numbers((8, 16, 32), "int16")
    reductions = [partial(jnp.sum, dtype=x.dtype), jnp.max, jnp.min]
    reductions += [lambda x, **how: jnp.any(x > 30_000, **how)]
    functions = [partial(reduce, axis=axis, keepdims=True) for reduce in reductions]
    agree(mosaic, [*functions, partial(lax.cumsum, axis=axis)], x)


def test_rows_that_are_split_and_joined(mosaic):
    def shuffled(x):
        a, b, c = jnp.split(x, [1, 2], 1)
        return jnp.concatenate([c, b - a, a], 1).reshape(256, 2, 2, 2).reshape(x.shape)

    agree(mosaic, [shuffled], whole_numbers((256, 4, 2), "int32"))


def test_a_loop_whose_length_is_data(mosaic):
    def doubled(x, times):
        return lax.fori_loop(0, times.max(), lambda i, x: 2 * x + i.astype(x.dtype), x)

    agree(mosaic, [doubled], whole_numbers((2, 64, 2), "int32"), np.full((1, 1, 1), 5))


def widths(program, name):
    return {x.detail.width for x in program.needed() if x.name == name and x.dtype.itemsize == 2}


@pytest.mark.parametrize(
    "function",
    [
        partial(jaxops.resize, scale=2, axes=(0, 1)),
        partial(jaxops.cumsum, axis=1),
        partial(jaxops.cumsum, axis=2, reverse=True),
        partial(jaxops.as_strided, shape=(256, 4096), strides=(1, 256)),
        partial(jaxops.as_strided, shape=(250, 1000), strides=(1024, 1)),
    ],
)
def test_aligned_arrays_move_16_bytes_at_a_time(new_jax, function):
    x = jax.ShapeDtypeStruct((64, 64, 256), jnp.bfloat16)
    assert targets_in(lowered_for_cuda(partial(function, backend="pallas"), x).as_text()) == [
        MOSAIC_TARGET
    ]
    ((program, _),) = new_jax
    assert widths(program, "load") == widths(program, "store") == {8}


def test_offsets_from_a_weakly_typed_counter_stay_aligned(new_jax):
    def kernel(_, x, y):
        def step(turn, _):
            offsets = turn * 1024 + ramp(1024, 2)
            y.store(offsets, x.load(offsets), None)

        lax.fori_loop(0, 4, step, None)

    x = jax.ShapeDtypeStruct((4096,), jnp.bfloat16)
    with jax.enable_x64(False):
        lowered_for_cuda(Launch("test", kernel, 1, 4, x.shape, x.dtype), x)
    ((program, _),) = new_jax
    assert widths(program, "load") == widths(program, "store") == {8}


def dialect_of(function):
    with warnings.catch_warnings(action="error"):
        lowered = lowered_for_cuda(function, jax.ShapeDtypeStruct((2, 64, 64), jnp.float32))
    (target,) = {MOSAIC_TARGET, TRITON_TARGET} & set(targets_in(lowered.as_text()))
    return target


CUMSUM = partial(jaxops.cumsum, axis=1, backend="pallas")


@needs_triton
def test_the_dialect_follows_the_release(new_jax, monkeypatch):
    assert dialect_of(CUMSUM) == MOSAIC_TARGET
    monkeypatch.setattr(dialects, "MOSAIC_FROM", (1, 0))
    assert dialect_of(CUMSUM) == TRITON_TARGET


@needs_triton
def test_triton_lowers_for_a_gpu_that_is_elsewhere(new_jax, monkeypatch):
    monkeypatch.setattr(dialects, "cuda_device", lambda: None)
    assert dialect_of(CUMSUM) == TRITON_TARGET


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (jnp.tanh, "the primitive tanh"),
        (lambda x: lax.rem(x, x), "the primitive rem"),
        (lambda x: x.swapaxes(1, 2), "the primitive transpose"),
        (lambda x: x.reshape(4, 32, 64), "reshape from|tiles of both"),
    ],
)
def test_a_kernel_without_a_rule_needs_triton(new_jax, monkeypatch, function, reason):
    if HAS_TRITON:
        assert dialect_of(partial(on_a_tile, function)) == TRITON_TARGET
    remove_dialects(monkeypatch, mosaic=False)
    with pytest.raises(NotImplementedError, match=reason):
        dialect_of(partial(on_a_tile, function))


def transposed(rows, dtype):
    view = partial(jaxops.as_strided, shape=(64, rows), strides=(1, 64), backend="pallas")
    return lambda x: view(x.astype(dtype))


@needs_triton
def test_triton_keeps_transposes_into_ragged_rows(new_jax):
    assert dialect_of(transposed(100, "float16")) == TRITON_TARGET
    assert dialect_of(transposed(104, "float16")) == MOSAIC_TARGET
    assert dialect_of(transposed(100, "float32")) == MOSAIC_TARGET


@needs_triton
def test_either_dialect_is_enough(new_jax, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "jaxops._core.mosaic.emit", None)
        assert dialect_of(CUMSUM) == TRITON_TARGET
    remove_dialects(monkeypatch, mosaic=False)
    assert dialect_of(CUMSUM) == dialect_of(transposed(100, "float16")) == MOSAIC_TARGET
    with jax.default_device(jax.devices("cpu")[0]):
        assert CUMSUM(np.ones((2, 3))).tolist() == [[1, 2, 3]] * 2
