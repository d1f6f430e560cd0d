from functools import partial
from jaxops._core.pallas import Kernels
from jaxops._head import sliced
from jaxops._resize import pallas as rp

loss, tangent, gradient, argmax = (
    Kernels(partial(f, resize=rp.resize), lambda *a: None, lambda *a: True)
    for f in (sliced.loss, sliced.tangent, sliced.gradient, sliced.argmax)
)
