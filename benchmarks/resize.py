"""The contenders for resize."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import resize_jax, resize_torch
from benchmarks.operands import Contender, compiled_contender
from benchmarks.torch_calls import fill_compile_cache
from benchmarks.workloads import ResizeWorkload


def contenders(workloads: list[ResizeWorkload], *, peers: bool) -> list[dict[str, Contender]]:
    def of_one(w: ResizeWorkload) -> dict[str, Contender]:
        found = {"jaxops": compiled_contender(resize_jax.with_jaxops("cuda"), w)}
        if peers and w.suits_jax_image:
            found["jax.image.resize"] = compiled_contender(resize_jax.with_jax_image, w)
        if peers and resize_torch.can_run(w):
            found["torch"] = partial(resize_torch.calls, w, compiled=False)
            found["torch.compile"] = partial(resize_torch.calls, w, compiled=True)
        return found

    if peers:
        fill_compile_cache(resize_torch.calls, list(filter(resize_torch.can_run, workloads)))
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(of_one, workloads))
