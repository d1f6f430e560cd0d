"""Runs the program that Mosaic GPU is given, for all threads at once, in NumPy.

It fails on what a GPU would: an access out of bounds or out of alignment. And on two stores to one
element, which would race.
"""

import operator
from functools import partial

import numpy as np

from jaxops._core.mosaic.program import value_of


def _quotient(a, b):
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _shift_right(kind, a, b):
    return a.view(f"{kind}{a.itemsize}") >> b.view(f"{kind}{a.itemsize}")


OPERATORS = ["add", "sub", "mul", "neg", "abs", "eq", "ne", "lt", "le", "gt", "ge", "xor"]
ELEMENTWISE = {name: getattr(operator, name) for name in OPERATORS} | {
    "div": _quotient,
    "rem": np.fmod,
    "max": np.maximum,
    "min": np.minimum,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "shift_left": operator.lshift,
    "shift_right_logical": partial(_shift_right, "u"),
    "shift_right_arithmetic": partial(_shift_right, "i"),
    "select_n": lambda which, no, yes: np.where(which, yes, no),
    "sign": np.sign,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "floor": np.floor,
    "ceil": np.ceil,
    "round_even": np.rint,
}


class Grid:
    """A value is an array of [blocks, threads]. The last buffer is the result."""

    def __init__(self, buffers, blocks, threads):
        self.buffers, self.shape, self.values = buffers, (blocks, threads), {}
        self.stores = np.zeros(buffers[-1].size, int)

    def run(self, steps, running):
        """Until the steps are used up, or else to the end of the loop that they are in."""
        for step in steps:
            operands = [self.values[x] for x in step.operands]
            if step.name == "end":
                return step, operands
            if step.name == "loop":
                self.loop(step, operands, steps, running)
            elif step.name in ("load", "store"):
                self.values[step] = getattr(self, step.name)(step.detail, running, *operands)
            else:
                self.values[step] = self.evaluate(step, operands)
        return None

    def loop(self, start, state, steps, running):
        body, depth = [], 1
        while depth:
            body.append(next(steps))
            depth += {"loop": 1, "end": -1}.get(body[-1].name, 0)
        while (going := running & state[0]).any():
            self.values[start] = state
            _, changed = self.run(iter(body), going)
            state = [np.where(going, *pair) for pair in zip(changed, state, strict=True)]
        self.values[body[-1]] = state

    def evaluate(self, step, operands):
        match step.name:
            case "constant":
                return np.broadcast_to(value_of(step), self.shape)
            case "block" | "thread":
                return np.indices(self.shape, np.int32)[int(step.name == "thread")]
            case "item":
                return operands[0][step.detail]
            case "exchange":
                return [x[:, np.arange(self.shape[1]) ^ step.detail] for x in operands]
            case "convert_element_type":
                return operands[0].astype(step.dtype)
            case "bitcast_convert_type":
                return operands[0].view(step.dtype)
        return ELEMENTWISE[step.name](*operands).astype(step.dtype)

    def offsets(self, place, base):
        first = base + np.int32(place.shift)
        assert not (first % place.width).any(), "misaligned"
        assert (first >= 0).all(), "before the start"
        return first + np.arange(place.width)[:, None]

    def load(self, place, running, base, mask):
        buffer, mask = self.buffers[place.buffer], mask & running
        values = np.zeros((place.width, *self.shape), buffer.dtype)
        values[:, mask] = buffer[self.offsets(place, base[mask])]
        return values

    def store(self, place, running, base, mask, *values):
        assert place.buffer == len(self.buffers) - 1, "a store to an operand"
        offsets = self.offsets(place, base[mask & running])
        self.buffers[-1][offsets] = [x[mask & running] for x in values]
        np.add.at(self.stores, offsets, 1)


def simulate(program, threads, launch, *operands):
    buffers = [np.asarray(x) for x in operands]
    size = np.prod(launch.shape, dtype=int)
    result = buffers[-1].copy() if launch.in_place else np.zeros(size, launch.dtype)
    grid = Grid([*buffers, result], launch.blocks, threads)
    with np.errstate(all="ignore"):
        grid.run(iter(program.needed()), np.ones(grid.shape, bool))
    assert grid.stores.max() == 1, "two stores to one element"
    assert launch.in_place or grid.stores.all(), "an element without a store"
    return result
