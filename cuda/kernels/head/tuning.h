// The constants that shape the head's tiles, chosen on an H100.
#pragma once

namespace jaxops::head {

// The loss and the argmax.
constexpr int kSteps = 16;          // Pixels of a thread.
constexpr int kForwardGroup = 12;   // Classes that it holds at once.
constexpr int kForwardBundle = 16;  // Logits that it loads at once.
constexpr int kForwardThreads = 256;
constexpr int kForwardBlocks = 2;  // Of that size on a multiprocessor, which limits the registers.
constexpr int kForwardBytesPerThread = 400;

// The gradient.
constexpr int kGradientGroup = 12;
constexpr int kGradientBundle = 8;
constexpr int kGradientThreads = 320;
constexpr int kGradientBlocks = 2;
constexpr int kGradientLayers = 4;  // Staged and gathered at once.
constexpr int kGradientMaxGroups = 4;
constexpr int kGradientSteps = 256;  // A block walks no more, unless one layer has as many.

}  // namespace jaxops::head
