"""Resizes the position embedding of a pretrained DINOv2 for images of another size.

DINOv2 does this with PyTorch's bicubic interpolation, so its weights expect those numbers. The
checkpoint, of 88 MB, comes from the Hugging Face Hub. Needs `pip install ".[examples]"`.
"""

import argparse
import math

import jax
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open

import jaxops

MODEL = "facebook/dinov2-small"
PATCH = 14


def patch_embedding(checkpoint: str) -> np.ndarray:
    """The embedding as [1, channels, rows, columns], without that of the class token."""
    with safe_open(checkpoint, framework="numpy") as tensors:
        patches = tensors.get_tensor("embeddings.position_embeddings")[0, 1:]
    side = math.isqrt(len(patches))
    return patches.T.reshape(1, -1, side, side)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pixels", type=int, default=224, help="the side of the new images")
    parser.add_argument("--checkpoint", help=f"a local model.safetensors, instead of {MODEL}'s")
    arguments = parser.parse_args()
    if arguments.pixels < PATCH:
        parser.error(f"--pixels {arguments.pixels} is less than one patch. Use {PATCH} or more.")

    embedding = patch_embedding(arguments.checkpoint or hf_hub_download(MODEL, "model.safetensors"))
    size = (arguments.pixels // PATCH,) * 2
    shape = (*embedding.shape[:2], *size)
    pytorch = torch.nn.functional.interpolate(torch.from_numpy(embedding), size, mode="bicubic")
    results = {
        "jaxops.compat.interpolate": jaxops.compat.interpolate(embedding, size, mode="bicubic"),
        "jax.image.resize": jax.image.resize(embedding, shape, "bicubic"),
        "jax.image.resize, antialias=False": jax.image.resize(embedding, shape, "bicubic", False),
    }

    print(f"From {embedding.shape[2:]} patches to {size}. Difference from PyTorch:")
    for name, result in results.items():
        difference = np.asarray(result) - pytorch.numpy()
        relative = np.linalg.norm(difference) / np.linalg.norm(pytorch.numpy())
        print(f"{name:34} largest {np.abs(difference).max():.1e}, relative norm {relative:.1e}")


if __name__ == "__main__":
    main()
