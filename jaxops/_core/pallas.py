"""The Pallas dialect: Mosaic GPU or Triton on an NVIDIA GPU, and the interpreter elsewhere.

Kernels see their arrays as flat buffers, which they read and write at tiles of offsets. Nothing
outside this module and `mosaic/` imports a dialect, and they do so only when a kernel is needed.
"""

import contextlib
import functools
import importlib
import math
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxops._core import extension
from jaxops._core.dtypes import bit_width, moving_bits
from jaxops._core.shards import Results

# Offsets are int32, and the last tile reaches past the end.
MAX_ELEMENTS = 2**31 - 2**20
OLDEST_GPU = (8, 0)
# Where Triton becomes deprecated, and Mosaic GPU reaches back to `OLDEST_GPU`.
MOSAIC_FROM = (0, 11)
_WARNING_FILTERS = threading.RLock()


def _imports(module: str) -> bool:
    try:
        importlib.import_module(module)
    except ImportError:
        return False
    return True


def uses_mosaic() -> bool:
    """Whether kernels for an NVIDIA GPU are built with Mosaic GPU, and not with Triton."""
    # Where it sees no GPU, it would build for an H100 whatever the abstract mesh describes.
    is_due = jax.__version_info__ >= MOSAIC_FROM and cuda_device() is not None
    return is_due and _imports("jaxops._core.mosaic.emit")


def dialect_obstacle(*, on_cuda: bool) -> str | None:
    """Why no kernel can be built here, whatever its arrays."""
    if not on_cuda:
        return None
    gpu = cuda_device()
    if gpu and tuple(map(int, gpu.compute_capability.split("."))) < OLDEST_GPU:
        return f"Pallas needs compute capability 8.0, and the GPU has {gpu.compute_capability}"
    if uses_mosaic():
        return None
    try:
        from jax.experimental.pallas import triton
    except ImportError as error:
        missing = f"JAX {jax.__version__} has no Triton dialect of Pallas ({error})"
        return missing if gpu else f"{missing}, and Mosaic GPU has to see the GPU"
    if not gpu and (describe_gpu := getattr(triton, "get_gpu_info", None)):
        try:
            describe_gpu()
        except ValueError:
            return f"JAX {jax.__version__} lowers Triton kernels only where it sees the GPU"
    return None


def cuda_device() -> Any:
    """An NVIDIA GPU of this process, or None."""
    return next(iter(extension.cuda_devices()), None)


def _shape_obstacle(shapes: Sequence[Sequence[Any]], devices: int) -> str | None:
    for shape in shapes:
        if any(map(jax.export.is_symbolic_dim, shape)):
            return f"the shape {shape} is symbolic, and a grid must be static"
        if math.prod(shape) > (most := MAX_ELEMENTS * devices):
            return f"the shape {shape} has over {most} elements, too many to index"
    return None


def dtype_obstacle(dtype: np.dtype, *, sums: bool) -> str | None:
    """Why a kernel cannot move, or sum, arrays of this dtype."""
    if jnp.issubdtype(dtype, jnp.complexfloating) or bit_width(dtype) < 8:
        return f"its kernels cannot address arrays of dtype {dtype}"
    if sums and _is_float(dtype, bits=8):
        return f"its kernels cannot convert dtype {dtype} on every GPU"
    return None


def _is_float(dtype: np.dtype, bits: int) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.floating)) and bit_width(dtype) == bits


def moving(function: Callable[..., jax.Array], *arrays: jax.Array) -> jax.Array:
    """`function`, which only moves elements, on a dtype that every dialect has."""
    narrow = _is_float(arrays[0].dtype, bits=8)
    return moving_bits(function, *arrays) if narrow else function(*arrays)


