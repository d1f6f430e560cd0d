"""A thread's program as a Mosaic GPU kernel.

Mosaic GPU's arrays have no gather, masked store or cumulative sum, so the steps become scalar
instructions, and those that touch memory become PTX.
"""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.mosaic import gpu as mosaic_gpu
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import arith, math, memref, scf
from jax.interpreters import mlir
from jaxlib.mlir.dialects import gpu, llvm

from jaxops._core.mosaic.program import BOOL, Program, Step, value_of
from jaxops._core.tiles import WARP

# Its stub is that of the plain builder, which takes an attribute.
_number: Any = arith.constant


def _fused(build: Any) -> Any:
    """Lets a product and a sum become one instruction."""
    return lambda a, b: build(a, b, fastmath=arith.FastMathFlags.contract)


def _comparison(floats: str, signed: str, unsigned: str) -> tuple[Any, ...]:
    whole = (functools.partial(arith.cmpi, arith.CmpIPredicate[x]) for x in (signed, unsigned))
    return functools.partial(arith.cmpf, arith.CmpFPredicate[floats]), *whole


def _negated(x: Any) -> Any:
    return arith.subi(_number(x.type, 0), x)


def _inverted(x: Any) -> Any:
    return arith.xori(_number(x.type, -1), x)


def _sign(x: Any) -> Any:
    """Zeros and NaN stay as they are."""
    is_apart = arith.cmpf(arith.CmpFPredicate.ONE, x, _number(x.type, 0.0))
    return arith.select(is_apart, math.copysign(_number(x.type, 1.0), x), x)


def _sign_of_integer(x: Any) -> Any:
    return arith.minsi(arith.maxsi(x, _number(x.type, -1)), _number(x.type, 1))


# For floats, for signed integers, and for the others.
ELEMENTWISE: dict[str, tuple[Any, ...]] = {
    "add": (_fused(arith.addf), arith.addi, arith.addi),
    "sub": (_fused(arith.subf), arith.subi, arith.subi),
    "mul": (_fused(arith.mulf), arith.muli, arith.muli),
    "div": (arith.divf, arith.divsi, arith.divui),
    "rem": (None, arith.remsi, arith.remui),
    "max": (arith.maximumf, arith.maxsi, arith.maxui),
    "min": (arith.minimumf, arith.minsi, arith.minui),
    "neg": (arith.negf, _negated, _negated),
    "abs": (math.absf, math.absi, None),
    "eq": _comparison("OEQ", "eq", "eq"),
    "ne": _comparison("UNE", "ne", "ne"),
    "lt": _comparison("OLT", "slt", "ult"),
    "le": _comparison("OLE", "sle", "ule"),
    "gt": _comparison("OGT", "sgt", "ugt"),
    "ge": _comparison("OGE", "sge", "uge"),
    "and": (arith.andi,) * 3,
    "or": (arith.ori,) * 3,
    "xor": (arith.xori,) * 3,
    "not": (_inverted,) * 3,
    "shift_left": (arith.shli,) * 3,
    "shift_right_logical": (arith.shrui,) * 3,
    "shift_right_arithmetic": (arith.shrsi,) * 3,
    "select_n": (lambda which, no, yes: arith.select(which, yes, no),) * 3,
    "sign": (_sign, _sign_of_integer, None),
    "exp": (math.exp, None, None),
    "log": (math.log, None, None),
    "sin": (math.sin, None, None),
    "floor": (math.floor, None, None),
    "ceil": (math.ceil, None, None),
    "round_even": (math.roundeven, None, None),
}
CONVERSIONS = ("convert_element_type", "bitcast_convert_type")
FLOAT, SIGNED, UNSIGNED = range(3)
# A shift below this goes into the instruction. Without it, the base still fits in an int32.
NEAR = 2**19


@functools.cache
def _kind(dtype: np.dtype) -> int:
    return (
        FLOAT if jnp.issubdtype(dtype, jnp.floating) else SIGNED if dtype.kind == "i" else UNSIGNED
    )


def has_instruction(name: str, dtype: np.dtype) -> bool:
    """For an elementwise primitive, by the dtype of its last operand."""
    return name in CONVERSIONS or (name in ELEMENTWISE and bool(ELEMENTWISE[name][_kind(dtype)]))


def _bits(count: int) -> Any:
    return ir.IntegerType.get_signless(count)


def _type(dtype: np.dtype) -> Any:
    if _kind(dtype) == FLOAT:
        return mlir.dtype_to_ir_type(dtype)
    return _bits(1 if dtype == BOOL else 8 * dtype.itemsize)


