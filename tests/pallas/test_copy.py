"""The Pallas copies, on the CUDA kernels' cases. None may be declined but long overlaps."""

import pytest

import jaxops
from tests.copy.test_kernels import GROUPS, OVERLAPPING, layouts
from tests.copy.views import check_gather, check_gradient, check_scatter

SHORT_OVERLAPS = OVERLAPPING | {"broadcast": [((5, 24), (0, 1)), ((4, 20, 3), (0, -1, 1))]}


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "int64"])
@pytest.mark.parametrize("group", GROUPS)
def test_tile_edges(pallas, group, dtype):
    with pallas.together():
        # The interpreter copies the arrays for each block, and no kernel here needs large ones.
        for shape, strides in layouts(group, dtype, 2**17 if pallas.interpreted else 2**20):
            check_gather(pallas, dtype, shape, strides)
            check_scatter(pallas, dtype, shape, strides, before=1, after=2)


def test_overlapping_sources(pallas):
    for shape, strides in [((900, 5), (1, 1)), ((5, 904), (0, 1)), ((900, 7), (1, 0))]:
        check_gather(pallas, "float32", shape, strides, before=4)


@pytest.mark.sampled
@pytest.mark.parametrize(("dtype", "margin"), [("bfloat16", 8), ("float32", 1)])
@pytest.mark.parametrize("group", SHORT_OVERLAPS)
def test_sums(pallas, group, dtype, margin):
    with pallas.together():
        for shape, strides in SHORT_OVERLAPS[group]:
            check_gradient(pallas, dtype, shape, strides, before=margin, after=margin)


def test_a_long_overlap_is_declined(pallas):
    with pytest.raises(jaxops.BackendUnavailableError, match="overlaps itself up to 4099 times"):
        check_gradient(pallas, "float32", (4099, 8), (0, 1))
