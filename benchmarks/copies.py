"""The contenders for depth_to_space and as_strided."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax

import jaxops
from benchmarks import copies_torch
from benchmarks.copies_torch import CopyWorkload
from benchmarks.operands import Contender, compiled_contender
from benchmarks.torch_calls import fill_compile_cache
from benchmarks.workloads import AsStridedWorkload


def with_jaxops(backend: str) -> Callable[[jax.Array, CopyWorkload], jax.Array]:
    def copy(x: jax.Array, w: CopyWorkload) -> jax.Array:
        if isinstance(w, AsStridedWorkload):
            return jaxops.as_strided(x, w.shape, w.strides, w.offset, backend=backend)
        layout = "NHWC" if w.layout == "last" else "NCHW"
        return jaxops.depth_to_space(x, w.block, layout=layout, order=w.order, backend=backend)

    return copy


def _with_jnp(x: jax.Array, w: CopyWorkload) -> jax.Array:
    """A transpose where the view is one, else a gather whose indices XLA can fuse."""
    if transpose := w.as_transpose:
        return x.reshape(transpose[0]).transpose(transpose[1]).reshape(w.output_shape)
    moves = (jax.lax.broadcasted_iota("int32", w.shape, a) * s for a, s in enumerate(w.strides))
    return x.at[sum(moves, w.offset)].get(mode="promise_in_bounds", wrap_negative_indices=False)


def contenders(workloads: list[CopyWorkload], *, peers: bool) -> list[dict[str, Contender]]:
    def of_one(w: CopyWorkload) -> dict[str, Contender]:
        found = {"jaxops": compiled_contender(with_jaxops("cuda"), w)}
        if peers:
            found["jnp"] = compiled_contender(_with_jnp, w)
        if peers and copies_torch.can_run(w):
            found["torch"] = partial(copies_torch.calls, w, compiled=False)
            found["torch.compile"] = partial(copies_torch.calls, w, compiled=True)
        return found

    if peers:
        fill_compile_cache(copies_torch.calls, list(filter(copies_torch.can_run, workloads)))
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(of_one, workloads))