def _convert(x: Any, source: np.dtype, target: np.dtype) -> Any:
    kind, result = _kind(source), _type(target)
    if x.type == result:
        return x
    if target == BOOL:
        return ELEMENTWISE["ne"][kind](x, _number(x.type, 0.0 if kind == FLOAT else 0))
    if kind != FLOAT and _kind(target) == FLOAT:
        return (arith.sitofp if kind == SIGNED else arith.uitofp)(result, x)
    if kind == FLOAT and _kind(target) != FLOAT:
        name = "llvm.fptosi.sat" if _kind(target) == SIGNED else "llvm.fptoui.sat"
        return llvm.call_intrinsic(result, name, [x], [], [])
    if x.type.width == result.width:  # Between float16 and bfloat16.
        return arith.truncf(result, arith.extf(ir.F32Type.get(), x))
    if x.type.width > result.width:
        return (arith.truncf if kind == FLOAT else arith.trunci)(result, x)
    return (arith.extf, arith.extsi, arith.extui)[kind](result, x)


def _recast(values: Sequence[Any], element: Any) -> list[Any]:
    """The same bits, as elements of another type."""
    if values[0].type == element:
        return list(values)
    whole = values[0]
    if len(values) > 1:
        whole = llvm.mlir_undef(ir.VectorType.get([len(values)], whole.type))
        for place, value in enumerate(values):
            whole = llvm.insertelement(whole, value, _number(_bits(32), place))
    if (count := len(values) * values[0].type.width // element.width) == 1:
        return [llvm.bitcast(element, whole)]
    whole = llvm.bitcast(ir.VectorType.get([count], element), whole)
    return [llvm.extractelement(whole, _number(_bits(32), place)) for place in range(count)]


def _to_words(values: Sequence[Any], dtype: np.dtype) -> list[Any]:
    if dtype == BOOL:
        values = [arith.extui(_bits(8), value) for value in values]
    if (size := len(values) * dtype.itemsize) < 4:
        return [arith.extui(_bits(32), *_recast(values, _bits(8 * size)))]
    return _recast(values, _bits(32))


def _from_words(words: Sequence[Any], dtype: np.dtype, count: int) -> list[Any]:
    if (size := count * dtype.itemsize) < 4:
        words = [arith.trunci(_bits(8 * size), *words)]
    if dtype == BOOL:
        return [arith.trunci(_bits(1), byte) for byte in _recast(words, _bits(8))]
    return _recast(words, _type(dtype))


def _ptx(text: str, results: int, constraints: str, *operands: Any) -> list[Any]:
    """Its results are words, and come before the operands in the text's numbering."""
    word = _bits(32)
    several = llvm.StructType.get_literal([word] * results)
    result = [ir.Type.parse("!llvm.void"), word, several][min(results, 2)]
    constraints = ",".join(["=&r"] * results + list(constraints))
    found: Any = llvm.inline_asm(result, operands, text, constraints, has_side_effects=True)
    return [llvm.extractvalue(word, found, [i]) for i in range(results)] if results > 1 else [found]


class _Emitter:
    """Has a method for each step that is not elementwise."""

    def __init__(self, buffers: Sequence[Any], shared: Any, read_only: int) -> None:
        starts = map(memref.extract_aligned_pointer_as_index, buffers)
        self.starts = [arith.index_cast(_bits(64), start) for start in starts]
        self.shared, self.read_only = shared, read_only
        self.loops: list[tuple[Any, contextlib.ExitStack]] = []

    def emit(self, step: Step, *operands: Any) -> Any:
        if step.name in ELEMENTWISE:
            return ELEMENTWISE[step.name][_kind(step.operands[-1].dtype)](*operands)
        return getattr(self, step.name)(step, *operands)

    def constant(self, step: Step) -> Any:
        value = value_of(step)
        number = (
            float(value) if _kind(step.dtype) == FLOAT else int(value.view(f"i{value.itemsize}"))
        )
        return _number(_type(step.dtype), number)

    def thread(self, _: Step) -> Any:
        return arith.index_cast(_bits(32), gpu.thread_id(gpu.Dimension.x))

    def block(self, _: Step) -> Any:
        return arith.index_cast(_bits(32), gpu.block_id(gpu.Dimension.x))

    def item(self, step: Step, values: Sequence[Any]) -> Any:
        return values[step.detail]

    def convert_element_type(self, step: Step, x: Any) -> Any:
        return _convert(x, step.operands[0].dtype, step.dtype)

    def bitcast_convert_type(self, step: Step, x: Any) -> Any:
        return _recast([x], _type(step.dtype))[0]

    def _access(self, step: Step, base: Any) -> tuple[Any, int, int, str]:
        """An address, the bytes to add to it, the number of words, and their type in PTX."""
        (buffer, shift, width), itemsize = step.detail, step.dtype.itemsize
        if abs(shift) >= NEAR:
            base = arith.addi(base, _number(_bits(32), shift - shift % NEAR))
            shift %= NEAR
        distance = arith.muli(arith.extsi(_bits(64), base), _number(_bits(64), itemsize))
        size = width * itemsize
        form = f"v{size // 4}.u32" if size > 4 else f"u{8 * size}"
        return arith.addi(self.starts[buffer], distance), shift * itemsize, -(-size // 4), form

    def load(self, step: Step, base: Any, mask: Any) -> list[Any]:
        address, shift, count, form = self._access(step, base)
        words = [f"${i}" for i in range(count)]
        # No thread writes to an operand, so its loads may pass the stores.
        cache = ".nc" if step.detail.buffer < self.read_only else ""
        text = f"ld.global{cache}.{form} {{{', '.join(words)}}}, [${count}+{shift}];"
        if step.operands[1].name == "constant" and value_of(step.operands[1]):
            found = _ptx(text, count, "l", address)
        else:
            zeros = "".join(f"mov.u32 {word}, 0; " for word in words)
            found = _ptx(f"{zeros}@${count + 1} {text}", count, "lb", address, mask)
        return _from_words(found, step.dtype, step.detail.width)

    def store(self, step: Step, base: Any, mask: Any, *values: Any) -> None:
        address, shift, count, form = self._access(step, base)
        words = ", ".join(f"${2 + i}" for i in range(count))
        text = f"@$1 st.global.{form} [$0+{shift}], {{{words}}};"
        _ptx(text, 0, "lb" + "r" * count, address, mask, *_to_words(values, step.dtype))

    def exchange(self, step: Step, *values: Any) -> list[Any]:
        words = [word for value in values for word in _to_words([value], step.dtype)]
        if step.detail < WARP:
            text = f"shfl.sync.bfly.b32 $0, $1, {step.detail}, 31, -1;"
            words = [_ptx(text, 1, "r", word)[0] for word in words]
        else:
            index = functools.partial(_number, ir.IndexType.get())
            own = gpu.thread_id(gpu.Dimension.x)
            other = arith.xori(own, index(step.detail))
            gpu.barrier()
            for row, word in enumerate(words):
                memref.store(word, self.shared, [index(row), own])
            gpu.barrier()
            words = [memref.load(self.shared, [index(row), other]) for row in range(len(words))]
        each = len(words) // len(values)
        parts = (words[first : first + each] for first in range(0, len(words), each))
        return [_from_words(part, step.dtype, 1)[0] for part in parts]

    def loop(self, _: Step, *values: Any) -> Any:
        types = [value.type for value in values]
        loop, inside = scf.WhileOp(types, values), contextlib.ExitStack()
        test, body = loop.before.blocks.append(*types), loop.after.blocks.append(*types)
        with ir.InsertionPoint(test):
            scf.condition(test.arguments[0], list(test.arguments))
        inside.enter_context(ir.InsertionPoint(body))
        self.loops.append((loop, inside))
        return body.arguments

    def end(self, _: Step, *values: Any) -> Any:
        loop, inside = self.loops.pop()
        with inside:
            scf.yield_(values)
        return loop.results


def call(
    program: Program,
    operands: Sequence[jax.Array],
    result: jax.ShapeDtypeStruct,
    *,
    blocks: int,
    threads: int,
    name: str,
    in_place: bool,
) -> jax.Array:
    """`in_place` makes the last operand the result."""
    steps = program.needed()
    exchanges = [step for step in steps if step.name == "exchange" and step.detail >= WARP]
    rows = max((len(x.operands) * -(-x.dtype.itemsize // 4) for x in exchanges), default=1)

    def body(_: Any, *refs: Any) -> None:
        *buffers, shared = refs
        emitter = _Emitter(buffers + buffers[-1:] * in_place, shared, len(buffers) - 1)
        values: dict[Step, Any] = {}
        for step in steps:
            values[step] = emitter.emit(step, *(values[x] for x in step.operands))

    types = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands)
    kernel = mosaic_gpu.as_gpu_kernel(
        body,
        grid=(blocks, 1, 1),
        block=(threads, 1, 1),
        in_shape=types[:-1] if in_place else types,
        out_shape=() if in_place else (result,),
        inout_shape=(result,) if in_place else (),
        smem_scratch_shape=jax.ShapeDtypeStruct((rows, threads), np.int32),
        module_name=name,
        kernel_name=name,
    )
    flat: jax.Array = kernel(*operands)[0]
    return flat
