"""Shows and forces the choice of CUDA kernel. Not public: the kernels change between releases."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from jaxops._core import extension


class Choice(NamedTuple):
    kernel: str
    variant: str
    tile: str


class Launch(NamedTuple):
    kernel: str
    variant: str
    tile: str
    # All that could have run, as far as the forced names allow.
    offered: list[Choice]


@contextlib.contextmanager
def watch_kernels(kernel: str = "", variant: str = "", tile: str = "") -> Iterator[list[Launch]]:
    """Gives a list, which holds the block's launches once it ends. A name forces that choice.

    The choice is made when a program runs, in any thread, so wait for results inside the block.
    A CUDA graph keeps the kernel that it captured, and its replays are not listed.
    """
    watch = extension.module().watch_resizes
    launches: list[Launch] = []
    watch((kernel, variant, tile))
    try:
        yield launches
    finally:
        for names in watch(None):
            offered = [Choice(*each) for each in names]
            launches.append(Launch(*offered[0], offered))
