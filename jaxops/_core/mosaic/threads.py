"""From a kernel on tiles to the program of one thread.

All tiles of a kernel must have one rank, and along each axis one extent, or else 1. So one layout
serves them all. Rows may also be split and joined. Anything else raises `NotImplementedError`.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import Literal

from jaxops._core.mosaic.emit import has_instruction
from jaxops._core.mosaic.program import BOOL, INDEX, Place, Program, Run, Step
from jaxops._core.mosaic.tracing import TracedBuffer

REDUCTIONS = {"reduce_sum": "add"} | {f"reduce_{x}": x for x in ("max", "min", "and", "or")}
WITHIN_ROWS = {"split", "concatenate", "reshape"}
# Values in one exchange. Between warps they pass through shared memory.
EXCHANGED = 8


class Share(NamedTuple):
    """How threads share an axis, which is [repeats, threads, run]."""

    repeats: int
    threads: int
    run: int
    first_bit: int = 0  # Of a thread's number, where its place along this axis starts.

    @property
    def bits(self) -> range:
        return range(self.first_bit, self.first_bit + self.threads.bit_length() - 1)


class Tile(NamedTuple):
    """A thread's part of a value. Both keep the axes that were reduced, and they broadcast."""

    steps: np.ndarray
    shape: tuple[int, ...]


