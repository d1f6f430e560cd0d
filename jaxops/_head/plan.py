"""A segmentation head as a frozen value, made from shapes alone."""

from dataclasses import dataclass

from jaxops._core.shards import Shape
from jaxops._resize.plan import AxisPlan, ResizePlan
from jaxops._resize.sampling import Sampling

# Past this, a log-sum-exp is rounded too coarsely to give the probabilities back.
LARGE_LOGIT = 1024


@dataclass(frozen=True)
class HeadPlan:
    """Axes count from the last batch axis. `vmap` puts more in front, which no back end sees."""

    samplings: tuple[Sampling | None, ...]  # For each spatial axis; None keeps it as it is.
    class_axis: int
    ignore_index: int | None = None
    smoothing: float = 0.0
    keeps_log_sum_exp: bool = False  # As the loss's second result, for its derivatives.

    def batch_shape(self, logits: Shape) -> Shape:
        return logits[: -1 - len(self.samplings)]

    def class_axis_of(self, logits: Shape) -> int:
        return len(self.batch_shape(logits)) - 1 + self.class_axis

    def output_shape(self, logits: Shape) -> Shape:
        """That of the labels."""
        batch, axis = self.batch_shape(logits), self.class_axis_of(logits)
        small = (*logits[len(batch) : axis], *logits[axis + 1 :])
        pairs = zip(self.samplings, small, strict=True)
        return (*batch, *(sampling.outputs if sampling else n for sampling, n in pairs))

    def resize(self, class_axis: int) -> ResizePlan:
        """For logits that have their classes at `class_axis`."""
        axes = (axis for axis in range(1, len(self.samplings) + 2) if axis != class_axis)
        pairs = zip(axes, self.samplings, strict=True)
        return ResizePlan.of(AxisPlan(axis, sampling) for axis, sampling in pairs if sampling)
