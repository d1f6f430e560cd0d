"""Each row of docs/limits.md, against the error that its limit really raises."""

import re
import sys
from functools import partial
from types import SimpleNamespace
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding

import jaxops
from jaxops import FilterDescriptor, RNNDataDescriptor, TensorDescriptor, compat
from jaxops._copy import views
from jaxops._core import extension, pallas
from jaxops._descriptors import cudnn_library
from tests.core import test_probe
from tests.docs.pages import ROOT
from tests.runner import HAS_TRITON, an_h100, lowered_for_cuda, remove_dialects

ROWS = re.findall(
    r"^\| (.+) \| `(\w+)`: (.+) \|$", (ROOT / "docs/limits.md").read_text(), re.MULTILINE
)
(N,) = jax.export.symbolic_shape("n")


def array(*shape, dtype="float32", sharding=None):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)


def traced(op, x, *args, **options):
    """The call, to be made on an array that takes no memory."""
    return lambda: jax.eval_shape(lambda x: op(x, *args, **options), x)


def exactly(shape, *args, **options):
    return traced(jaxops.resize, array(*shape, dtype="uint8"), *args, exact=True, **options)


def lowered(op, x, *args, backend="pallas", **options):
    return lambda: lowered_for_cuda(lambda x: op(x, *args, backend=backend, **options), x)


def exported(op, x, **options):
    def export():
        with an_h100():
            jax.export.export(jax.jit(lambda x: op(x, **options)), platforms=["cuda"])(x)

    return export


def given(patch, call):
    def patched():
        with patch:
            call()

    return patched


def to_cudnn(descriptor):
    return lambda: descriptor.to_cudnn().__enter__()


def mesh(kind):
    return jax.make_mesh((8,), ("d",), (kind,), devices=jax.devices("cpu"))


def reduced_axes():
    reduced = jax.P(reduced={"d"})
    with jax.set_mesh(mesh(AxisType.Explicit)):
        jax.eval_shape(lambda: jaxops.cumsum(jax.sharding.reshard(jnp.ones(8), reduced)))


def a_shard_too_large():
    x = array(2**20, 2**12, sharding=NamedSharding(mesh(AxisType.Auto), jax.P()))
    jax.jit(partial(jaxops.cumsum, axis=1, backend="pallas")).lower(x).compile()


def cuda_on_the_cpu():
    function = jax.jit(partial(jaxops.cumsum, backend="cuda"))
    function.trace(array(4)).lower(lowering_platforms=("cpu",))


def no_triton():
    with pytest.MonkeyPatch.context() as patch:
        remove_dialects(patch)
        lowered(jaxops.cumsum, array(4))()


def no_extension():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "jaxops._cuda", None)
        patch.setattr(extension, "UNAVAILABLE_REASON", extension._register_handlers())
        lowered(jaxops.cumsum, array(4), backend="cuda")()


def kernels_fail_on(gpu, driver):
    def call():
        with test_probe.pretending([gpu], ["an error"], driver):
            lowered(jaxops.cumsum, array(4), backend="cuda")()

    return call


def broadcast_gradient(x, copies, backend):
    return jax.grad(lambda x: jaxops.as_strided(x, (copies, 4), (0, 1), backend=backend).sum())(x)


def describe_torch(change):
    import torch

    return TensorDescriptor.from_array(change(torch.ones(2, dtype=torch.complex64)))


WOVEN = (2,) * 30, np.random.default_rng(0).integers(2**55, 2**56, 30)
OLD_GPU = SimpleNamespace(compute_capability="7.5")
resize, scatter = jaxops.resize, jaxops.as_strided_scatter

