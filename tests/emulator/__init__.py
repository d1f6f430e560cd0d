"""Runs the real handlers, plans and kernels on the CPU, as XLA custom calls."""

import ctypes
import fcntl
import functools
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import jax

HERE = Path(__file__).parent
BUILDS = Path(os.environ.get("JAXOPS_EMULATOR_BUILD", HERE.parents[1] / "build" / "emulator"))
# XLA refuses a handler that was built against a newer JAX's headers.
BUILD = BUILDS / f"jax-{jax.__version__}"
LIBRARY = BUILD / "emulator.so"


def find_nvcc():
    return shutil.which(os.environ.get("CUDACXX", "nvcc")) or shutil.which(
        "/usr/local/cuda/bin/nvcc"
    )


def cuda_headers():
    steps = subprocess.getoutput(f"{shlex.quote(find_nvcc())} --dryrun -x cu -E /dev/null")
    found = re.search(r'INCLUDES="?-I([^"]+)', steps)
    return found[1] if found else "/usr/include"


def _folders():
    """Of the libraries that the extension is built from, as make's variables."""
    import nanobind  # Only the dev extra has it, and other environments import this module too.

    sources = Path(nanobind.source_dir())
    includes = [
        cuda_headers(),
        jax.ffi.include_dir(),
        nanobind.include_dir(),
        sources.parent / "ext" / "robin_map" / "include",
        sysconfig.get_path("include"),
    ]
    return [f"INCLUDES={' '.join(map(str, includes))}", f"NANOBIND={sources}"]


@functools.cache
def load():
    """The emulated extension, with its handlers registered for the CPU."""
    BUILD.mkdir(parents=True, exist_ok=True)
    with open(BUILD / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = ["make", "-s", f"-j{os.cpu_count()}", "-C", HERE, f"BUILD={BUILD}", *_folders()]
        subprocess.run(command, check=True)
    spec = importlib.util.spec_from_file_location("emulated._cuda", LIBRARY)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for target, handler in module.handlers().items():
        jax.ffi.register_ffi_target(target, handler, platform="cpu")
    return module


def _demangle(symbols):
    return subprocess.check_output(["c++filt", *symbols], text=True, input="").splitlines()


def last_kernel():
    """The name of the kernel launched last."""
    symbol = ctypes.CDLL(str(LIBRARY)).last_kernel_symbol
    symbol.restype = ctypes.c_char_p
    return _demangle([symbol()])[0]


def kernel_templates(family):
    """The names of all of a family's instantiations. Only kernels take a plan by value."""
    load()
    listing = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    names = _demangle(line.split()[-1] for line in listing.splitlines())
    return {
        n for n in names if re.fullmatch(rf"void jaxops::{family}::\w+<.*>\([\w:]+Plan(<.+>)?\)", n)
    }
