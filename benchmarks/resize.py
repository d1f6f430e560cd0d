"""The contenders for resize."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax

from benchmarks import resize_jax, resize_torch
from benchmarks.operands import Contender, jax_contender
from benchmarks.workloads import ResizeWorkload


def _compiled(resize: resize_jax.Resize, w: ResizeWorkload) -> Contender:
    with jax.enable_x64(w.needs_x64):
        return jax_contender({d: resize_jax.compile_program(resize, w, d) for d in w.directions})


def contenders(workloads: list[ResizeWorkload], *, peers: bool) -> list[dict[str, Contender]]:
    def of_one(w: ResizeWorkload) -> dict[str, Contender]:
        found = {"jaxops": _compiled(resize_jax.with_jaxops("cuda"), w)}
        if peers and w.dense_matrices_fit:
            found["jax.image.resize"] = _compiled(resize_jax.with_jax_image, w)
        if peers:
            found["torch"] = partial(resize_torch.calls, w, compiled=False)
            found["torch.compile"] = partial(resize_torch.calls, w, compiled=True)
        return found

    if peers:
        resize_torch.fill_compile_cache(workloads)
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(of_one, workloads))
