"""torchvision's crops, and ONNX's form of one of them."""

import math
from collections.abc import Sequence
from enum import Enum
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

import jaxops
from jaxops._core.eager import jit_when_eager
from jaxops.compat._arguments import per_axis, static, switch

_PILLOW_CONSTANTS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


@partial(jax.jit, static_argnums=(1, 2))
def _regions(boxes: Any, scale: float, aligned: bool) -> tuple[jax.Array, jax.Array]:
    """The boxes and the indices that `crop_and_resize` takes."""
    if isinstance(boxes, list):
        indices = jnp.concatenate([jnp.full(len(x), i, np.int32) for i, x in enumerate(boxes)])
        corners = jnp.concatenate(boxes)
    else:
        indices = jnp.where(jnp.isfinite(boxes[:, 0]), boxes[:, 0].astype(np.int32), -1)
        corners = boxes[:, 1:]
    corners = corners.astype(np.float64 if corners.dtype == np.float64 else np.float32) * scale
    begin, end = corners[:, 1::-1], corners[:, :1:-1]
    if not aligned:
        length = jnp.maximum(end - begin, 1)
        begin += 0.5
        end = begin + length
        # Rounded up, a box could gain a sample.
        near, far = lax.stop_gradient((begin, end))
        end -= jnp.where(far - near > length, far - jnp.nextafter(far, near), 0)
    return jnp.concatenate([begin, end], axis=1), indices


def _checked_regions(boxes: Any) -> Any:
    if isinstance(boxes, list | tuple):
        given = [jnp.asarray(each) for each in boxes]
        if given and all(each.ndim == 2 and each.shape[1] == 4 for each in given):
            return given
        shape: Any = [each.shape for each in given]
    elif len(shape := np.shape(boxes)) == 2 and shape[1] == 5:
        return jnp.asarray(boxes)
    raise ValueError(
        f"boxes has the shape {shape}. Pass one array of shape (n, 5), with the index of an image "
        "and then x1, y1, x2, y2, or a list with an array of shape (n, 4) for each image."
    )


@jit_when_eager("input", "boxes")
def roi_align(
    input: ArrayLike,
    boxes: ArrayLike | Sequence[ArrayLike],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    layout: str = "NCHW",
    backend: str | None = None,
) -> jax.Array:
    """`torchvision.ops.roi_align`. It is quickest with `layout="NHWC"`.

    `boxes` is `[n, 5]`, each an image's index and then x1, y1, x2, y2, or a list with an array of
    `[n, 4]` for each image. Unlike torchvision's, it is differentiable in the boxes too.

    Example:
        >>> import jax.numpy as jnp, jaxops
        >>> image, boxes = jnp.arange(16.0).reshape(1, 1, 4, 4), jnp.array([[0.0, 0, 0, 4, 2]])
        >>> jaxops.compat.roi_align(image, boxes, (1, 2), aligned=True).ravel()
        Array([2.5, 4.5], dtype=float32)
    """
    scale, ratio = static("spatial_scale", spatial_scale), static("sampling_ratio", sampling_ratio)
    if not isinstance(scale, int | float) or not isinstance(ratio, int):
        raise TypeError(
            f"spatial_scale={scale!r} must be a number, and sampling_ratio={ratio!r} an integer."
        )
    regions, indices = _regions(_checked_regions(boxes), scale, switch("aligned", aligned))
    return jaxops.crop_and_resize(
        input,
        regions,
        per_axis("output_size", output_size, 2, "the height and the width"),
        box_indices=indices,
        layout=layout,
        like="roi_align",
        samples=ratio if ratio > 0 else None,
        backend=backend,
    )


