"""Trains a small U-Net to denoise pictures, with jaxops and with jax.image.resize.

Reports the time of a step, its peak memory, and whether two runs end with the same weights.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxops

Resize = Callable[[jax.Array, int, str], jax.Array]
# The same numbers, up to rounding.
RESIZES: dict[str, Resize] = {
    "jaxops": lambda x, side, method: jaxops.resize(
        x, (side, side), method, antialias=True, like="jax"
    ),
    "jax.image.resize": lambda x, side, method: jax.image.resize(
        x, (len(x), side, side, x.shape[3]), method
    ),
}


class UNet(nn.Module):
    resize: Resize
    method: str
    width: int
    levels: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def convolve(x: jax.Array) -> jax.Array:
            return nn.relu(nn.Conv(self.width, (3, 3), dtype=jnp.bfloat16)(x))

        skips = []
        for _ in range(self.levels):
            skips.append(x := convolve(x))
            x = self.resize(x, x.shape[1] // 2, self.method)
        x = convolve(x)
        for skip in reversed(skips):
            x = convolve(self.resize(x, skip.shape[1], self.method) + skip)
        return nn.Dense(3, dtype=jnp.bfloat16)(x).astype(jnp.float32)


def pictures(batch: int, side: int) -> tuple[jax.Array, jax.Array]:
    """Waves of random direction in each colour, with noise and without."""
    rng = np.random.default_rng(0)
    down, across = rng.uniform(-20, 20, (2, batch, 1, 1, 3)).astype(np.float32)
    ramp = np.linspace(0, 1, side, dtype=np.float32)
    clean = np.sin(down * ramp[:, None, None] + across * ramp[:, None])
    return jax.device_put((clean + 0.5 * rng.standard_normal(clean.shape, np.float32), clean))


def initial_weights(model: UNet, noisy: jax.Array) -> Any:
    """Drawn on the host, which spares compiling the network a second time."""
    rng = np.random.default_rng(1)

    def draw(weight: jax.ShapeDtypeStruct) -> np.ndarray:
        scale = np.prod(weight.shape[:-1]) ** -0.5 if weight.ndim > 1 else 0
        return (scale * rng.standard_normal(weight.shape)).astype(weight.dtype)

    return jax.tree.map(draw, jax.eval_shape(model.init, jax.random.key(0), noisy))


def measure(name: str, args: argparse.Namespace) -> str:
    model = UNet(RESIZES[name], args.method, args.width, args.levels)
    optimizer = optax.adam(3e-3)

    def step(state: Any, noisy: jax.Array, clean: jax.Array) -> tuple[Any, jax.Array]:
        weights, moments = state
        loss, gradients = jax.value_and_grad(
            lambda weights: jnp.mean((model.apply(weights, noisy) - clean) ** 2)
        )(weights)
        updates, moments = optimizer.update(gradients, moments)
        return (optax.apply_updates(weights, updates), moments), loss

    batch = pictures(args.batch, args.side)
    weights = jax.device_put(initial_weights(model, batch[0]))
    start = weights, jax.jit(optimizer.init)(weights)
    # cuDNN's gradients may add with atomics, and two runs would then differ with either resize.
    options = {"xla_gpu_exclude_nondeterministic_ops": not args.any_convolution}
    program = jax.jit(step).lower(start, *batch).compile(options)

    ends, seconds = [], []
    for _ in range(2):
        state, losses = start, []
        for _ in range(args.steps):
            began = time.perf_counter()
            state, loss = jax.block_until_ready(program(state, *batch))
            seconds.append(time.perf_counter() - began)
            losses.append(float(loss))
        ends.append([np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(state[0])])

    # XLA plans a step's memory whole. The allocator's peak would also count the autotuner's trials
    # and the other variant.
    memory = program.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return (
        f"{1000 * statistics.median(seconds):.2f} ms a step, "
        f"peak {(held + memory.temp_size_in_bytes) / 2**20:.2f} MiB, "
        f"loss {losses[0]:.4f} to {losses[-1]:.4f}, "
        f"two runs end with {'the same' if ends[0] == ends[1] else 'different'} weights"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--side", type=int, default=256, help="the pictures' height and width")
    parser.add_argument("--width", type=int, default=32, help="the number of channels")
    parser.add_argument("--levels", type=int, default=2, help="how often the side is halved")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--method", choices=["nearest", "linear", "cubic"], default="linear")
    parser.add_argument(
        "--any-convolution",
        action="store_true",
        help="let XLA use nondeterministic algorithms too, as it does by default",
    )
    args = parser.parse_args()
    device = jax.devices()[0].device_kind
    print(f"JAX {jax.__version__}, {device}, back end: {jaxops.default_backend()}")
    print(f"XLA's nondeterministic algorithms: {'allowed' if args.any_convolution else 'excluded'}")
    for name in RESIZES:
        print(f"{name}: {measure(name, args)}", flush=True)


if __name__ == "__main__":
    main()
