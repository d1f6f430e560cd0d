"""Which implementation runs an op."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, cast

import jax.extend

from jaxops._core import extension
from jaxops._core.arguments import choice

Backend = Literal["cuda", "xla"]


class BackendUnavailableError(RuntimeError, ValueError):
    """The back end that was asked for by name cannot run here."""


def requested_backend(backend: str | None) -> Backend | None:
    """The back end that the argument, or else JAXOPS_BACKEND, names."""
    source = "backend"
    if backend is None:
        source, backend = "JAXOPS_BACKEND", os.environ.get("JAXOPS_BACKEND")
        if not backend:
            return None
    name = choice(source, backend, ("cuda", "pallas", "xla"))
    if name == "pallas":
        raise BackendUnavailableError(
            f"{source}='pallas' is not implemented. Use 'cuda' or 'xla', or leave it unset."
        )
    return cast(Backend, name)


def backend_for(requested: Backend | None, *, on_cuda: bool) -> Backend:
    """The back end that a program lowered for one platform gets. A named one never falls back."""
    obstacle = extension.UNAVAILABLE_REASON
    if not on_cuda:
        obstacle = "the program is not being compiled for an NVIDIA GPU. Run it on one"
    if requested == "cuda" and obstacle:
        raise BackendUnavailableError(f"backend='cuda' cannot run: {obstacle}, or use 'xla'.")
    return requested or ("xla" if obstacle else "cuda")


def implementation_for(
    implementations: Mapping[Backend, Callable[..., jax.Array]],
    requested: Backend | None,
    arrays: Sequence[Any],
    plan: Any,
    *,
    on_cuda: bool,
) -> Callable[..., jax.Array]:
    """What runs `plan` on arrays of these shapes and dtypes, in a program for one platform."""
    return implementations[backend_for(requested, on_cuda=on_cuda)]


def default_backend() -> Backend:
    """The back end that `backend=None` gives on JAX's default platform."""
    client = jax.extend.backend.get_backend()
    on_cuda = client.platform == "gpu" and "cuda" in client.platform_version.lower()
    return backend_for(requested_backend(None), on_cuda=on_cuda)
