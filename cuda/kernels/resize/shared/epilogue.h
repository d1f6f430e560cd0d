#pragma once

#include <cstdint>

#include "common/device_limits.h"

namespace jaxops::resize {

// kBits is moved and never summed; its tables have one tap and no weights.
enum class Element { kBits, kUint8, kFloat16, kBfloat16, kFloat32, kFloat64 };

// What turns finished sums into the result: add, convert, round. It is read at run time, so a
// kernel is instantiated for its input's type alone.
struct Epilogue {
  // Of the result: the input's type, a float of 16 or 32 bits, or uint8 from float32.
  Element element;
  int element_bytes;
  bool is_plain = true;  // The result has the input's type, and nothing is added.
  bool adds = false;
  int64_t to_addend = 0;  // Bytes from the result to an array of its type and shape.

  // A kernel that collects rows in shared memory holds a plain result there, and otherwise sums.
  int staged_bytes(int input_bytes) const {
    return is_plain ? input_bytes : sum_bytes(input_bytes);
  }
};

}  // namespace jaxops::resize
