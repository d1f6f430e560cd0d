// What the plan would cost. This kernel has a call of its own, so its offer is weighed against a
// table's when a program is lowered, and has no `prepare`.
#pragma once

#include "kernels/resize/estimate.h"
#include "kernels/resize/long_axis/problem.h"

namespace jaxops::resize::long_axis {

Offer offer_of(const Problem& problem);

Traffic traffic_of(const Problem& problem);

}  // namespace jaxops::resize::long_axis
