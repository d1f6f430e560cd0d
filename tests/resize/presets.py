"""Every method and flag of every convention, and the matrices that they stand for."""

import itertools
from typing import Any, NamedTuple

import jax
import numpy as np
import pytest

import jaxops
from jaxops._resize.conventions import CONVENTIONS
from jaxops._resize.cuda_tables import attributes_of, operands_of
from tests.resize.frameworks import RESIZE


class Preset(NamedTuple):
    like: Any
    method: str
    flags: dict[str, bool]

    def __str__(self):
        settings = (f"{name}={value}" for name, value in self.flags.items())
        return "-".join([getattr(self.like, "name", self.like), self.method, *settings])

    @property
    def options(self):
        return {"like": self.like, "method": self.method, **self.flags}


def presets(*likes):
    for like in likes or CONVENTIONS:
        for method, flags in CONVENTIONS[like].methods.items():
            settings = [
                [{} if values == (False,) else {name: value} for value in values]
                for name, values in vars(flags).items()
            ]
            for first, second in itertools.product(*settings):
                yield Preset(like, method, first | second)


# The first release of a framework that is known to have a method as we have it.
RELEASES = {
    ("torch", "lanczos3"): ("torch", "2.13"),
    ("jax", "area"): ("jax", "0.10.2"),
    ("jax", "cubic-pytorch"): ("jax", "0.10.2"),
    ("pillow", "mks2013"): ("PIL", "13"),
    ("pillow", "mks2021"): ("PIL", "13"),
    ("opencv", "nearest-exact"): ("cv2", "5.1"),
}


def skip_if_too_old(like, method):
    if release := RELEASES.get((like, method)):
        pytest.importorskip(*release)


def size_pairs(count, longest=120):
    edge_cases = [(1, 1), (1, 5), (5, 1), (7, 7), (2, 3), (8, 16), (16, 8), (12, 4), (4, 6), (9, 6)]
    return edge_cases + np.random.default_rng(0).integers(1, longest, (count, 2)).tolist()


def plan(shape, *args, **options):
    x = jax.ShapeDtypeStruct(shape, np.float32)
    (call,) = jax.make_jaxpr(lambda x: jaxops.resize(x, *args, **options))(x).eqns
    return call.params["plan"]


def pack(plan, dtype):
    """The custom call's operands after the array, and its attributes."""
    nearest = plan.moves_bits
    return operands_of(plan, dtype, nearest=nearest), attributes_of(plan, nearest=nearest)


def distinct(presets, cases):
    """One of each set that gives the same tables, such as those with a flag that is ignored."""
    return list({tuple(plan(*case, **p.options) for case in cases): p for p in presets}.values())


def tables(shape, *args, **options):
    """The table for each axis that a call resizes, with nothing compiled."""
    return {axis.axis: axis.table() for axis in plan(shape, *args, **options).axes}


def entries(table):
    """The rows, columns and values of the whole matrix's non-zero entries."""
    rows = np.arange(len(table.starts))
    stored, shift = rows, 0
    if fold := table.fold:
        rows = np.arange(len(rows) + fold.count * fold.period)
        skipped = np.clip((rows - fold.head) // fold.period, 0, fold.count)
        stored, shift = rows - skipped * fold.period, skipped * fold.step
    row, tap = np.nonzero(table.weights[stored])
    return row, (table.starts[stored] + shift)[row] + tap, table.weights[stored][row, tap]


def matrices(shape, *args, **options):
    """The dense matrix for each axis, from tables that hold to what the kernels assume."""
    result = [np.eye(n) for n in shape]
    for axis, table in tables(shape, *args, **options).items():
        assert (np.diff(table.starts) >= 0).all()
        assert 0 <= table.starts[0] <= table.starts[-1] <= table.columns - table.width
        rows, columns, values = entries(table)
        result[axis] = np.zeros((rows.max() + 1, shape[axis]))
        result[axis][rows, columns] = values
    return result


def check_weights(preset, pairs, tolerance, theirs=None):
    """Resizes the rows of an identity matrix. Nearest must be equal in every index."""
    skip_if_too_old(preset.like, preset.method)
    theirs = theirs or RESIZE[preset.like]
    is_nearest = preset.method.startswith("nearest")
    for n, m in pairs:
        # PyTorch's CPU kernels take their indices' precision from the input.
        identity = np.eye(n, dtype=np.float32 if is_nearest else np.float64)
        expected = theirs(identity, (m, n), preset.method, **preset.flags)
        down, across = matrices((n, n), (m, n), **preset.options)
        np.testing.assert_allclose(
            down @ across.T, expected, 0, 0 if is_nearest else tolerance, err_msg=f"{n} to {m}"
        )
