// The constants that shape the head's tiles, fitted on an H100.
#pragma once

namespace jaxops::head {

constexpr int kBundle = 8;  // Logits that a thread loads at once.

// The loss and the argmax.
constexpr int kSteps = 16;  // Pixels of a thread.
constexpr int kGroup = 8;   // Classes that it holds at once.
constexpr int kForwardThreads = 256;
constexpr int kForwardBlocks = 2;  // Of that size on a multiprocessor, which limits the registers.
constexpr int kArgmaxBlocks = 2;
constexpr int kForwardBytesPerThread = 400;
constexpr int kMaxChunk = 64;

// The gradient.
constexpr int kGradientGroup = 12;
constexpr int kGradientThreads = 320;
constexpr int kGradientBlocks = 2;
constexpr int kGradientLayers = 4;   // Staged at once.
constexpr int kGradientSteps = 256;  // A block walks no more, unless one layer has as many.
constexpr int kGradientMaxGroups = 4;

// The time to stage one logit, where a pixel takes 1 for each class.
constexpr double kStagingCost = 1.5;

}  // namespace jaxops::head