class Buffer(Protocol):
    """A flat array inside a kernel. A mask of None lets everything through."""

    @property
    def dtype(self) -> np.dtype: ...

    def load(self, offsets: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        """Zero where masked."""

    def store(self, offsets: jax.Array, values: jax.Array, mask: jax.Array | None) -> None: ...


@dataclass(frozen=True)
class _TritonBuffer:
    ref: Any
    dtype: np.dtype

    def _at(self, offsets: jax.Array, mask: jax.Array | None) -> tuple[Any, jax.Array | None]:
        if mask is not None:
            offsets, mask = jnp.broadcast_arrays(offsets, mask)
        return self.ref.at[offsets], mask

    def load(self, offsets: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        from jax.experimental.pallas import triton

        place, mask = self._at(offsets, mask)
        zero = None if mask is None else jnp.zeros(mask.shape, self.ref.dtype)
        return _as(triton.load(place, mask=mask, other=zero), self.dtype)

    def store(self, offsets: jax.Array, values: jax.Array, mask: jax.Array | None) -> None:
        from jax.experimental.pallas import triton

        place, mask = self._at(offsets, mask)
        triton.store(place, jnp.broadcast_to(_as(values, self.ref.dtype), place.shape), mask=mask)


@dataclass(frozen=True)
class _InterpretedBuffer:
    ref: Any
    dtype: np.dtype

    def _kept(self, offsets: jax.Array, mask: jax.Array | None) -> jax.Array:
        """A store past the end is dropped, where a negative offset would wrap."""
        wanted = offsets >= 0 if mask is None else mask & (offsets >= 0)
        return jnp.where(wanted, offsets, np.int32(self.ref.shape[0]))

    def load(self, offsets: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        values = self.ref[self._kept(offsets, mask)]
        if mask is not None:
            values = jnp.where(mask, values, jnp.zeros_like(values))
        return _as(values, self.dtype)

    def store(self, offsets: jax.Array, values: jax.Array, mask: jax.Array | None) -> None:
        offsets = jnp.atleast_1d(self._kept(offsets, mask))
        self.ref[offsets] = jnp.broadcast_to(_as(values, self.ref.dtype), offsets.shape)


def _as(x: jax.Array, dtype: np.dtype) -> jax.Array:
    return x if x.dtype == dtype else lax.bitcast_convert_type(x, dtype)


@dataclass(frozen=True, eq=False)
class Launch:
    """`kernel(block, *operands, result)` for each of `blocks`, in any order."""

    name: str
    kernel: Callable[..., None]
    blocks: int
    warps: int
    shape: tuple[int, ...]
    dtype: np.dtype
    in_place: bool = False  # The result starts as the last operand.
    prefers_triton: bool = False  # It measured much faster, so it runs wherever JAX still has it.

    def __call__(self, *operands: jax.Array | np.ndarray) -> jax.Array:
        with jax.named_scope(f"jaxops_pallas_{self.name}"):
            flat: jax.Array = _launch_p.bind(*(jnp.ravel(x) for x in operands), launch=self)
        return flat.reshape(self.shape)


def _pallas_call(*operands: jax.Array, launch: Launch, interpreted: bool) -> jax.Array:
    from jax.experimental import pallas

    def stored(dtype: np.dtype) -> np.dtype:
        # On the CPU, XLA would widen the whole array for each block, which also alters NaNs.
        return np.dtype(np.uint16) if interpreted and _is_float(dtype, bits=16) else dtype

    dtypes = [*(x.dtype for x in operands), launch.dtype]

    def kernel(*refs: Any) -> None:
        buffer = _InterpretedBuffer if interpreted else _TritonBuffer
        launch.kernel(pallas.program_id(0), *map(buffer, refs, dtypes))

    options = None
    if not interpreted:
        from jax.experimental.pallas import triton

        options = triton.CompilerParams(num_warps=launch.warps, num_stages=1)

    call = pallas.pallas_call(
        kernel,
        # Traced, so that inside `shard_map` it has the type that each JAX release wants there.
        jax.eval_shape(lambda: jnp.zeros(math.prod(launch.shape), stored(launch.dtype))),
        grid=(launch.blocks,),
        input_output_aliases={len(operands) - 1: 0} if launch.in_place else {},
        interpret=interpreted,
        name=f"jaxops_pallas_{launch.name}",
        compiler_params=options,
    )
    return _as(call(*(_as(x, stored(x.dtype)) for x in operands)), launch.dtype)


def _mosaic_call(*operands: jax.Array, launch: Launch) -> jax.Array:
    from jaxops._core.mosaic import emit, layout

    dtypes = [*(x.dtype for x in operands), launch.dtype]
    program, threads = layout.thread_program(launch.kernel, dtypes, launch.warps)
    return emit.call(
        program,
        operands,
        jax.ShapeDtypeStruct((math.prod(launch.shape),), launch.dtype),
        blocks=launch.blocks,
        threads=threads,
        name=f"jaxops_pallas_{launch.name}",
        in_place=launch.in_place,
    )


def _call(*operands: jax.Array, launch: Launch, interpreted: bool) -> jax.Array:
    if not interpreted and uses_mosaic():
        if not _imports("jax.experimental.pallas.triton"):
            return _mosaic_call(*operands, launch=launch)
        if not launch.prefers_triton:
            # It declines a kernel with a primitive, or a mix of tiles, that it has no rule for.
            with contextlib.suppress(NotImplementedError):
                return _mosaic_call(*operands, launch=launch)
    return _pallas_call(*operands, launch=launch, interpreted=interpreted)


def _lower(ctx: Any, *operands: Any, launch: Launch, interpreted: bool) -> Any:
    call = functools.partial(_call, launch=launch, interpreted=interpreted)
    # A kernel sees one device's arrays. How they vary across a mesh is not its concern.
    ctx = ctx.replace(avals_in=[jax.core.ShapedArray(x.shape, x.dtype) for x in ctx.avals_in])
    # The dialect is our choice, so its deprecation is nothing that the caller can act on.
    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The Pallas Triton backend", DeprecationWarning)
        return mlir.lower_fun(call, multiple_results=False)(ctx, *operands)


def _result_type(x: Any, *_: Any, launch: Launch) -> Any:
    return x.update(shape=(math.prod(launch.shape),), dtype=launch.dtype, weak_type=False)


_launch_p = Primitive("jaxops_pallas")
_launch_p.def_abstract_eval(_result_type)
mlir.register_lowering(_launch_p, functools.partial(_lower, interpreted=True))
mlir.register_lowering(_launch_p, functools.partial(_lower, interpreted=False), platform="cuda")


@dataclass(frozen=True)
class Kernels:
    """An op's Pallas back end. Each function takes `(*arrays, plan)`."""

    run: Callable[..., Results]
    obstacle: Callable[..., str | None]  # Why it declines, besides the shapes that all do.
    beats_xla: Callable[..., bool]  # Whether shapes of this kind measured faster.

    def __call__(self, *arguments: Any) -> Results:
        return self.run(*arguments)

    def declines(self, arrays: Sequence[Any], plan: Any, devices: int = 1) -> str | None:
        """Why it cannot run, however the arrays are shared among `devices`."""
        shapes = [*(x.shape for x in arrays), plan.output_shape(arrays[0].shape)]
        return _shape_obstacle(shapes, devices) or self.obstacle(*arrays, plan)
