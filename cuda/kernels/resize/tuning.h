#pragma once

#include "kernels/resize/estimate.h"

namespace jaxops::resize {

constexpr DeviceLimits kTunedDevice{132, 232448};

constexpr Costs kCosts[] = {
    {"",
     "",
     {{1, 1, 0.2, 0.02, 0.02, 0.3, 0.3, 0.5},
      {200, 40, 15, 1.3, 15, 1.5, 1.5, 6, 6, 30, 2},
      {1, 1, 4},
      {2, 0.4, 0.05, 0.02},
      {1.1, 1.1, 1, 1.2, 8},
      {0.15, 0.2},
      {1.5}}},
};

}  // namespace jaxops::resize
