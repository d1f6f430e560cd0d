"""Packs a plan's tables as the custom calls take them. docs/custom_calls.md defines the format."""

from typing import Any

import numpy as np

from jaxops._core.constants import table_operand, unused_operand
from jaxops._core.dtypes import sum_dtype
from jaxops._resize.plan import AxisPlan, ResizePlan, require_room_for
from jaxops._resize.table import Fold, Table, chunks

TAP_GROUP = 4


def description(table: Table) -> list[int]:
    rows = len(table.starts)
    fold = table.fold or Fold(head=0, period=rows, step=table.columns, count=0)
    jitter, lowest = 0, table.starts[0] * fold.period
    for chunk in chunks(rows, 1):
        drift = table.starts[chunk] * fold.period - np.arange(chunk.start, chunk.stop) * fold.step
        floors = np.minimum(np.minimum.accumulate(drift), lowest)
        jitter, lowest = max(jitter, int((drift - floors).max())), floors[-1]
    return [table.width, fold.head, fold.period, fold.step, fold.count, jitter]


def _grouped_weights(tables: list[Table], dtype: np.dtype) -> np.ndarray:
    """[group of taps][row][tap in the group]: neighbouring threads read neighbouring vectors."""
    ends = np.cumsum([len(t.starts) * (t.width + -t.width % TAP_GROUP) for t in tables])
    weights = np.zeros(ends[-1] + 1, dtype)
    weights[-1] = -1
    for table, part in zip(tables, np.split(weights, ends), strict=False):
        groups = part.reshape(-1, len(table.starts), TAP_GROUP)
        for tap in range(TAP_GROUP):
            taps = table.weights[:, tap::TAP_GROUP].T
            groups[: len(taps), :, tap] = taps
    return weights


def stored_axes(plan: ResizePlan, *, nearest: bool) -> list[AxisPlan]:
    return [way for a in plan.axes for way in ([a] if nearest else [a, a.transpose()])]


def attributes_of(plan: ResizePlan, *, nearest: bool) -> dict[str, Any]:
    tables = [description(axis.table()) for axis in stored_axes(plan, nearest=nearest)]
    return {
        "axes": np.array([a.axis for a in plan.axes], np.int64),
        "tables": np.array(tables, np.int64).ravel(),
        "nearest": nearest,
    }


def operands_of(plan: ResizePlan, dtype: np.dtype, *, nearest: bool) -> tuple[Any, ...]:
    """The starts and the weights, for an input of this dtype."""
    axes = stored_axes(plan, nearest=nearest)
    require_room_for(axes)
    tables = [axis.table() for axis in axes]
    starts = table_operand(*(table.starts for table in tables), dtype=np.int32)
    if nearest:
        return starts, unused_operand(np.float32)
    return starts, _grouped_weights(tables, np.finfo(sum_dtype(dtype)).dtype)
