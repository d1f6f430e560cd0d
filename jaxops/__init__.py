"""Memory-bound array operations for JAX: fast, deterministic, and with PyTorch's numbers."""

from jaxops._core.backends import BackendUnavailableError, default_backend
from jaxops._resize.api import resize
from jaxops._scan.api import cumsum

__all__ = ["BackendUnavailableError", "cumsum", "default_backend", "resize"]
