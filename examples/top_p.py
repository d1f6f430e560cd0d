"""Top-p (nucleus) sampling: draw from the fewest tokens whose probabilities add up to p."""

import jax
import jax.numpy as jnp

import jaxops


@jax.jit
def sample_top_p(key: jax.Array, logits: jax.Array, p: float) -> jax.Array:
    order = jnp.argsort(logits, descending=True)
    ranked = jnp.take_along_axis(logits, order, axis=-1).astype(jnp.float32)
    # The mass before each token. It is zero for the first, which is therefore always kept.
    before = jaxops.cumsum(jax.nn.softmax(ranked), axis=-1, exclusive=True)
    rank = jax.random.categorical(key, jnp.where(before < p, ranked, -jnp.inf))
    return jnp.take_along_axis(order, rank[..., None], axis=-1)[..., 0]


def main() -> None:
    probabilities = jnp.array([0.05, 0.5, 0.15, 0.3])
    logits = jnp.broadcast_to(jnp.log(probabilities), (10_000, 4))
    tokens = sample_top_p(jax.random.key(0), logits, 0.7)
    for token, count in enumerate(jnp.bincount(tokens, length=4)):
        print(f"token {token}: probability {probabilities[token]:.2f}, drawn {count} times")


if __name__ == "__main__":
    main()
