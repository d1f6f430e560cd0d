from typing import Any

import numpy as np

from jaxops._core import extension
from jaxops._resize import cuda_tables
from jaxops._resize.plan import ResizePlan

# XLA's codes for the types that are summed, and for a type of each size whose bits can be moved.
_TYPE_CODES = {
    "uint8": 6, "float16": 10, "float32": 11, "float64": 12, "complex64": 15, "bfloat16": 16, "complex128": 18,
}
_BITS_CODES = {1: 6, 2: 7, 4: 8, 8: 9, 16: 18}


def candidates(shape: tuple[int, ...], plan: ResizePlan, *dtypes: np.dtype) -> list[Any]:
    codes = [_BITS_CODES[t.itemsize] if plan.moves_bits else _TYPE_CODES[t.name] for t in dtypes]
    axes, tables, nearest = cuda_tables.attributes_of(plan).values()
    return extension.module().resize_candidates(
        shape, plan.output_shape(shape), *codes, axes.tolist(), tables.tolist(), nearest
    )
