#pragma once

#include <span>
#include <string>
#include <vector>

#include "sampan/base/buffer.h"
#include "sampan/base/error.h"

namespace sampan {

// The axes of one row, outermost first. Their product is the row's width.
using Dims = std::vector<Index>;

// Throws MemoryError if it overflows.
inline Index product_of(const Dims& dims) {
  Index product = 1;
  for (const Index extent : dims) product = checked_product(product, extent);
  return product;
}

// As Python writes a tuple: "(3, 4)".
inline std::string shape_text(std::span<const Index> extents) {
  std::string result;
  for (const Index extent : extents) result += text(result.empty() ? "" : ", ", extent);
  return text("(", result, extents.size() == 1 ? ",)" : ")");
}

}  // namespace sampan
