"""`dtype=` and `add=`, on every back end."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.test_util import check_grads

import jaxops
from jaxops import compat
from jaxops.conventions import Onnx
from tests import reference
from tests.core.test_meshes import collectives
from tests.reference import assert_rounded_once, random

SHAPE, SIZE, RESULT = (2, 5, 7, 3), (11, 4), (2, 11, 4, 3)


def numbers(shape, dtype, seed=0):
    if jnp.issubdtype(dtype, jnp.floating):
        return random(shape, dtype, seed)
    return (random(shape, "uint8", seed) // (128 if dtype == "bool" else 2)).astype(dtype)


@pytest.mark.parametrize(
    ("method", "dtype", "result_dtype", "addend_dtype"),
    [
        ("cubic", "uint8", "bfloat16", None),
        ("linear", "uint8", "float32", "float32"),
        ("linear", "bfloat16", "float32", None),
        ("linear", "float32", "float64", None),
        ("linear", "float64", "float16", None),
        ("linear", "int16", "float16", "float16"),
        ("linear", "int32", "float32", None),
        ("linear", "bool", "float32", None),
        ("linear", "bfloat16", "bfloat16", "float32"),
        ("cubic", "uint8", "uint8", "int16"),
        ("nearest", "bfloat16", "bfloat16", "bfloat16"),
        ("nearest", "uint8", "float32", None),
        ("nearest", "int32", "bfloat16", "float64"),
    ],
)
def test_the_result_is_rounded_once(run, method, dtype, result_dtype, addend_dtype):
    x = numbers(SHAPE, dtype)
    add = addend_dtype and numbers(RESULT, addend_dtype, seed=1)
    y = run(lambda x, add: run.resize(x, SIZE, method, dtype=result_dtype, add=add), x, add)
    expected = reference.resize(x, SIZE, method, axes=(1, 2))
    assert_rounded_once(y, expected + (add.astype(float) if addend_dtype else 0), result_dtype)


@pytest.mark.parametrize("backend", ["xla", "emulated", "cuda"])
def test_complex_numbers(request, backend):
    run = request.getfixturevalue(backend)
    x, add = ((random(s) + 1j * random(s, seed=1)).astype("complex64") for s in (SHAPE, RESULT))
    for dtype in ("complex64", "complex128"):
        y = run(lambda x, add: run.resize(x, SIZE, dtype=dtype, add=add), x, add)  # noqa: B023
        for part in (np.real, np.imag):
            expected = reference.resize(part(x), SIZE, axes=(1, 2)) + part(add)
            assert_rounded_once(part(y), expected, jnp.finfo(dtype).dtype)


def test_the_kernels_need_no_other_op(kernels):
    x, add = random(SHAPE, "uint8"), random(RESULT, "bfloat16")
    for function in (
        lambda x, add: kernels.resize(x, SIZE, dtype=add.dtype, add=add),
        lambda x, add: compat.tf_resize(x, SIZE, backend="cuda"),
        lambda x, add: compat.image_resize(x, RESULT, "cubic", backend="cuda"),
    ):
        text = jax.jit(function).lower(x, add).as_text()
        assert text.count("@jaxops_resize_fused_v1") == 1
        assert "stablehlo.convert" not in text
        assert "stablehlo.add" not in text


@pytest.mark.parametrize(
    ("function", "target"),
    [
        (lambda x: compat.tf_resize(x, SIZE, backend="cuda"), "jaxops_resize_v1"),
        (
            lambda x: compat.image_resize(x.astype("uint8"), RESULT, "linear", backend="cuda"),
            "jaxops_resize_v1",
        ),
        (
            lambda x: jaxops.resize(x, SIZE, dtype="bfloat16", backend="cuda"),
            "jaxops_resize_fused_v1",
        ),
    ],
)
def test_an_export_and_its_gradient_need_one_target(emulated, function, target):
    x, allowed = (
        random(SHAPE, "uint8").astype("float16"),
        [jax.export.DisabledSafetyCheck.custom_call(target)],
    )
    exported = jax.export.export(jax.jit(function), platforms=["cpu"], disabled_checks=allowed)(x)
    restored = jax.export.deserialize(exported.serialize(vjp_order=1))
    assert f"@{target}(" in restored.mlir_module()
    np.testing.assert_allclose(np.float32(restored.call(x)), np.float32(function(x)), 1e-6)


@pytest.mark.parametrize("method", ["nearest", "linear"])
def test_each_gradient_has_its_operands_dtype(run, method):
    def gradients(x, add, cotangent):
        pull = jax.vjp(
            lambda x, add: run.resize(x, SIZE, method, dtype="float32", add=add), x, add
        )[1]
        return pull(cotangent)

    cotangent = random(RESULT, "float32")
    to_x, to_add = run(gradients, random(SHAPE, "bfloat16"), random(RESULT, "float16"), cotangent)
    assert_rounded_once(
        to_x, reference.gradient(cotangent, SHAPE, SIZE, method, axes=(1, 2)), "bfloat16"
    )
    np.testing.assert_array_equal(to_add, cotangent.astype("float16"))


def merge(x, add):
    return jnp.sin(jaxops.resize(x, 5, axes=1, add=add))


def test_derivatives_to_second_order():
    x, add = random((2, 3)), random((2, 5))
    check_grads(jax.jit(jax.checkpoint(merge)), (x, add), order=2)
    check_grads(jax.jit(lambda x: merge(x, add)), (x,), order=1)


def test_an_integer_input_leaves_the_addend_its_gradient():
    x = random((2, 3), "uint8")
    gradient = jax.grad(lambda add: jaxops.resize(x, 5, axes=1, dtype=add.dtype, add=add).sum())
    np.testing.assert_array_equal(gradient(random((2, 5))), 1)


@pytest.mark.parametrize("in_axes", [(0, 0), (2, None), (None, 1)])
def test_vmap(in_axes):
    x, add = random((4, 2, 3)), random((4, 2, 5), seed=1)
    arrays = [
        a[0] if axis is None else np.moveaxis(a, 0, axis)
        for a, axis in zip((x, add), in_axes, strict=True)
    ]
    x, add = (a[:1] if axis is None else a for a, axis in zip((x, add), in_axes, strict=True))
    expected = np.sin(reference.resize(x, (5,), axes=[2]) + add)
    np.testing.assert_allclose(jax.jit(jax.vmap(merge, in_axes))(*arrays), expected, atol=1e-12)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("sharded", [(True, True), (True, False), (False, True)])
def test_a_batch_stays_sharded(emulated, axis_type, sharded):
    mesh = jax.make_mesh((2,), ("d",), (axis_type,), devices=jax.devices("cpu")[:2])
    x, add = random(SHAPE, "bfloat16"), random(RESULT, "float32")
    specs = (jax.P("d") if cut else jax.P() for cut in sharded)
    arrays = jax.device_put([x, add], [NamedSharding(mesh, spec) for spec in specs])
    merged = jax.jit(lambda x, add: emulated.resize(x, SIZE, dtype="float32", add=add))
    program = merged.lower(*arrays).compile()
    assert "jaxops_resize_fused_v1" in program.as_text()
    assert collectives(program) == []
    assert_rounded_once(
        np.asarray(program(*arrays)), reference.resize(x, SIZE, axes=(1, 2)) + add, "float32"
    )


def test_nothing_to_resize_and_nothing_to_hold(run):
    x = random((3, 4), "uint8")
    y = jaxops.resize(
        x, (3, 4), dtype="float32", add=np.full((3, 4), 0.5, "float32"), backend=run.backend
    )
    np.testing.assert_array_equal(y, x + 0.5)
    empty = jaxops.resize(
        x[:0], 9, axes=1, dtype="float16", add=np.ones((0, 9)), backend=run.backend
    )
    assert (empty.shape, empty.dtype) == ((0, 9), "float16")


def test_the_addend_reaches_outputs_outside_a_crop():
    like = Onnx(
        coordinate_transformation_mode="tf_crop_and_resize",
        roi=(1.5, -0.5),
        extrapolation_value=0.25,
    )
    x, add = random((9,), "uint8"), random((7,), "float16")
    expected = np.asarray(jaxops.resize(x.astype(float), (7,), like=like)) + add
    assert_rounded_once(
        np.asarray(jaxops.resize(x, (7,), like=like, dtype="float16", add=add)), expected, "float16"
    )


@pytest.mark.parametrize(
    ("dtype", "options", "error", "message"),
    [
        ("float32", {"dtype": "int32"}, TypeError, "dtype=int32 cannot hold"),
        ("complex64", {"dtype": "float32"}, TypeError, "Pass a complex dtype"),
        ("float32", {"dtype": "complex64"}, TypeError, "real floating"),
        ("float32", {"add": 1.0}, ValueError, r"add has the shape \(\), but .* \(2, 11, 4, 3\)"),
        ("float32", {"add": np.ones(RESULT, "complex64")}, TypeError, "add has dtype complex64"),
        ("bool", {"add": np.ones(RESULT), "method": "nearest"}, TypeError, "result of dtype bool"),
    ],
)
def test_errors_name_the_argument(dtype, options, error, message):
    with pytest.raises(error, match=message):
        jaxops.resize(np.ones(SHAPE, dtype), SIZE, **options)
