"""Each framework's own resize of a NumPy matrix, under the names that `jaxops.resize` uses.

A framework is imported when it is first called, since no environment needs to have them all.
"""

import functools

import jax
import numpy as np


def torch(x, size=None, method="linear", scale=None, align_corners=False, antialias=None):
    import torch

    mode = {"linear": "bilinear", "cubic": "bicubic", "lanczos3": "lanczos"}.get(method, method)
    flags = {"align_corners": align_corners or None, "antialias": antialias or mode == "lanczos"}
    image = torch.from_numpy(x)[None, None]
    return torch.nn.functional.interpolate(image, size, scale, mode, **flags)[0, 0].numpy()


def jax_image(x, size, method, **flags):
    with jax.default_device(jax.devices("cpu")[0]):
        return np.asarray(jax.image.resize(x, size, method, **flags))


def pillow(x, size, method, antialias=None):
    from PIL import Image

    name = {"linear": "bilinear", "cubic": "bicubic", "lanczos3": "lanczos"}.get(method, method)
    image = Image.fromarray(x.astype(np.float32) if x.dtype == np.float64 else x)
    return np.asarray(image.resize(size[::-1], Image.Resampling[name.upper()]))


def opencv(x, size=None, method="linear", scale=(0, 0)):
    import cv2

    code = getattr(cv2, "INTER_" + method.upper().replace("-", "_"))
    return cv2.resize(x, size and size[::-1], fx=scale[1], fy=scale[0], interpolation=code)


def tensorflow(x, size, method, **flags):
    import tensorflow as tf

    name = {"linear": "bilinear", "cubic": "bicubic"}.get(method, method)
    return tf.image.resize(x[..., None], size, name, **flags).numpy()[..., 0]


def tensorflow1(x, size, method, **flags):
    import tensorflow as tf

    name = {"nearest": "NearestNeighbor", "linear": "Bilinear", "cubic": "Bicubic", "area": "Area"}
    op = getattr(tf.raw_ops, "Resize" + name[method])
    return op(images=x[None, ..., None], size=size, **flags).numpy()[0, ..., 0]


@functools.cache
def _onnx_evaluator(inputs, attributes):
    from onnx.helper import make_node
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(make_node("Resize", inputs, ["y"], **dict(attributes)))


def onnx_node(x, roi=None, scales=None, sizes=None, **attributes):
    operands = {"x": x, "roi": roi, "scales": scales, "sizes": sizes}
    inputs = tuple("" if value is None else name for name, value in operands.items())
    given = {name: np.asarray(operands[name]) for name in inputs if name}
    return _onnx_evaluator(inputs, tuple(attributes.items())).run(None, given)[0]


def onnx(x, size=None, method="linear", scale=None, align_corners=False, **attributes):
    if align_corners:
        attributes["coordinate_transformation_mode"] = "align_corners"
    return onnx_node(x, None, scale and np.float32(scale), size, mode=method, **attributes)


RESIZE = {
    "torch": torch,
    "jax": jax_image,
    "tensorflow": tensorflow,
    "tensorflow1": tensorflow1,
    "onnx": onnx,
    "pillow": pillow,
    "opencv": opencv,
}
