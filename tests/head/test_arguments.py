"""Each mistake gets an error that names the argument."""

import jax
import numpy as np
import pytest

import jaxops
from jaxops.conventions import Onnx

LOGITS, LABELS = np.zeros((2, 3, 4, 5), np.float32), np.zeros((2, 6, 8), np.int32)
(LENGTH,) = jax.export.symbolic_shape("n")


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"logits": LOGITS.astype(int)}, TypeError, "logits has dtype int64"),
        ({"logits": LOGITS.astype(complex)}, TypeError, "logits has dtype complex128"),
        ({"logits": LOGITS[0, 0]}, ValueError, r"logits has the shape \(4, 5\), but needs a batch"),
        ({"logits": LOGITS[None, None]}, ValueError, "logits has the shape .* jax.vmap"),
        ({"logits": LOGITS[..., :0]}, ValueError, "logits has the shape .* no class"),
        ({"labels": LABELS.astype(float)}, TypeError, "labels has dtype float64"),
        ({"labels": LABELS > 0}, TypeError, "labels has dtype bool"),
        ({"labels": LABELS[..., None]}, ValueError, "labels has the shape .* no class axis"),
        ({"labels": LABELS[:1]}, ValueError, r"labels has .* need the shape \(2, H, W\)"),
        ({"labels": LABELS[:, :0]}, ValueError, "labels has the shape .* empty in both"),
        ({"class_axis": 0}, ValueError, "class_axis=0 names no axis after the batch"),
        ({"class_axis": -4}, ValueError, "class_axis=-4"),
        ({"class_axis": 4}, ValueError, "class_axis=4"),
        ({"class_axis": (1, 2)}, TypeError, "class_axis=.* is a sequence"),
        ({"ignore_index": 2.5}, ValueError, "ignore_index must hold whole numbers"),
        ({"label_smoothing": 1.5}, ValueError, "label_smoothing=1.5 is not usable"),
        ({"label_smoothing": np.nan}, ValueError, "label_smoothing=nan"),
        ({"method": "linaer"}, ValueError, "method 'linaer'. Did you mean 'linear'"),
        ({"method": "nearest", "align_corners": True}, ValueError, "has no align_corners"),
        ({"like": Onnx(keep_aspect_ratio_policy="not_larger"), "labels": LABELS[:, :3]},
         ValueError, "like=.* but labels has"),
        ({"backend": "cpu"}, ValueError, "Unknown backend 'cpu'"),
    ],
)  # fmt: skip
def test_the_loss(given, error, message):
    with pytest.raises(error, match=message):
        jaxops.resize_cross_entropy(**{"logits": LOGITS, "labels": LABELS} | given)


@pytest.mark.parametrize("size", [(6, 8, 5), (6,), None, (6, 0), (6, 2**31), (6, 2.5)], ids=str)
def test_the_size_of_the_argmax(size):
    with pytest.raises(ValueError, match=r"^size"):
        jaxops.resize_argmax(LOGITS, size)


def test_only_the_batch_may_be_traced_or_symbolic():
    with pytest.raises(TypeError, match="label_smoothing must be static"):
        jax.jit(lambda x: jaxops.resize_cross_entropy(LOGITS, LABELS, label_smoothing=x))(0.1)
    labels = jax.ShapeDtypeStruct((2, LENGTH, 8), np.int32)
    with pytest.raises(ValueError, match=r"labels has .* static length for axis 1"):
        jax.eval_shape(jaxops.resize_cross_entropy, LOGITS, labels)
