#pragma once

namespace jaxops::resize {

// kBits is moved and never summed; its tables have one tap and no weights.
enum class Element { kBits, kUint8, kFloat16, kBfloat16, kFloat32, kFloat64 };

// What turns finished sums into the result. It is read at run time, so a kernel is instantiated for
// its input's type alone. The result has that type too, or one of the two is float32 and the
// other narrower.
struct Epilogue {
  Element element;
  int element_bytes;
};

}  // namespace jaxops::resize
