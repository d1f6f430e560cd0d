"""Runs the real handlers, plans and kernels on the CPU, as XLA custom calls."""

import ctypes
import fcntl
import functools
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import jax

HERE = Path(__file__).parent
BUILD = Path(os.environ.get("JAXOPS_EMULATOR_BUILD", HERE.parents[1] / "build" / "emulator"))
LIBRARY = BUILD / "emulator.so"
TARGETS = [
    "jaxops_resize_v1",
    "jaxops_resize_stage_v1",
    "jaxops_resize_line_v1",
    "jaxops_cumsum_v1",
    "jaxops_copy_v1",
    "jaxops_overlap_add_v1",
]


def find_nvcc():
    return shutil.which(os.environ.get("CUDACXX", "nvcc")) or shutil.which(
        "/usr/local/cuda/bin/nvcc"
    )


def cuda_headers():
    steps = subprocess.getoutput(f"{shlex.quote(find_nvcc())} --dryrun -x cu -E /dev/null")
    found = re.search(r'INCLUDES="?-I([^"]+)', steps)
    return found[1] if found else "/usr/include"


@functools.cache
def load():
    BUILD.mkdir(parents=True, exist_ok=True)
    includes = f"INCLUDES={cuda_headers()} {jax.ffi.include_dir()}"
    with open(BUILD / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = ["make", "-s", f"-j{os.cpu_count()}", "-C", HERE, f"BUILD={BUILD}", includes]
        subprocess.run(command, check=True)
    library = ctypes.CDLL(str(LIBRARY))
    library.last_kernel_symbol.restype = ctypes.c_char_p
    for target in TARGETS:
        jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(library[target]), platform="cpu")
    return library


def _demangle(symbols):
    return subprocess.check_output(["c++filt", *symbols], text=True, input="").splitlines()


def last_kernel():
    """The name of the kernel launched last."""
    return _demangle([load().last_kernel_symbol()])[0]


def assert_last_kernel(request, template):
    """For a test of both the emulator and the GPU, of which only the first tells what it ran."""
    if "emulated" in request.node.name:
        assert f"{template}<" in last_kernel(), last_kernel()


def kernel_templates(family):
    """The names of all of a family's instantiations. Only kernels take a plan by value."""
    load()
    listing = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    names = _demangle(line.split()[-1] for line in listing.splitlines())
    return {
        n
        for n in names
        if re.fullmatch(rf"void jaxops::{family}::\w+<.*>\([\w:]+Plan(<\w+>)?\)", n)
    }
