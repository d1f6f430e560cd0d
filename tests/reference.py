"""What the tests compare with: PyTorch itself and NumPy, in float64."""

import jax.numpy as jnp
import numpy as np
import torch
from torch.nn.functional import interpolate

torch.set_num_threads(1)

METHODS = ["nearest", "nearest-exact", "linear", "cubic"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]


def random(shape, dtype="float64", seed=0):
    rng = np.random.default_rng(seed)
    if dtype == "uint8":
        return rng.integers(0, 256, shape, np.uint8)
    return rng.standard_normal(shape).astype(jnp.dtype(dtype))


def torch_mode(method, spatial_rank):
    if method == "linear":
        return ["linear", "bilinear", "trilinear"][spatial_rank - 1]
    return "bicubic" if method == "cubic" else method


def _along_last_axis(x, size, scale, method, flags):
    extent = {"size": (1, size)} if scale is None else {"scale_factor": (1.0, scale)}
    if method.startswith("nearest"):
        # Gathering keeps the gradient true to the forward pass, which PyTorch's own is not.
        positions = torch.arange(x.shape[-1], dtype=torch.float32)[None, None, None]
        return x[..., interpolate(positions, mode=method, **extent).ravel().long()]
    rows = x.reshape(-1, 1, 1, x.shape[-1])
    resized = interpolate(rows, mode=torch_mode(method, 2), **extent, **flags)
    if x.requires_grad and resized.shape == rows.shape:
        # Where a scale keeps the length, PyTorch's gradient is not that of its forward pass.
        identity = torch.eye(x.shape[-1], dtype=x.dtype)
        return x @ _along_last_axis(identity, size, scale, method, flags)
    return resized.reshape(*x.shape[:-1], -1)


def separable(x, size=None, method="linear", *, axes, scale=None, **flags):
    """PyTorch along one axis after another, which covers any axes of any rank."""
    for i, axis in enumerate(axes):
        extent = (size[i], None) if scale is None else (None, scale[i])
        x = _along_last_axis(x.movedim(axis, -1), *extent, method, flags).movedim(-1, axis)
    return x


def as_torch(x):
    return torch.from_numpy(np.array(x, np.float64))


def resize(x, *args, **options):
    return separable(as_torch(x), *args, **options).numpy()


def gradient(cotangent, shape, *args, **options):
    x = torch.zeros(shape, dtype=torch.float64, requires_grad=True)
    separable(x, *args, **options).backward(as_torch(cotangent))
    return x.grad.numpy()


def cumsum(x, axis, *, exclusive=False, reverse=False, dtype=None):
    """In float64 or complex128 for inexact types, and exactly for integers."""
    if jnp.issubdtype(x.dtype, jnp.inexact):
        dtype = np.complex128 if np.iscomplexobj(x) else np.float64
    lines = np.moveaxis(x.astype(dtype or x.dtype), axis, 0)[:: -1 if reverse else 1]
    sums = np.cumsum(lines, 0, lines.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[:: -1 if reverse else 1], 0, axis)


def assert_rounded_once(actual, expected, dtype):
    """`actual` is `expected` rounded to `dtype`, give or take the error of the sum itself."""
    dtype = jnp.dtype(dtype)
    assert actual.dtype == dtype
    assert actual.shape == expected.shape
    summing = (1e-11 if dtype == np.float64 else 2e-6) * np.abs(expected).max(initial=1)
    if jnp.issubdtype(dtype, jnp.integer):
        limits = jnp.iinfo(dtype)
        rtol, atol, expected = 0, 0.5 + summing, expected.clip(limits.min, limits.max)
    else:
        rtol, atol = float(jnp.finfo(dtype).eps) / 2, summing
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol, atol, equal_nan=False)


def check(run, shape, dtype, *args, **options):
    """The forward pass and, for floats, the gradient."""
    x = random(shape, dtype)
    expected = resize(x, *args, **options)
    assert_rounded_once(run.forward(x, *args, **options), expected, dtype)
    if dtype in FLOATS:
        check_gradient(run, shape, expected.shape, dtype, *args, **options)


def check_gradient(run, shape, output_shape, dtype, *args, **options):
    cotangent = random(output_shape, dtype, seed=1)
    expected = gradient(cotangent, shape, *args, **options)
    assert_rounded_once(run.gradient(cotangent, shape, *args, **options), expected, dtype)