@jit_when_eager("X", "rois", "batch_indices")
def onnx_roi_align(
    X: ArrayLike,
    rois: ArrayLike,
    batch_indices: ArrayLike,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    backend: str | None = None,
) -> jax.Array:
    """ONNX's RoiAlign, with its inputs and then its attributes.

    `mode="max"` is ONNX's: the largest of the samples' weighted taps. It needs a `sampling_ratio`.

    Example:
        >>> import jax.numpy as jnp, jaxops
        >>> image = jnp.arange(16.0).reshape(1, 1, 4, 4)
        >>> jaxops.compat.onnx_roi_align(image, [[0.0, 0, 4, 2]], [0], output_width=2).ravel()
        Array([2.5, 4.5], dtype=float32)
    """
    x, rois, indices = jnp.asarray(X), jnp.asarray(rois), jnp.asarray(batch_indices)
    grid = str(static("coordinate_transformation_mode", coordinate_transformation_mode)).lower()
    mode, ratio = str(static("mode", mode)).lower(), static("sampling_ratio", sampling_ratio)
    if grid not in ("half_pixel", "output_half_pixel") or mode not in ("avg", "max"):
        raise ValueError(
            f"RoiAlign has no mode={mode!r} with coordinate_transformation_mode={grid!r}. Use "
            "'avg' or 'max', with 'half_pixel' or 'output_half_pixel'."
        )
    if x.ndim != 4 or indices.ndim != 1 or rois.shape != (*indices.shape, 4):
        raise ValueError(
            f"X, rois and batch_indices have the shapes {x.shape}, {rois.shape} and "
            f"{indices.shape}. Pass [N, C, H, W], [n, 4] and [n]."
        )
    wide = np.float64 if rois.dtype == np.float64 else np.float32
    boxes = jnp.concatenate([indices[:, None].astype(wide), rois.astype(wide)], axis=1)
    align = partial(
        roi_align, spatial_scale=spatial_scale, aligned=grid == "half_pixel", backend=backend
    )
    height, width = static("output_height and output_width", (output_height, output_width))
    if mode == "avg":
        return align(x, boxes, (height, width), sampling_ratio=ratio)
    if ratio < 1:
        raise ValueError(f"mode='max' cannot have sampling_ratio={ratio}. Use 1 or more.")
    # Of a sample's four taps, one lies on each of the grids of every other row and column.
    rows, columns = (lax.broadcasted_iota(np.int32, x.shape, axis) % 2 for axis in (2, 3))
    parts = jnp.concatenate([jnp.where(2 * rows + columns == k, x, 0) for k in range(4)], axis=1)
    taps = align(parts, boxes, (height * ratio, width * ratio), sampling_ratio=1)
    return taps.reshape(rois.shape[0], 4, x.shape[1], height, ratio, width, ratio).max((1, 4, 6))


@partial(jax.jit, static_argnums=0)
def _windows(batch: tuple[int, ...], *sides: Any) -> jax.Array:
    top, left, height, width = (jnp.broadcast_to(x, batch).astype(np.int32).ravel() for x in sides)
    return jnp.stack([top, left, top + jnp.maximum(height, 0), left + jnp.maximum(width, 0)], 1)


@jit_when_eager("inpt", "top", "left", "height", "width", numbers=(int,))
def _resized_windows(
    inpt: ArrayLike,
    top: ArrayLike,
    left: ArrayLike,
    height: ArrayLike,
    width: ArrayLike,
    **options: Any,
) -> jax.Array:
    x, sides = jnp.asarray(inpt), [jnp.asarray(side) for side in (top, left, height, width)]
    if x.ndim < 3:
        raise ValueError(f"inpt has the shape {x.shape}. Pass [..., C, H, W].")
    batch = x.shape[:-3]
    for name, side in zip(("top", "left", "height", "width"), sides, strict=True):
        if not jnp.issubdtype(side.dtype, jnp.integer) or side.shape not in ((), batch):
            raise TypeError(
                f"{name} has dtype {side.dtype} and the shape {side.shape}. Pass an integer, or "
                f"integers of shape {batch}. jaxops.crop_and_resize takes fractions of pixels."
            )
    images, windows = x.reshape(math.prod(batch), *x.shape[-3:]), _windows(batch, *sides)
    crops = jaxops.crop_and_resize(images, windows, layout="NCHW", like="resized_crop", **options)
    return crops.reshape(*batch, *crops.shape[1:])


def resized_crop(
    inpt: ArrayLike,
    top: ArrayLike,
    left: ArrayLike,
    height: ArrayLike,
    width: ArrayLike,
    size: int | Sequence[int],
    interpolation: str | Enum | int = "bilinear",
    antialias: bool | None = True,
    *,
    backend: str | None = None,
) -> jax.Array:
    """`torchvision.transforms.v2.functional.resized_crop`, for `[..., C, H, W]`.

    The box is cut out first, from an image padded with zeros, so no tap leaves it. Its four
    integers may be traced, and may be arrays that give each image a box of its own. One number for
    `size` is the shorter side, and needs a static `height` and `width`.

    Example:
        >>> import jax.numpy as jnp, jaxops
        >>> row = jnp.arange(6.0).reshape(1, 1, 6)
        >>> jaxops.compat.resized_crop(row, 0, 2, 1, 2, (1, 4)).ravel()
        Array([2.  , 2.25, 2.75, 3.  ], dtype=float32)
    """
    lengths = static("size", size)
    lengths = lengths if isinstance(lengths, tuple) else (lengths,)
    if len(lengths) == 1:
        old = static("With one number for size, each of height and width", (height, width))
        if not all(isinstance(length, int) and length > 0 for length in old):
            raise ValueError(f"size={size} needs one positive height and width, but got {old}.")
        lengths = tuple(int(lengths[0] * length / min(old)) for length in old)
    method = static("interpolation", getattr(interpolation, "name", interpolation))
    return _resized_windows(
        inpt,
        top,
        left,
        height,
        width,
        size=lengths,
        method=_PILLOW_CONSTANTS.get(method, method),
        antialias=switch("antialias", antialias),
        backend=backend,
    )
