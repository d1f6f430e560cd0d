"""Loads the compiled CUDA extension, if it was built."""

import importlib
from types import ModuleType

import jax


def module() -> ModuleType:
    return importlib.import_module("jaxops._cuda")


def _register_handlers() -> str | None:
    try:
        handlers = module().handlers()
    except ModuleNotFoundError:
        return (
            "jaxops was built without its CUDA extension. "
            "Reinstall it with nvcc on the PATH and JAXOPS_CUDA=ON"
        )
    except ImportError as error:
        return f"the CUDA extension failed to load ({error}). Reinstall jaxops on this machine"
    for target, handler in handlers.items():
        jax.ffi.register_ffi_target(target, handler, platform="CUDA")
    return None


# Registering at import lets a deserialized jax.export artifact find its targets.
UNAVAILABLE_REASON = _register_handlers()
