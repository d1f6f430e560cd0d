"""Which kernel a test runs, on the GPU and in the emulator alike."""

import contextlib

from jaxops._resize.debug import watch_kernels


@contextlib.contextmanager
def choosing(kernel):
    """Fails unless the dispatch, left to itself, runs this kernel and no other."""
    with watch_kernels() as launches:
        yield
    assert {launch.kernel for launch in launches} == {kernel}


@contextlib.contextmanager
def forcing(kernel, tile=""):
    with watch_kernels(kernel, tile) as launches:
        yield
    assert {launch.kernel for launch in launches} == {kernel}
