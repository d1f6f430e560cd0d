"""One custom call on a kernel of the test's choice, on the GPU and in the emulator alike."""

import jax.numpy as jnp
import numpy as np
import scipy.sparse

from jaxops._resize.cuda_call import Call
from jaxops._resize.debug import watch_kernels
from tests.resize.presets import entries, plan


def call_for(shape, result_shape, dtype, method, **options):
    """Antialiased where it shrinks, as JAX's own resize is."""
    axes = [a for a, length in enumerate(shape) if length != result_shape[a]]
    options = {"like": "jax", "antialias": method != "nearest", "axes": axes} | options
    resize = plan(shape, [result_shape[a] for a in axes], method, **options)
    return Call(resize, shape, jnp.dtype(dtype), jnp.dtype(dtype))


def apply_tables(axes, x):
    """In float64. Only the taps of an output reach it, as NaN shows."""
    for axis in axes:
        rows, columns, values = entries(axis.table())
        matrix = scipy.sparse.csr_array((values, (rows, columns)), (axis.outputs, axis.inputs))
        lines = np.moveaxis(x.astype(float), axis.axis, 0)
        sums = matrix @ lines.reshape(axis.inputs, -1)
        x = np.moveaxis(sums.reshape(-1, *lines.shape[1:]), 0, axis.axis)
    return x


def results_of(run, call, *arrays, kernel="", variant=""):
    """Yields each variant that the names allow, with its best tile. A named one adds its worst."""
    program = run.compile(call, *arrays)
    with watch_kernels(kernel, variant) as launches:
        first = np.asarray(program(*arrays))
    (launch,) = launches
    yield launch.offered[0], first
    best_tiles = {choice[:2]: choice for choice in reversed(launch.offered)}.values()
    worst = launch.offered[-1:] if kernel else []
    for choice in sorted({*best_tiles, *worst} - {launch.offered[0]}):
        with watch_kernels(*choice) as launches:
            result = np.asarray(program(*arrays))
        assert [each[:3] for each in launches] == [choice]
        yield choice, result
