"""What follows the resize in a segmentation head, as one would write it without jaxops."""

import jax
import jax.numpy as jnp
import torch
from torch.nn.functional import cross_entropy

from benchmarks.workloads import HeadWorkload


def in_jnp(large: jax.Array, w: HeadWorkload, *labels: jax.Array, gather: bool = True) -> jax.Array:
    """The loss picks the label's logit by a gather, as optax does, or else by a mask."""
    axis = w.class_axis
    if not labels:
        return jax.lax.argmax(large, axis, "int32")
    own, wide = jnp.expand_dims(labels[0], axis), large.astype("float32")
    if gather:
        picked = jnp.take_along_axis(large, own, axis, mode="clip").astype("float32")
    else:
        picked = jnp.where(jax.lax.broadcasted_iota("int32", large.shape, axis) == own, wide, 0)
    return jax.nn.logsumexp(wide, axis) - picked.sum(axis)


def in_torch(large: torch.Tensor, *labels: torch.Tensor) -> torch.Tensor:
    if not labels:
        return large.argmax(1).int()
    return cross_entropy(large.float(), *labels, reduction="none")
