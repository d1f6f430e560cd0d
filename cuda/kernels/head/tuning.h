// The constants that shape the head's tiles, chosen on an H100.
#pragma once

namespace jaxops::head {

// The loss and the argmax.
constexpr int kSteps = 16;          // Pixels of a thread.
constexpr int kForwardBundle = 16;  // Logits that it loads at once.
constexpr int kForwardThreads = 256;
constexpr int kLossBlocks = 2;  // Of that size on a multiprocessor, which limits the registers.
constexpr int kArgmaxBlocks = 2;
constexpr int kForwardBytes = 200 * 1024;  // Of shared memory, for all of those blocks.

// The gradient.
constexpr int kGradientGroup = 12;
constexpr int kGradientBundle = 20;
constexpr int kGradientThreads = 256;
constexpr int kGradientBlocks = 2;
constexpr int kGradientLayers = 4;   // Staged and gathered at once.
constexpr int kPrefetchedSteps = 8;  // How far ahead the pixels' arrays are brought to L2.
constexpr int kGradientMaxGroups = 4;
constexpr int kGradientSteps = 256;  // A block walks no more, unless one layer has as many.

}  // namespace jaxops::head