# Words of a row's limit, and a call that breaks it.
BREACHES = {
    "but the arrays is static": lambda: jax.jit(resize)(np.ones(4), 8),
    "PRNG keys": lambda: resize(jax.random.split(jax.random.key(0)), 4),
    "within the rank": traced(jaxops.cumsum, array(4, 4), 2),
    "`size` or `scale`, not both": traced(resize, array(4), 8, scale=2),
    "Sizes are whole": traced(resize, array(4), 4.5),
    "is not resized to 0": traced(resize, array(4), 0),
    "empty axis stays": traced(resize, array(0), 3),
    "finite and positive": traced(resize, array(4), scale=[-1]),
    "named once": traced(resize, array(4, 4), (8, 8), axes=(1, -1)),
    "Below rank 4": traced(resize, array(4, 4, 3), scale=2),
    "suits the rank": traced(resize, array(8, 3, 4, 4), 8, layout="CHW"),
    "has three frameworks": exactly((4, 4), (2, 2), like="jax"),
    "takes uint8, except": traced(resize, array(4, 4), (2, 2), exact=True),
    "resizes two axes": exactly((4,), 2),
    "lacks PyTorch's": exactly((4, 4), (2, 2), "area"),
    "cuts no block": exactly((900, 900), None, "area", scale=(2**-9, 2**-9), like="opencv"),
    "averages under": exactly((4096, 4096), (1, 1), like=jaxops.conventions.Pillow(None, 1)),
    "only axes before the width": exactly((4, 4, N), (2, 2)),
    "A number is a method": traced(resize, array(4), 8, 3),
    "holds every window": traced(jaxops.overlap_add, array(3, 4), length=5),
    "takes no bools": traced(jaxops.overlap_add, array(3, 4, dtype=bool)),
    "only of floats": lowered(jaxops.overlap_add, array(3, 4, dtype="int32")),
    "framework's methods": traced(resize, array(4), 8, "area", like="pillow"),
    "framework's flags": traced(resize, array(4), 8, "nearest", antialias=True),
    "bools take only": traced(resize, array(4, dtype=bool), 8),
    "`dtype` is floating": traced(resize, array(4), 8, dtype="int32"),
    "does not broadcast": traced(resize, array(4), 8, add=1.0),
    "resized axis has at most": traced(resize, array(2**30), 2**31),
    "A result is under": traced(resize, array(2**22, 2**22), (2**23, 2**23)),
    "fit in 2 GiB": traced(resize, array(4, 4), (2**29 - 8, 9), "nearest"),
    "PyTorch's ranks": traced(compat.interpolate, array(1, 1, 4), 8, mode="bilinear"),
    "divides the depth": traced(jaxops.depth_to_space, array(4, 4, 6), 2),
    "divides the height": traced(jaxops.space_to_depth, array(5, 4, 3), 2),
    "within its buffer": traced(jaxops.as_strided, array(6), (4,), (2,)),
    "A view is under": traced(jaxops.as_strided, array(1), (2**46,), (0,)),
    "window fits": traced(jaxops.sliding_window_view, array(4), 5),
    "does not overlap": traced(scatter, array(6), 0, (2, 2), (1, 1)),
    "That test takes": given(
        mock.patch.object(views, "_MAX_WORK", 10**4),  # The full search takes seconds.
        traced(scatter, array(2**61, dtype="uint8"), 0, *WOVEN),
    ),
    "source broadcasts": traced(scatter, array(6), np.ones(2, "float32"), (3,), (1,)),
    "JAX would promote": traced(scatter, array(6, dtype="int32"), np.ones(3, "float32"), 3, 1),
    "NVIDIA GPU": cuda_on_the_cpu,
    "built with": no_extension,
    "a T4": kernels_fail_on(test_probe.V100, driver=13000),
    "a driver": kernels_fail_on(test_probe.H100, driver=12040),
    "compute capability": given(
        mock.patch.object(pallas, "cuda_device", return_value=OLD_GPU),
        lowered(jaxops.cumsum, array(4)),
    ),
    "Triton dialect": no_triton,
    "no symbolic shapes": exported(jaxops.cumsum, array(N), backend="pallas"),
    "Pallas takes at most": lowered(jaxops.cumsum, array(2**31 - 2**20 + 1)),
    "no complex": lowered(jaxops.cumsum, array(4, dtype="complex64")),
    "8-bit floats": lowered(jaxops.cumsum, array(4, dtype=jnp.float8_e5m2)),
    "32 or 64-bit integers": lowered(resize, array(4, dtype="int32"), 8),
    "at most 64 times": lowered(broadcast_gradient, array(4), 65),
    "`reduced`": reduced_axes,
    "automatic axes": a_shard_too_large,
    "names the custom calls": given(
        mock.patch.object(extension, "UNAVAILABLE_REASON", None), exported(jaxops.cumsum, array(4))
    ),
    "from or to a symbolic": traced(resize, array(N), scale=1.1, axes=0),
    "shuffled and windowed": traced(jaxops.depth_to_space, array(N, 4, 8), 2, backend="cuda"),
    "window's length is static": traced(jaxops.overlap_add, array(4, N)),
    "names Triton's": given(
        mock.patch.object(pallas, "cuda_device", return_value=None),
        exported(jaxops.cumsum, array(4), backend="pallas"),
    ),
    "the view begins": traced(jaxops.as_strided, array(N, 4), (2,), (1,)),
    "sparse": lambda: describe_torch(lambda tensor: tensor.to_sparse()),
    "lazily": lambda: describe_torch(lambda tensor: tensor.conj()),
    "whole elements": lambda: TensorDescriptor.from_array(np.zeros(3, "int32, int8")["f0"]),
    "A filter": lambda: FilterDescriptor.from_array(np.ones((4, 4), "float32")[:, :2]),
    "`padding_fill`": lambda: RNNDataDescriptor("uint8", [2], padding_fill=-1),
    "cuDNN 9": given(
        mock.patch.multiple(cudnn_library, find=lambda: None, load=cudnn_library.load.__wrapped__),
        to_cudnn(TensorDescriptor("float32", 4)),
    ),
    "these dtypes": to_cudnn(TensorDescriptor("int64", 4)),
    "rank is at most 8": to_cudnn(TensorDescriptor("float32", (1,) * 9)),
    "Lengths are 1": to_cudnn(TensorDescriptor("float32", 2**31)),
    "So are strides": to_cudnn(TensorDescriptor("float32", 4, -1)),
    "span": to_cudnn(TensorDescriptor("float32", (2**16, 2**15))),
    "65,535 steps": to_cudnn(RNNDataDescriptor("float32", [2**16])),
    "No packed sequence": to_cudnn(RNNDataDescriptor("float32", [2, 0], layout="packed")),
}
BREACHES |= {
    "Logits are real": traced(jaxops.resize_argmax, array(2, 4, 5, dtype="int32"), 8),
    "Logits have one to three": traced(jaxops.resize_argmax, array(2, 5), 8),
    "classes come after": traced(jaxops.resize_argmax, array(2, 4, 5), 8, class_axis=0),
    "Labels are": traced(jaxops.resize_cross_entropy, array(2, 4, 5), np.ones((2, 8), "float32")),
    "Labels have": traced(jaxops.resize_cross_entropy, array(2, 4, 5), np.ones((2, 8, 1), int)),
    "crops nor flips": traced(
        jaxops.resize_argmax,
        array(2, 4, 5),
        8,
        like=jaxops.conventions.Onnx(
            coordinate_transformation_mode="tf_crop_and_resize", roi=(1, 0)
        ),
    ),
    "`resize_argmax`, only": traced(jaxops.resize_argmax, array(2, N, 5), 8),
    "Images to crop": traced(jaxops.crop_and_resize, array(4, 5, 3), np.ones((1, 4)), 2),
    "has one box": traced(jaxops.crop_and_resize, array(1, 4, 5, 3), np.ones((2, 4)), 2),
    "image or a crop": traced(jaxops.crop_and_resize, array(1, 4, 2**29, 2), np.ones((1, 4)), 2),
    "65,536 samples": traced(compat.roi_align, array(1, 4, 5, 3), np.ones((1, 5)), 2, 1, 65537),
    "`crop_and_resize`, only": traced(
        jaxops.crop_and_resize, array(1, N, 5, 3), np.ones((1, 4)), 2
    ),
}


