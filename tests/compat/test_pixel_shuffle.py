import numpy as np
import pytest
import torch
from torch.nn import functional

from jaxops import compat
from tests.reference import random


@pytest.mark.parametrize("name", ["pixel_shuffle", "pixel_unshuffle"])
@pytest.mark.parametrize("batch", [(), (2,), (2, 1, 3)])
def test_any_number_of_batch_axes(run, name, batch):
    x = random((*batch, 18, 6, 9), "uint8")
    y = run(lambda x: getattr(compat, name)(x, 3, backend=run.backend), x)
    expected = getattr(functional, name)(torch.from_numpy(x), 3).numpy()
    np.testing.assert_array_equal(y, expected, strict=True)


@pytest.mark.parametrize(
    ("function", "shape", "factor", "message"),
    [
        (compat.pixel_shuffle, (4, 4), 2, r"\(4, 4\).*channels, height, width"),
        (compat.pixel_shuffle, (4, 2, 2), 0, "upscale_factor=0.*1 or more"),
        (compat.pixel_shuffle, (6, 2, 2), 2, "6 channels"),
        (compat.pixel_unshuffle, (1, 4, 4), 2.0, r"downscale_factor=2\.0.*integer"),
        (compat.pixel_unshuffle, (1, 4, 5), 2, r"\(4, 5\).*divisible by 2"),
    ],
)
def test_bad_arguments(function, shape, factor, message):
    with pytest.raises(ValueError, match=message):
        function(np.zeros(shape), factor)
