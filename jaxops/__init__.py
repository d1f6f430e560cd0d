"""Memory-bound array operations for JAX: fast, deterministic, and with PyTorch's numbers."""

from jaxops._core.backends import BackendUnavailableError, default_backend
from jaxops._resize.api import resize

__all__ = ["BackendUnavailableError", "default_backend", "resize"]