class Translator:
    """Interprets a traced kernel. `layout` has a share for each axis of its tiles."""

    def __init__(self, layout: Sequence[Share], threads: int) -> None:
        self.layout, self.threads, self.program = layout, threads, Program()
        self.thread = self.program.pure("thread", INDEX)

    def translate(self, kernel: Any) -> Program:
        self.call(kernel, self.scalar(self.program.pure("block", INDEX)))
        return self.program

    def scalar(self, step: Step) -> Tile:
        return Tile(np.array(step), (1,) * len(self.layout))

    def constant(self, value: Any, dtype: np.dtype) -> Tile:
        if np.size(value) != 1:
            raise NotImplementedError("an array as a constant")
        return self.scalar(self.program.constant(np.ravel(value)[0], dtype))

    def held(self, tile: Tile) -> np.ndarray:
        """One step for each element that the thread holds."""
        pairs = zip(tile.shape, [*self.layout, *[Share(1, 1, 1)] * len(tile.shape)], strict=False)
        return np.broadcast_to(tile.steps, [max(1, n // share.threads) for n, share in pairs])

    def each(self, name: str, dtype: np.dtype, *operands: Any) -> np.ndarray:
        apply = functools.partial(self.program.apply, name, dtype)
        return np.asarray(np.frompyfunc(apply, len(operands), 1)(*operands))

    def call(self, closed: Any, *arguments: Tile) -> list[Tile]:
        jaxpr = closed.jaxpr
        pairs = zip(jaxpr.constvars, closed.consts, strict=True)
        tiles = {x: self.constant(value, x.aval.dtype) for x, value in pairs}

        def bind(variables: Sequence[Any], values: Sequence[Tile]) -> None:
            if [x.aval.size for x in variables] != [math.prod(tile.shape) for tile in values]:
                raise NotImplementedError("a primitive that rearranges its tiles")
            tiles.update(zip(variables, values, strict=True))

        def read(x: Any) -> Tile:
            aval = x.aval
            return self.constant(x.val, aval.dtype) if isinstance(x, Literal) else tiles[x]

        bind(jaxpr.invars, arguments)
        for equation in jaxpr.eqns:
            bind(equation.outvars, self.evaluate(equation, *map(read, equation.invars)))
        return [read(x) for x in jaxpr.outvars]

    def evaluate(self, equation: Any, *operands: Tile) -> list[Tile]:
        name, params = equation.primitive.name, equation.params
        types = [x.aval for x in equation.outvars]
        if name in ("jit", "custom_jvp_call"):
            return self.call(params.get("jaxpr") or params["call_jaxpr"], *operands)
        if name == "stop_gradient":
            return list(operands)
        if name == "scan":
            return self.counted_loop(params["jaxpr"], params["length"], operands, len(types))
        if name == "while":
            tested, first = params["cond_nconsts"], len(operands) - len(types)
            test = functools.partial(self.call, params["cond_jaxpr"], *operands[:tested])
            body = functools.partial(self.call, params["body_jaxpr"], *operands[tested:first])
            return self.loop(test, body, operands[first:])
        if name == "store":
            self.store(params["buffer"], *operands)
            return []
        if name == "load":
            return [self.load(params["buffer"], *operands)]
        if name == "iota":
            return [self.iota(params["shape"], params["dimension"], params["dtype"])]
        if name == "broadcast_in_dim":
            before = zip(params["broadcast_dimensions"], equation.invars[0].aval.shape, strict=True)
            return [self.broadcast(operands[0], [a for a, n in before if n > 1], types[0].shape)]
        is_whole = all(x.aval.ndim == len(self.layout) for x in equation.invars)
        if name == "cumsum" and is_whole and not params["reverse"]:
            return [self.scan("add", operands[0], params["axis"])[0]]
        if name in REDUCTIONS and is_whole:
            (tile,) = operands
            for axis in params["axes"]:
                _, tile = self.scan(REDUCTIONS[name], tile, axis)
            return [tile]
        if name in WITHIN_ROWS:
            return self.rearrange(equation, *operands)
        if name == "integer_pow" and params["y"] > 0:
            (tile,), times = operands, functools.partial(self.each, "mul", types[0].dtype)
            return [Tile(functools.reduce(times, [tile.steps] * params["y"]), tile.shape)]
        if name == "round":
            name += "_even" if params["rounding_method"] else ""
        is_switch = name == "select_n" and equation.invars[0].aval.dtype != BOOL
        if is_switch or not operands or not has_instruction(name, equation.invars[-1].aval.dtype):
            raise NotImplementedError(f"the primitive {name}")
        steps = self.each(name, types[0].dtype, *(x.steps for x in operands))
        return [Tile(steps, np.broadcast_shapes(*(x.shape for x in operands)))]

    def broadcast(self, tile: Tile, axes: Sequence[int], shape: tuple[int, ...]) -> Tile:
        """`axes` are where its long axes go, which must be where they are."""
        extents = [s.repeats * s.threads * s.run for s in self.layout]
        stays = axes == [axis for axis, length in enumerate(tile.shape) if length > 1]
        if not stays or len(shape) != len(extents):
            raise NotImplementedError(f"a tile of {tile.shape} as one of {shape}")
        if any(n not in (1, extent) for n, extent in zip(shape, extents, strict=True)):
            raise NotImplementedError(f"tiles of both {shape} and {extents}")
        return Tile(tile.steps, shape)

    def index(self, name: str, step: Step, number: int, dtype: np.dtype = INDEX) -> Step:
        return self.program.apply(name, dtype, step, self.program.constant(number))

    def iota(self, shape: tuple[int, ...], axis: int, dtype: np.dtype) -> Tile:
        zeros = self.broadcast(self.constant(0, dtype), [], shape)  # This checks the shape.
        if shape[axis] == 1:
            return zeros
        repeats, threads, run, first_bit = self.layout[axis]
        place = self.index("shift_right_logical", self.thread, first_bit)
        place = self.index("and", place, threads - 1) if threads > 1 else self.program.constant(0)
        first = self.index("mul", place, run)
        held = itertools.product(range(repeats), range(run))
        steps = np.array([self.index("add", first, r * threads * run + i) for r, i in held])
        steps = steps.reshape([-1 if a == axis else 1 for a in range(len(shape))])
        return Tile(self.each("convert_element_type", dtype, steps), shape)

    def runs(
        self, buffer: TracedBuffer, steps: np.ndarray, masks: np.ndarray
    ) -> tuple[list[Any], list[Run]]:
        """The base, shift and mask of each of the offsets, and their runs."""
        masks = np.broadcast_to(masks, steps.shape)
        keys = [(*self.program.split(o), m) for o, m in zip(steps.flat, masks.flat, strict=True)]
        return keys, self.program.runs(list(steps.flat), list(masks.flat), buffer.dtype.itemsize)

    def load(self, buffer: TracedBuffer, offsets: Tile, mask: Tile) -> Tile:
        keys, runs = self.runs(buffer, self.held(offsets), mask.steps)
        values: dict[tuple[Step, int, Step], Step] = {}
        for base, wanted, shifts in runs:
            place = Place(buffer.number, shifts[0], len(shifts))
            load = self.program.effect("load", buffer.dtype, base, wanted, detail=place)
            items = self.program.items(load, [buffer.dtype] * len(shifts))
            values.update(zip(((base, shift, wanted) for shift in shifts), items, strict=True))
        steps = np.array([values[key] for key in keys]).reshape(self.held(offsets).shape)
        return Tile(steps, offsets.shape)

    def store(self, buffer: TracedBuffer, offsets: Tile, mask: Tile, tile: Tile) -> None:
        keys, runs = self.runs(buffer, self.held(offsets), mask.steps)
        values = dict(zip(keys, self.held(Tile(tile.steps, offsets.shape)).flat, strict=True))
        # Of the threads that hold the same elements, the first stores them.
        pairs = zip(self.layout, offsets.shape, strict=True)
        spare = self.threads - 1 - sum(1 << bit for s, n in pairs if n > 1 for bit in s.bits)
        is_first = self.index("eq", self.index("and", self.thread, spare), 0, BOOL)
        for base, wanted, shifts in runs:
            stored = [values[base, shift, wanted] for shift in shifts]
            place = Place(buffer.number, shifts[0], len(shifts))
            go = self.program.apply("and", BOOL, wanted, is_first) if spare else wanted
            self.program.effect("store", buffer.dtype, base, go, *stored, detail=place)

    def exchange(self, steps: np.ndarray, bit: int) -> np.ndarray:
        dtype, found = steps.flat[0].dtype, []
        for first in range(0, steps.size, EXCHANGED):
            own = steps.flat[first : first + EXCHANGED]
            step = self.program.pure("exchange", dtype, *own, detail=1 << bit)
            found += self.program.items(step, [dtype] * len(own))
        return np.array(found).reshape(steps.shape)

    def scan(self, name: str, tile: Tile, axis: int) -> tuple[Tile, Tile]:
        """The cumulative sum along an axis, and the total. Another `name` has only a total.

        It adds within each run, then among the threads, and then over the repeats.
        """
        if tile.shape[axis] == 1:
            return tile, tile
        share, dtype = self.layout[axis], tile.steps.flat[0].dtype
        combine = functools.partial(self.each, name, dtype)
        running = np.frompyfunc(functools.partial(self.program.apply, name, dtype), 2, 1).accumulate
        steps = np.moveaxis(self.held(tile), axis, -1)
        repeats = share.repeats if share.threads > 1 else 1
        sums = running(steps.reshape(-1, repeats, steps.shape[-1] // repeats), 2)
        totals = sums[..., -1]
        before = np.full(totals.shape, self.program.constant(-0.0, dtype))
        for bit in share.bits:
            others = self.exchange(totals, bit)
            is_later = self.index("ne", self.index("and", self.thread, 1 << bit), 0, BOOL)
            before = self.each("select_n", dtype, is_later, before, combine(others, before))
            totals = combine(totals, others)
        totals = running(totals, 1)
        before[:, 1:] = combine(totals[:, :-1], before[:, 1:])
        sums = np.moveaxis(combine(before[..., None], sums).reshape(steps.shape), -1, axis)
        total = np.expand_dims(totals[:, -1].reshape(steps.shape[:-1]), axis)
        return Tile(sums, tile.shape), Tile(total, (*tile.shape[:axis], 1, *tile.shape[axis + 1 :]))

    def rearrange(self, equation: Any, *tiles: Tile) -> list[Tile]:
        """Within rows, of which the layout then gives each to one thread."""
        name, params = equation.primitive.name, equation.params
        before, after = (
            [x.aval.shape for x in side] for side in (equation.invars, equation.outvars)
        )
        keeps_rows = len({shape[:1] for shape in before + after}) == 1
        is_whole = before == [tile.shape for tile in tiles] and len(after[0]) >= len(self.layout)
        if not keeps_rows or not is_whole or params.get("dimensions"):
            raise NotImplementedError(f"{name} from {before} to {after}")
        held = [self.held(tile) for tile in tiles]
        if name == "split":
            held = np.split(held[0], np.cumsum(params["sizes"][:-1]), params["axis"])
        elif name == "concatenate":
            held = [np.concatenate(held, params["dimension"])]
        return [
            Tile(x.reshape(-1, *shape[1:]), shape) for x, shape in zip(held, after, strict=True)
        ]

    def counted_loop(
        self, body: Any, length: int, operands: Sequence[Tile], carried: int
    ) -> list[Tile]:
        first = len(operands) - carried

        def on_count(name: str, dtype: np.dtype, count: Tile, number: int) -> Tile:
            return self.scalar(self.index(name, count.steps.item(), number, dtype))

        def advance(count: Tile, *state: Tile) -> list[Tile]:
            return [on_count("add", INDEX, count, 1), *self.call(body, *operands[:first], *state)]

        state = [self.constant(0, INDEX), *operands[first:]]
        return self.loop(lambda n, *_: [on_count("lt", BOOL, n, length)], advance, state)[1:]

    def loop(
        self,
        test: Callable[..., list[Tile]],
        body: Callable[..., list[Tile]],
        state: Sequence[Tile],
    ) -> list[Tile]:
        def mark(name: str, tiles: Sequence[Tile]) -> Step:
            if [tile.shape for tile in tiles] != [tile.shape for tile in state]:
                raise NotImplementedError("a loop that turns or stacks its tiles")
            steps = [step for tile in [*test(*tiles), *tiles] for step in self.held(tile).flat]
            return self.program.effect(name, BOOL, *steps)

        def carried(marker: Step) -> list[Tile]:
            items = iter(self.program.items(marker, [x.dtype for x in marker.operands])[1:])
            take = np.frompyfunc(lambda _: next(items), 1, 1)
            return [Tile(take(self.held(tile).copy()), tile.shape) for tile in state]

        start = mark("loop", state)
        with self.program.scope():
            end = mark("end", body(*carried(start)))
        return carried(end)
