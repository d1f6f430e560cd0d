"""`jaxops_scan_v1` refuses a call that contradicts its buffers."""

import jax
import numpy as np
import pytest

from jaxops._scan import cuda

SHAPE = (2, 3, 2, 600, 64)
X = np.ones(SHAPE, np.float32)
ROW = X[:, :, :, :1]
SUMS = {"operator": "linear_gradient_sums"}
BUNDLES = {"operator": "linear_gradient_bundles", "sums": X[..., :2]}


@pytest.mark.parametrize(
    ("operands", "changes", "message"),
    [
        ([X], {"operator": "median"}, "no such operator"),
        ([X], {"operator": "count"}, "no such operator"),
        ([X.astype("i4")], {"operator": "logsumexp", "dtype": "i4"}, "no such operator"),
        ([X > 0], {"operator": "product", "dtype": bool}, "cannot be scanned"),
        ([X], {}, "another number of operands"),
        ([X] * 4, {}, "too many operands"),
        ([X], {"reset": True}, "is missing"),
        ([X, X], {"results": 2}, "another number of operands or results"),
        ([X, X], {"exclusive": True}, "cannot be exclusive"),
        ([X, X.astype("f2")], {}, "the input's type"),
        ([X, X[0]], {}, "does not broadcast"),
        ([X, X[..., :2]], {}, "does not broadcast"),
        ([X, X[:, :1]], {}, "does not broadcast"),
        ([X, X, X], {"reset": True}, "must be bool"),
        ([X, X, ROW[:1]], {"initial": True}, "must be one row"),
        ([X, ROW], {"operator": "max", "initial": True}, "must be one row"),
        ([X, ROW, X], {"operator": "linear_gradient", "results": 2}, "its input's shape"),
        ([X, ROW, X], SUMS | {"sums": ROW}, "enough rows"),
        ([X, ROW, X], SUMS | {"sums": X[:1]}, "the result's lines"),
        ([X, ROW, X], SUMS | {"sums": X[0, 0]}, "the result's lines"),
        ([X, ROW, X], SUMS | {"sums": X.astype("f2")}, "32 bits or more"),
        ([X, X, X], BUNDLES | {"sums": X[..., :1]}, "whole bundles"),
        ([X, X, X], BUNDLES | {"sums": X[..., :3]}, "whole bundles"),
        ([X, X, X], BUNDLES | {"sums": X[:1, ..., :2]}, "whole bundles"),
        ([X, X, X], BUNDLES | {"sums": X[..., :2].astype("f2")}, "32 bits or more"),
        ([X, X, ROW], BUNDLES, "does not broadcast"),
        ([X, ROW, X[:1]], SUMS | {"sums": X}, "does not broadcast"),
        ([X, X, ROW > 0], {"reset": True}, "does not broadcast"),
        ([X, X, X, ROW], BUNDLES | {"initial": True}, "must be one row"),
        ([X, X], {"scratch": 100}, "scratch is too small"),
    ],
)
def test_refusals(kernels, operands, changes, message):
    fields = {"operator": "linear", "axis": np.int64(3), "dtype": "f4", "results": 1}
    fields |= dict.fromkeys(["exclusive", "reverse", "initial", "reset"], False) | changes
    scratch = jax.ShapeDtypeStruct((fields.pop("scratch", 2**16),), np.uint8)
    results = [jax.ShapeDtypeStruct(SHAPE, fields.pop("dtype"))] * fields.pop("results")
    results += [fields.pop("sums")] if "sums" in fields else []
    call = jax.ffi.ffi_call(cuda.TARGET, [scratch, *results])
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message):
        kernels(lambda *operands: call(*operands, **fields), *operands)
