"""Resizes a photo with each method, and fits a small image to it through the gradient.

The photo is NASA's portrait of Eileen Collins, which is in the public domain and ships with
scikit-image.
"""

import argparse
from functools import partial

import jax
import jax.numpy as jnp
from matplotlib.figure import Figure
from skimage import data

import jaxops

SMALL, LARGE = (48, 48), (256, 256)
FIT_STEPS = 200


def enlarge(image: jax.Array, method: str = "cubic") -> jax.Array:
    return jaxops.resize(image, LARGE, method)


def squared_error(small: jax.Array, target: jax.Array) -> jax.Array:
    return jnp.sum((enlarge(small) - target) ** 2)


@jax.jit
def fit(target: jax.Array) -> jax.Array:
    """The small image whose cubic enlargement is closest to `target`, by gradient descent."""
    rate = 0.3 * (SMALL[0] / LARGE[0]) ** 2

    def step(_: int, small: jax.Array) -> jax.Array:
        return small - rate * jax.grad(squared_error)(small, target)

    return jax.lax.fori_loop(0, FIT_STEPS, step, jnp.zeros((*SMALL, 3)))


def psnr(image: jax.Array, target: jax.Array) -> float:
    return float(10 * jnp.log10(255**2 / jnp.mean((image - target) ** 2)))


def backend_that_runs(program: jax.stages.Lowered) -> str:
    text = program.as_text(debug_info=True)
    if "custom_call @jaxops_resize" in text:
        return "cuda"
    return "pallas" if "jaxops_pallas_resize" in text else "xla"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", default="demo.png", help="where to save the results")
    picture = parser.parse_args().picture

    photo = jnp.asarray(data.astronaut()[:256, 96:352])
    target = photo.astype(jnp.float32)
    thumbnail = jax.jit(lambda x: jaxops.resize(x, SMALL, "cubic", antialias=True))(photo)
    results = {
        method: jax.jit(partial(enlarge, method=method))(thumbnail)
        for method in ("nearest", "nearest-exact", "linear", "cubic")
    }
    results["cubic, fitted"] = enlarge(fit(target)).clip(0, 255).round().astype(jnp.uint8)

    print(f"back end: {backend_that_runs(fit.lower(target))}, on {jax.devices()[0].device_kind}")
    panels = {"photo": photo}
    for name, image in results.items():
        caption = f"{name}: {psnr(image, target):.2f} dB"
        panels[caption] = image
        print(caption)

    figure = Figure(figsize=(9, 6.6), layout="constrained")
    figure.suptitle(f"From {SMALL[0]} x {SMALL[1]} pixels back to {LARGE[0]} x {LARGE[1]}")
    for axes, (caption, image) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
        axes.imshow(image, interpolation="none")
        axes.set_title(caption)
        axes.set_axis_off()
    figure.savefig(picture)
    print(f"saved {picture}")


if __name__ == "__main__":
    main()