def sampled(x, grid, *args):
    return lambda: jax.eval_shape(lambda *arrays: jaxops.grid_sample(*arrays, *args), x, grid)


BREACHES |= {
    "`grid_sample` takes real": sampled(array(1, 4, 4, 3, dtype="uint8"), array(1, 2)),
    "images or volumes": sampled(array(4, 4, 3), array(4, 2)),
    "a grid of its own": sampled(array(2, 4, 4, 3), array(1, 5, 2)),
    "no cubic": sampled(array(1, 4, 4, 4, 3), array(1, 3), "cubic"),
    "A sampled axis": sampled(array(1, 1, 2**23 + 1, 1), array(1, 2)),
    "as many points": sampled(array(1, 1, 1, 1), array(1, 3 * 2**30 + 1, 2)),
    "`compat.map_coordinates`": traced(compat.map_coordinates, array(4), [0.0], 1),
    "`grid_sample`, only": sampled(array(1, N, 4, 3), array(1, 2)),
}

# The last call before each numeric limit of the ops. cuDNN's are tested beside the library.
WITHIN = {
    "axis": traced(resize, array(2**31 - 1), 2**31 - 1),
    "result": traced(resize, array(2**22, 2**22), (2**23, 2**23 - 2)),
    "table": traced(resize, array(4, 4), (2**29 - 8, 8), "nearest"),
    "view": traced(jaxops.as_strided, array(1), (2**46 - 1,), (0,)),
    "grid": sampled(array(1, 384, 2**23, 2**28), array(1, 3 * 2**30, 2)),
    "Pallas's size": lowered(jaxops.cumsum, array(2**31 - 2**20)),
    "Pallas's overlap": lowered(broadcast_gradient, array(4), 64),
}


def row_with(words):
    (row,) = (row for row in ROWS if words in row[0])
    return row


@pytest.mark.parametrize("words", BREACHES)
def test_the_page_quotes_the_error(words):
    if words == "names Triton's" and not HAS_TRITON:
        pytest.skip("this JAX has no Triton dialect")
    _, kind, quote = row_with(words)
    pattern = ".*".join(re.escape(part.strip()) for part in quote.split("…"))
    with pytest.raises((TypeError, ValueError, RuntimeError, ImportError)) as raised:
        BREACHES[words]()
    assert raised.typename == kind
    assert re.fullmatch(pattern, str(raised.value), re.DOTALL)


def test_every_row_is_tested():
    lines = (ROOT / "docs/limits.md").read_text().splitlines()
    rows = [line for line in lines if line.startswith("| ") and line != "| Limit | Error |"]
    assert len(rows) == len(ROWS)
    assert sorted(map(row_with, BREACHES)) == sorted(ROWS)


@pytest.mark.parametrize("limit", WITHIN)
def test_the_limit_is_no_lower_than_the_page_says(limit):
    assert WITHIN[limit]() is not None
