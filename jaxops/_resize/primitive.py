"""The resize primitive. Its transpose is itself, with the transposed tables."""

from jaxops._core.linear import linear_primitive
from jaxops._resize import cuda, pallas, sharding, xla

resize_p = linear_primitive(
    "jaxops_resize",
    {"cuda": cuda.resize, "pallas": pallas.resize, "xla": xla.resize},
    sharding.RULE,
)
