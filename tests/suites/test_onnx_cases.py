"""The node cases that the onnx package ships."""

import importlib
from functools import partial

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as node_cases
from onnx.helper import get_attribute_value

import jaxops
from jaxops import compat


def upsample(x, scales, **options):
    grid = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return compat.onnx_resize(x, scales=scales, **grid, **options)


def blocks(op, x, *, blocksize, mode=b"DCR", backend):
    return op(x, blocksize, layout="NCHW", order=mode.decode(), backend=backend)


OPERATORS = {
    "Resize": compat.onnx_resize,
    "Upsample": upsample,
    "CumSum": jaxops.cumsum,
    "DepthToSpace": partial(blocks, jaxops.depth_to_space),
    "SpaceToDepth": partial(blocks, jaxops.space_to_depth),
}


def shipped_cases():
    # Importing an operator's module registers its cases. collect_testcases() would compute those
    # of all operators.
    for operator in OPERATORS:
        importlib.import_module(f"{node_cases.__name__}.{operator.lower()}")
    return [
        case
        for case in node_cases._NodeTestCases
        if len(case.model.graph.node) == 1 and case.model.graph.node[0].op_type in OPERATORS
    ]


CASES = shipped_cases()

# Until 1.24 these expected the corners of the fractional length n * scale to be aligned.
CORRECTED = [f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")]
IS_CORRECTED = tuple(map(int, onnx.__version__.split(".")[:2])) >= (1, 24)


def test_every_operator_has_cases():
    assert {case.model.graph.node[0].op_type for case in CASES} == set(OPERATORS)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node_case(request, run, case):
    if case.name in CORRECTED and not IS_CORRECTED:
        request.applymarker(pytest.mark.xfail(strict=True, reason="onnx 1.24 corrects this case"))
    (node,), ((inputs, (expected,)),) = case.model.graph.node, case.data_sets
    present = iter(inputs)
    x, *static = (next(present) if name else None for name in node.input)
    attributes = {a.name: get_attribute_value(a) for a in node.attribute}
    y = run(lambda x: OPERATORS[node.op_type](x, *static, **attributes, backend=run.backend), x)
    assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
    # Far tighter than the cases' own rtol of 1e-3.
    np.testing.assert_allclose(y, expected, rtol=1e-5, atol=case.atol)
