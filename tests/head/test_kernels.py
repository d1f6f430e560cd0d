"""The CUDA kernels, at the edges of their tiles."""

import jax
import pytest

import jaxops
from tests import emulator
from tests.head.reference import check, operands, ours
from tests.runner import targets_in

FIRST = {"class_axis": 1}
CORNERS = {"align_corners": True}
CASES = {
    "4x": ((2, 9, 11, 21), (36, 44), "float32", {}),
    "4x channels first": ((2, 19, 9, 11), (36, 44), "bfloat16", FIRST),
    "2x with chunks of classes": ((1, 11, 20, 150), (22, 40), "bfloat16", {}),
    "16x corners": ((1, 5, 4, 3), (49, 33), "float16", FIRST | CORNERS),
    "tiles across": ((1, 2, 171, 9), (5, 683), "float32", {}),
    "tiles down": ((1, 150, 2, 3), (599, 3), "float32", {}),
    "barely larger": ((1, 35, 70, 5), (36, 71), "float32", {}),
    "one axis kept": ((2, 7, 9, 13), (7, 30), "float32", {}),
    "both kept": ((2, 13, 19, 5), (19, 5), "float32", FIRST),
    "one input": ((3, 1, 1, 4), (17, 5), "float32", {}),
    "one element": ((1, 1, 1, 1), (1, 1), "float32", {}),
    "4096 classes": ((1, 2, 2, 4096), (3, 4), "bfloat16", {"label_smoothing": 0.1}),
    "widest fan-out": ((1, 3, 3, 2), (257, 257), "float32", CORNERS),
    "nearest": ((2, 5, 6, 7), (13, 19), "float32", {"method": "nearest"}),
    "classes in the middle": ((2, 5, 7, 6), (13, 19), "float32", {"class_axis": 2}),
    "lines": ((19, 40, 7), (300,), "float32", {}),
    "a line, channels first": ((1, 25, 33), (100,), "float16", FIRST),
    "a line whose table folds": ((2, 2100, 2), (4200,), "float32", {}),
    "rows whose table folds": ((1, 1400, 1, 2), (4200, 2), "float32", {}),
    "2x volume": ((1, 9, 11, 12, 27), (18, 22, 24), "bfloat16", {}),
    "uneven volume": ((2, 3, 4, 5, 6), (9, 31, 17), "float32", FIRST | CORNERS),
    "8x volume": ((1, 3, 3, 3, 2), (24, 24, 24), "float32", {"label_smoothing": 0.2}),
    "volume with its middle kept": ((1, 3, 20, 4, 5), (7, 20, 9), "float32", {}),
}


@pytest.mark.parametrize("case", CASES)
def test_tile_edges(kernels, case):
    shape, size, dtype, options = CASES[case]
    arrays = operands(shape, size, dtype, options.get("class_axis", -1))
    lowered = jax.jit(ours("cuda", **options)).lower(*arrays)
    assert set(targets_in(lowered.as_text())) == {
        "jaxops_resize_cross_entropy_v1",
        "jaxops_resize_cross_entropy_gradient_v1",
        "jaxops_resize_argmax_v1",
    }
    check(kernels, arrays, ignore_index=1, **options)


def test_every_instantiation_runs(emulated):
    ran = set()
    for case in ("4x", "2x volume"):
        logits, labels, _ = operands(*CASES[case][:3])

        def loss(x, labels=labels):
            return jaxops.resize_cross_entropy(x, labels, backend="cuda").sum()

        def argmax(x, labels=labels):
            return jaxops.resize_argmax(x, labels.shape[1:], backend="cuda")

        for function in (loss, jax.grad(loss), argmax):
            emulated(function, logits)
            ran.add(emulator.last_kernel())
    assert ran == emulator.kernel_templates("head")
