// The constants that shape the head's tiles, chosen on an H100. With more blocks, the registers
// that remain for a thread spill.
#pragma once

namespace jaxops::head {

// The loss and the argmax.
constexpr int kSteps = 16;  // Pixels of a thread.
constexpr int kForwardThreads = 256;
constexpr int kForwardBlocks = 2;          // Of that size on a multiprocessor.
constexpr int kForwardBytes = 200 * 1024;  // Of shared memory, for all of those blocks.

// Logits that a thread loads at once. Only the argmax of images has registers for more.
constexpr int kLossBundle = 16;
constexpr int kGradientBundle = 20;
template <int kCorners>
constexpr int kArgmaxBundle = kCorners == 2 ? 36 : 16;

// The gradient.
constexpr int kGradientGroup = 12;  // Classes of a thread.
constexpr int kGradientMaxGroups = 4;
constexpr int kGradientThreads = 256;
constexpr int kGradientBlocks = 2;
constexpr int kGradientLayers = 4;   // Staged and gathered at once.
constexpr int kGradientSteps = 256;  // A block walks no more, unless one layer has as many.
constexpr int kPrefetchedSteps = 8;  // How far ahead the pixels' arrays are brought to L2.

}  // namespace jaxops::head
