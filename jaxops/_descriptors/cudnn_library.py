"""The cuDNN of the optional nvidia-cudnn package, loaded on first use."""

import contextlib
import ctypes
import functools
import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def find() -> Path | None:
    """The packages for CUDA 12 and 13 both put the library in nvidia/cudnn."""
    nvidia = importlib.util.find_spec("nvidia")
    folders = (nvidia and nvidia.submodule_search_locations) or []
    paths = (Path(folder, "cudnn/lib/libcudnn.so.9") for folder in folders)
    return next((path for path in paths if path.exists()), None)


@functools.cache
def load() -> ctypes.CDLL:
    path = find()
    if path is None:
        raise ImportError(
            "to_cudnn needs cuDNN 9 for Linux, which is not installed. Run `pip install "
            "nvidia-cudnn-cu13`, or nvidia-cudnn-cu12 for CUDA 12. JAX's CUDA extras include it."
        )
    library = ctypes.CDLL(str(path))
    library.cudnnGetErrorString.restype = ctypes.c_char_p
    library.cudnnGetVersion.restype = ctypes.c_size_t
    return library


def call(function: str, *arguments: Any) -> None:
    """Calls a cuDNN function and checks its status. A tuple is passed as an array of int."""
    library = load()
    converted = [(ctypes.c_int * len(a))(*a) if isinstance(a, tuple) else a for a in arguments]
    status = getattr(library, function)(*converted)
    if status != 0:
        raise RuntimeError(
            f"{function}{arguments} failed with {library.cudnnGetErrorString(status).decode()} in "
            f"cuDNN {library.cudnnGetVersion()}. Set CUDNN_LOGLEVEL_DBG=1 and "
            "CUDNN_LOGDEST_DBG=stderr to see its reason."
        )


@contextlib.contextmanager
def descriptor(kind: str, setter: str, *arguments: Any) -> Iterator[ctypes.c_void_p]:
    """A cudnn<kind>Descriptor_t, set by `setter(handle, *arguments)`."""
    handle = ctypes.c_void_p()
    call(f"cudnnCreate{kind}Descriptor", ctypes.byref(handle))
    try:
        call(setter, handle, *arguments)
        yield handle
    finally:
        call(f"cudnnDestroy{kind}Descriptor", handle)
        # A handle that outlives its block is then null, not dangling.
        handle.value = None
