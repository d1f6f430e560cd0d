"""The cumsum primitive. Its transpose is the same scan in the other direction."""

from jaxops._core.linear import linear_primitive
from jaxops._scan import cuda, pallas, sharding, xla

cumsum_p = linear_primitive(
    "jaxops_cumsum",
    {"cuda": cuda.cumsum, "pallas": pallas.cumsum, "xla": xla.cumsum},
    sharding.RULE,
)
