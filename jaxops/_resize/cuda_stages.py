"""Which axes each call of the CUDA back end takes."""

import math

import jax

from jaxops._core.arguments import least_size
from jaxops._core.dtypes import sum_dtype
from jaxops._resize.plan import AxisPlan, ResizePlan

AXES_PER_CALL = 3
# Beyond this many rows summed into one, a single call for a volume is far slower than two.
MOST_ROWS_SUMMED = 640
# A tile of a volume is mostly halo, or too long in one axis. On an H100 a second call is faster
# while writing and reading the intermediate adds no more than this to the bytes moved.
MOST_ADDED = 0.43
# The same where all axes shrink, and no input feeds more than a few outputs of an axis.
MOST_ADDED_WITH_THIN_HALO, THIN_HALO_OUTPUTS = 0.16, 3
# Below this, a second launch would be a large part of the time.
FEWEST_STAGED_ELEMENTS = 2**22


def _growth(axes: list[AxisPlan]) -> float:
    return math.prod(axis.outputs / axis.inputs for axis in axes)


def _most_added(axes: list[AxisPlan]) -> float:
    if any(axis.outputs >= axis.inputs for axis in axes):
        return MOST_ADDED
    fed = max(axis.transpose().table().width for axis in axes)
    if fed == 1:  # Tiles have no halo, as in the gradient of nearest upsampling.
        return 0
    return MOST_ADDED_WITH_THIN_HALO if fed <= THIN_HALO_OUTPUTS else MOST_ADDED


def _first_of_volume(x: jax.Array, axes: list[AxisPlan], may_stage: bool) -> int:
    """How many of three axes, the most shrunk first, the first call takes."""
    shrinking = sum(axis.outputs < axis.inputs for axis in axes)
    moved = 1 + _growth(axes)
    is_large = moved * least_size(x.shape) >= FEWEST_STAGED_ELEMENTS
    if may_stage and is_large and shrinking:
        count = min(shrinking, 2)
        added = 2 * sum_dtype(x.dtype).itemsize * _growth(axes[:count])
        if added <= _most_added(axes) * moved * x.dtype.itemsize:
            return count
    outer = ResizePlan.of(axes).axes[:2]
    return 2 if math.prod(axis.table().width for axis in outer) > MOST_ROWS_SUMMED else 3


def stages_of(x: jax.Array, plan: ResizePlan, may_stage: bool) -> list[ResizePlan]:
    """`may_stage` says that a call can read or write the intermediate without a conversion."""
    # Shrinking first keeps what passes between the calls small.
    axes = sorted(plan.axes, key=lambda axis: _growth([axis]))
    if len(axes) == AXES_PER_CALL and not plan.moves_bits:
        count = _first_of_volume(x, axes, may_stage)
        parts = [axes[:count], axes[count:]]
    else:
        parts = [axes[i : i + AXES_PER_CALL] for i in range(0, len(axes), AXES_PER_CALL)]
    return [ResizePlan.of(part) for part in parts if part]
