"""Other frameworks' functions, with their signatures, defaults, result dtypes and numbers."""

from jaxops.compat._jax import image_resize
from jaxops.compat._onnx import onnx_resize
from jaxops.compat._tensorflow import tf1_resize, tf_resize
from jaxops.compat._torch import interpolate, pixel_shuffle, pixel_unshuffle
from jaxops.compat._torch_patches import fold, unfold

__all__ = [
    "fold",
    "image_resize",
    "interpolate",
    "onnx_resize",
    "pixel_shuffle",
    "pixel_unshuffle",
    "tf1_resize",
    "tf_resize",
    "unfold",
]
