import contextlib
import functools
import re
import sys
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest

import jaxops
from jaxops._core import pallas

TRITON_TARGET = "__gpu$xla.gpu.triton"
HAS_TRITON = jax.__version_info__ < (0, 12, 2)
needs_triton = pytest.mark.skipif(not HAS_TRITON, reason="this JAX has no Triton dialect")
MOSAIC_TARGET = "mosaic_gpu_v2"
# XLA's own defaults, of which conftest.py turns off these on the CPU.
OPTIMIZED = {"xla_backend_optimization_level": 3, "xla_llvm_disable_expensive_passes": False}
if jax.__version_info__ < (0, 11):
    OPTIMIZED["xla_cpu_use_fusion_emitters"] = True


def declined(*values, reason):
    """A test's parameters that Pallas must decline."""
    return pytest.param(*values, marks=pytest.mark.pallas_declines(reason))


COMPLEX = [declined(name, reason="dtype complex") for name in ("complex64", "complex128")]


def targets_in(text):
    """Of all the custom calls in a module, in order."""
    return re.findall(r"custom_call @([^(]+)", text)


def custom_calls(lowered):
    return lowered.as_text().count("custom_call @jaxops_")


def compiled_pallas_calls(lowered):
    return _pallas_calls_in(lowered.as_text())


def _pallas_calls_in(text):
    """Their number. All must be in the dialect that this JAX and its devices call for."""
    calls = [x for x in text.splitlines() if {MOSAIC_TARGET, TRITON_TARGET} & set(targets_in(x))]
    for call in calls:
        assert targets_in(call) == [pallas_target()] or "jaxops_pallas_copy_ragged" in call
    return len(calls)


def pallas_target():
    is_new = jax.__version_info__ >= pallas.MOSAIC_FROM
    return MOSAIC_TARGET if not HAS_TRITON or (is_new and pallas.cuda_device()) else TRITON_TARGET


def kernels_in(lowered):
    """Which of "cuda", "pallas" and "interpreted" a program holds."""
    text = lowered.as_text(debug_info=True)
    found = {"cuda"} if "custom_call @jaxops_" in text else set()
    if _pallas_calls_in(text):
        found.add("pallas")
    elif "jaxops_pallas_" in text:  # An interpreted kernel leaves only its name.
        found.add("interpreted")
    return found


def interprets_pallas(lowered):
    return "interpreted" in kernels_in(lowered)


@contextlib.contextmanager
def an_h100():
    """From JAX 0.11 on, Triton asks which GPU it lowers for. Mosaic GPU has to see one."""
    with contextlib.ExitStack() as stack:
        if jax.__version_info__ >= (0, 11):
            device = jax.sharding.AbstractDevice("NVIDIA H100 80GB HBM3", None, "gpu")
            mesh = jax.sharding.AbstractMesh((), (), abstract_device=device)
            stack.enter_context(jax.sharding.use_abstract_mesh(mesh))
        if not HAS_TRITON and not pallas.cuda_device():
            gpu = SimpleNamespace(compute_capability="9.0")
            stack.enter_context(mock.patch.object(pallas, "cuda_device", return_value=gpu))
        yield


def remove_dialects(monkeypatch, *, mosaic=True):
    monkeypatch.delattr("jax.experimental.pallas.triton", raising=False)
    monkeypatch.setitem(sys.modules, "jax.experimental.pallas.triton", None)
    if mosaic:
        monkeypatch.setitem(sys.modules, "jaxops._core.mosaic.emit", None)


def lowered_for_cuda(function, *args):
    # A new function, or JAX's caches would return what an earlier test's patches made of it.
    fresh = jax.jit(lambda *args: function(*args))
    with an_h100():
        return fresh.trace(*args).lower(lowering_platforms=("cuda",))


class Runner:
    """Runs functions under jit on one back end, and proves that it was that one."""

    def __init__(self, backend, compiler_options=None, emulated=False):
        self.backend = backend
        self.compiler_options = compiler_options
        self.interpreted = backend == "pallas" and jax.default_backend() != "gpu"
        self.emulated = emulated
        self.resize = functools.partial(jaxops.resize, backend=backend)
        self.cumsum = functools.partial(jaxops.cumsum, backend=backend)
        self._waiting = None

    def compile(self, function, *args):
        lowered = jax.jit(function).lower(*args)
        expected = {"interpreted" if self.interpreted else self.backend} - {"xla"}
        assert kernels_in(lowered) == expected
        return lowered.compile(self.compiler_options)

    def __call__(self, function, *args):
        return jax.tree.map(np.asarray, self.compile(function, *args)(*args))

    def check(self, verify, function, *args):
        """Calls `verify` with the result: at once, or at the end of `together`."""
        if self._waiting is None:
            verify(self(function, *args))
        else:
            self._waiting.append((verify, function, args))

    @contextlib.contextmanager
    def together(self):
        """Runs the checks inside it as one program, since even the smallest is slow to compile."""
        self._waiting = waiting = []
        try:
            yield
        finally:
            self._waiting = None
        verifiers, functions, arguments = zip(*waiting, strict=True)

        def every(arguments):
            return [function(*args) for function, args in zip(functions, arguments, strict=True)]

        for verify, result in zip(verifiers, self(every, arguments), strict=True):
            verify(result)

    def forward(self, x, *args, **options):
        return self(lambda x: self.resize(x, *args, **options), x)

    def pullback(self, shape, dtype, *args, **options):
        """The map from an output's cotangent to the gradient."""
        x = jax.ShapeDtypeStruct(shape, dtype)
        transposed = jax.linear_transpose(lambda x: self.resize(x, *args, **options), x)
        return lambda cotangent: transposed(cotangent)[0]

    def gradient(self, cotangent, shape, *args, **options):
        return self(self.pullback(shape, cotangent.dtype, *args, **options), cotangent)

    def both_ways(self, x, cotangent, *args, **options):
        """The result and the gradient, from one program."""
        pullback = self.pullback(x.shape, x.dtype, *args, **options)
        return self(lambda x, y: (self.resize(x, *args, **options), pullback(y)), x, cotangent)
