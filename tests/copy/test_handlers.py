"""An exported program can bring any attributes, so the handlers check them against the buffers."""

import jax
import numpy as np
import pytest

from jaxops._copy.cuda import COPY_TARGET, OVERLAP_ADD_TARGET

X = np.arange(12, dtype=np.float32).reshape(2, 6)
OFFSETS = {"batch_rank": 1, "source_offset": 0, "target_offset": 0}
GOOD = {
    COPY_TARGET: {**OFFSETS, "source_batch_rank": 1, "axes": [3, 1, 2, 2, 3, 1]},
    OVERLAP_ADD_TARGET: {**OFFSETS, "levels": [1, 2, 2, 3, 3, 1], "repeats": []},
}


def call(kernels, target, dtype="float32", **changes):
    attributes = {name: np.array(v, np.int64)[()] for name, v in (GOOD[target] | changes).items()}
    function = jax.ffi.ffi_call(target, jax.ShapeDtypeStruct(X.shape, dtype))
    return kernels(lambda x: function(x, **attributes), X)


def test_the_formats(kernels):
    assert call(kernels, COPY_TARGET)[1].tolist() == [6, 9, 7, 10, 8, 11]
    assert call(kernels, OVERLAP_ADD_TARGET)[1].tolist() == [6, 7, 8 + 9, 10, 11, 0]


@pytest.mark.parametrize(
    ("target", "changes", "message"),
    [
        (COPY_TARGET, {"dtype": "int32"}, "one type"),
        (COPY_TARGET, {"batch_rank": 3}, "batch"),
        (COPY_TARGET, {"source_batch_rank": 2}, "batch"),
        (COPY_TARGET, {"axes": [6, 1]}, "three numbers"),
        (COPY_TARGET, {"source_offset": 1}, "leaves its buffer"),
        (COPY_TARGET, {"target_offset": -1}, "leaves its buffer"),
        (COPY_TARGET, {"axes": [2**62 + 1, 4, 4]}, "leaves its buffer"),
        (COPY_TARGET, {"axes": [6, 1, 0]}, "positive"),
        (COPY_TARGET, {"axes": [5, 1, 1]}, "cover the result"),
        (OVERLAP_ADD_TARGET, {"dtype": "float16"}, "source's type"),
        (OVERLAP_ADD_TARGET, {"levels": [1, 2, 2]}, "six numbers"),
        (OVERLAP_ADD_TARGET, {"levels": [1, 2, 2, 3, 4, 1]}, "leaves its buffer"),
        (OVERLAP_ADD_TARGET, {"levels": [1, 2, 4, 3, 3, 1]}, "leaves its buffer"),
        (OVERLAP_ADD_TARGET, {"levels": [1, 7, 0, 2, 0, 1]}, "leaves its buffer"),
        (OVERLAP_ADD_TARGET, {"levels": [1, 1, 2, 2, 0, 1] * 2}, "nest"),
        (OVERLAP_ADD_TARGET, {"levels": [6, 2, 0, 1, 0, 0] * 4}, "three levels"),
        (OVERLAP_ADD_TARGET, {"repeats": [2, 1, 0]}, "leaves its buffer"),
        (OVERLAP_ADD_TARGET, {"repeats": [2, 0, -1]}, "forward"),
    ],
)
def test_attributes_that_do_not_suit_the_buffers_raise(kernels, target, changes, message):
    with pytest.raises(Exception, match=f"{target}: .*{message}"):
        call(kernels, target, **changes)
