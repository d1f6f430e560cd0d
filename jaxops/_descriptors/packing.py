"""Moves the steps of sequences between a padded array and a packed one."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np


def padded_rows(
    lengths: tuple[int, ...], order: tuple[int, ...], max_length: int, *, batch_major: bool
) -> np.ndarray:
    """For each packed row, its row in the padded array with time and batch flattened."""
    sequences = np.array(order, np.int64)
    running = np.arange(max(lengths, default=0))[:, None] < np.array(lengths, np.int64)[sequences]
    step, place = np.nonzero(running)
    step_stride, sequence_stride = (1, max_length) if batch_major else (len(lengths), 1)
    return np.asarray(step * step_stride + sequences[place] * sequence_stride)


def packed_rows(rows: np.ndarray, count: int) -> np.ndarray:
    """The inverse of `padded_rows`. Each row of padding gets its own index past the end."""
    inverse = len(rows) + np.arange(count)
    inverse[rows] = np.arange(len(rows))
    return inverse


def take_rows(x: jax.Array, rows: np.ndarray, fill: np.ndarray) -> jax.Array:
    """`x[rows]`, bit for bit, with `fill` for rows past the end. No row may be named twice."""
    fills = bool((rows >= x.shape[0]).any())
    # The rows are an operand, so that eager calls with other lengths can share a program.
    taken: jax.Array = _take_rows(x, jax.device_put(rows), fill.tobytes(), fills)
    return taken


@partial(jax.jit, static_argnums=(2, 3))
def _take_rows(x: jax.Array, rows: jax.Array, fill_bits: bytes, fills: bool) -> jax.Array:
    fill = np.frombuffer(fill_bits, x.dtype).reshape(())
    if x.shape[0] == 0:
        return jnp.full((len(rows), *x.shape[1:]), fill, x.dtype)

    def gather(x: jax.Array, rows: jax.Array) -> jax.Array:
        # Its transpose writes each row once, so there is no order of addition to vary.
        return x.at[rows].get(mode="fill", fill_value=0, unique_indices=True)

    def filled(x: jax.Array, rows: jax.Array, fill: np.ndarray) -> jax.Array:
        present = (rows < x.shape[0]).reshape(len(rows), *[1] * (x.ndim - 1))
        return jnp.where(present, gather(x, rows), fill) if fills else gather(x, rows)

    if not jnp.issubdtype(x.dtype, jnp.floating) or jnp.finfo(x.dtype).bits not in (8, 16):
        return filled(x, rows, fill)

    # XLA may widen narrow floats on the way, which rewrites their NaNs. Integers are safe.
    @jax.custom_jvp
    def as_integers(x: jax.Array, rows: jax.Array) -> jax.Array:
        bits = np.dtype(f"uint{8 * x.dtype.itemsize}")
        return filled(x.view(bits), rows, fill.view(bits)).view(x.dtype)

    as_integers.defjvps(lambda tangent, _, __, rows: gather(tangent, rows), None)
    return as_integers(x, rows)
