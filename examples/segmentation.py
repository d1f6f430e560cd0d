"""Trains a small feature pyramid to segment pictures, with jaxops and with plain JAX and optax.

Reports each one's loss, the time of a step and its peak memory.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxops

UNLABELLED = 255


def plain_upsample(x: jax.Array, like: jax.Array) -> jax.Array:
    return jax.image.resize(x, (*like.shape[:3], x.shape[3]), "linear")


def plain_loss(logits: jax.Array, labels: jax.Array) -> jax.Array:
    large = plain_upsample(logits, labels).astype(jnp.float32)
    counts = labels != UNLABELLED
    loss = optax.softmax_cross_entropy_with_integer_labels(large, jnp.where(counts, labels, 0))
    return jnp.where(counts, loss, 0)


class Ops(NamedTuple):
    merge: Callable[[jax.Array, jax.Array], jax.Array]  # A coarse level, upsampled, and a fine one.
    loss: Callable[[jax.Array, jax.Array], jax.Array]  # Of each pixel, from the small logits.


# The same numbers, up to rounding.
VARIANTS = {
    "jaxops": Ops(
        lambda coarse, fine: jaxops.resize(coarse, fine.shape[1:3], add=fine),
        lambda logits, labels: jaxops.resize_cross_entropy(logits, labels, ignore_index=UNLABELLED),
    ),
    "jax.image.resize and optax": Ops(
        lambda coarse, fine: plain_upsample(coarse, fine) + fine, plain_loss
    ),
}


class FeaturePyramid(nn.Module):
    """Gives logits at a quarter of the pictures' height and width."""

    ops: Ops
    classes: int
    width: int
    levels: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def convolve(x: jax.Array, side: int, stride: int) -> jax.Array:
            return nn.relu(nn.Conv(self.width, (side, side), stride, dtype=jnp.bfloat16)(x))

        levels = [convolve(x, 4, 4)]
        for _ in range(self.levels - 1):
            levels.append(convolve(levels[-1], 3, 2))
        x = levels.pop()
        for level in reversed(levels):
            x = convolve(self.ops.merge(x, level), 3, 1)
        return nn.Dense(self.classes, dtype=jnp.bfloat16)(x)


def pictures(batch: int, side: int, classes: int) -> tuple[jax.Array, jax.Array]:
    """Noisy patchworks with a colour for each class, and labels for nine patches in ten."""
    rng = np.random.default_rng(0)
    patches = rng.integers(0, classes, (batch, 4, 4))
    colours = rng.uniform(-2, 2, (classes, 3))[patches].astype(np.float32)
    labels = np.where(rng.random(patches.shape) < 0.1, UNLABELLED, patches).astype(np.int32)
    patch = np.arange(side) * 4 // side
    images = colours[:, patch][:, :, patch]
    images += 0.2 * rng.standard_normal(images.shape, np.float32)
    return jax.device_put((images, labels[:, patch][:, :, patch]))


def train(model: FeaturePyramid, weights: Any, batch: Sequence[jax.Array], steps: int) -> str:
    optimizer = optax.adam(3e-3)

    def mean_loss(weights: Any, images: jax.Array, labels: jax.Array) -> jax.Array:
        loss = model.ops.loss(model.apply(weights, images), labels)
        return loss.sum() / (labels != UNLABELLED).sum()

    def step(state: Any, *batch: jax.Array) -> tuple[Any, jax.Array]:
        weights, moments = state
        loss, gradients = jax.value_and_grad(mean_loss)(weights, *batch)
        updates, moments = optimizer.update(gradients, moments)
        return (optax.apply_updates(weights, updates), moments), loss

    state, losses, seconds = (weights, jax.jit(optimizer.init)(weights)), [], []
    program = jax.jit(step).lower(state, *batch).compile()
    for _ in range(steps):
        began = time.perf_counter()
        state, loss = jax.block_until_ready(program(state, *batch))
        seconds.append(time.perf_counter() - began)
        losses.append(float(loss))

    # XLA plans a step's memory whole. The allocator's peak would also count the other variant.
    memory = program.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return (
        f"loss {losses[0]:.4f} to {losses[-1]:.4f}, "
        f"{1000 * statistics.median(seconds):.2f} ms a step, "
        f"peak {(held + memory.temp_size_in_bytes) / 2**20:.2f} MiB"
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--side", type=int, default=512, help="the pictures' height and width")
    parser.add_argument("--classes", type=int, default=150, help=f"at most {UNLABELLED}")
    parser.add_argument("--width", type=int, default=64, help="the number of channels")
    parser.add_argument("--levels", type=int, default=3, help="of the pyramid")
    parser.add_argument("--steps", type=int, default=100)
    args = parser.parse_args(arguments)
    device = jax.devices()[0].device_kind
    print(f"JAX {jax.__version__}, {device}, back end: {jaxops.default_backend()}")
    batch = pictures(args.batch, args.side, args.classes)
    models = {
        name: FeaturePyramid(ops, args.classes, args.width, args.levels)
        for name, ops in VARIANTS.items()
    }
    weights = jax.jit(models["jaxops"].init)(jax.random.key(0), batch[0])
    for name, model in models.items():
        print(f"{name}: {train(model, weights, batch, args.steps)}", flush=True)


if __name__ == "__main__":
    main()
