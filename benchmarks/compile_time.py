"""The time to trace and compile each op, against plain JAX: python -m benchmarks.compile_time"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp

import jaxops

Op = Callable[[jax.Array], jax.Array]
IMAGES, ROWS = (8, 64, 64, 16), (64, 4096)
EAGER_CALLS = 200


def positions(shape: tuple[int, int], strides: tuple[int, int]) -> jax.Array:
    return jnp.arange(shape[0])[:, None] * strides[0] + jnp.arange(shape[1]) * strides[1]


def shuffle(x: jax.Array) -> jax.Array:
    n, h, w, c = x.shape
    return x.reshape(n, h, w, 2, 2, c // 4).swapaxes(2, 3).reshape(n, 2 * h, 2 * w, c // 4)


def cases(backend: str | None) -> dict[str, tuple[tuple[int, ...], Op, Op]]:
    """For each name: the operand's shape, our op, and its counterpart."""

    def resize(size: int, method: str) -> tuple[tuple[int, ...], Op, Op]:
        return (
            IMAGES,
            lambda x: jaxops.resize(x, (size, size), method, like="jax", backend=backend),
            lambda x: jax.image.resize(x, (len(x), size, size, x.shape[3]), method),
        )

    frames, sparse = ((500, 400), (160, 1)), ((64, 1000), (4096, 3))
    return {
        "nearest 2x": resize(128, "nearest"),
        "linear 2x": resize(128, "linear"),
        "cubic 2x": resize(128, "cubic"),
        "cubic to 1/4": resize(16, "cubic"),
        "cumsum": (
            ROWS,
            lambda x: jaxops.cumsum(x, 1, backend=backend),
            lambda x: jnp.cumsum(x, 1),
        ),
        "depth_to_space": (IMAGES, lambda x: jaxops.depth_to_space(x, 2, backend=backend), shuffle),
        "as_strided": (
            ROWS,
            lambda x: jaxops.as_strided(x, *frames, backend=backend),
            lambda x: x.ravel()[positions(*frames)],
        ),
        "as_strided_scatter": (
            ROWS,
            lambda x: jaxops.as_strided_scatter(x, x[:, :1000], *sparse, backend=backend),
            lambda x: x.ravel().at[positions(*sparse)].set(x[:, :1000]).reshape(x.shape),
        ),
        "sliding_window_view": (
            ROWS,
            lambda x: jaxops.sliding_window_view(x, 64, 1, 16, backend=backend),
            lambda x: x[:, positions((253, 64), (16, 1))],
        ),
    }


def pulled_back(op: Op, x: jax.ShapeDtypeStruct, cotangent: jax.Array) -> jax.Array:
    return jax.vjp(op, jnp.zeros(x.shape, x.dtype))[1](cotangent)[0]


def compile_milliseconds(op: Op, x: jax.ShapeDtypeStruct) -> float:
    jax.clear_caches()
    start = time.perf_counter()
    jax.jit(op).lower(x).compile()
    return 1000 * (time.perf_counter() - start)


def eager_microseconds(op: Op, x: jax.ShapeDtypeStruct) -> float:
    """The time that a repeated call holds the Python thread."""
    array, times = jnp.zeros(x.shape, x.dtype), []
    for _ in range(EAGER_CALLS):
        start = time.perf_counter()
        result = op(array)
        times.append(1e6 * (time.perf_counter() - start))
        result.block_until_ready()
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", help="by default, the one that jaxops chooses")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    jax.config.update("jax_enable_compilation_cache", False)
    print(f"JAX {jax.__version__}, {jax.devices()[0].device_kind}, backend={args.backend}")
    print("| Op | jaxops, ms | JAX, ms | Ratio | Eager jaxops, µs | Eager JAX, µs |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (shape, *ops) in cases(args.backend).items():
        x = jax.ShapeDtypeStruct(shape, jnp.float32)
        gradients = [functools.partial(pulled_back, op, x) for op in ops]
        eager = " | ".join(f"{eager_microseconds(op, x):.0f}" for op in ops)
        for row, pair, operand, tail in (
            (name, ops, x, eager),
            (f"{name}, gradient", gradients, jax.eval_shape(ops[0], x), "|"),
        ):
            # In turns, so that a busy machine slows both alike.
            times = [[compile_milliseconds(f, operand) for f in pair] for _ in range(args.repeats)]
            ours, theirs = map(statistics.median, zip(*times, strict=True))
            print(f"| {row} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} | {tail} |")


if __name__ == "__main__":
    main()
