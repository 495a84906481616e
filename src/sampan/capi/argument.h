#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "sampan/base/buffer.h"
#include "sampan/capi/handle.h"

// The data that a C program holds. Handles and slots share it.

namespace sampan::capi {

struct Matrix {
  enum class Storage : char { kDense, kSparseBinary, kSparseReal };

  Storage storage = Storage::kDense;
  Index height = 0;
  Index width = 0;
  // The arrays of a sparse matrix are valid, and are replaced but never written.
  Array<Real> reals;
  Array<Index> entry_starts;
  Array<Index> columns;
};

struct Vector {
  std::span<int> items;
  Array<int> storage;  // unless the items are borrowed

  static std::shared_ptr<Vector> owning(const Array<int>& items) {
    return std::make_shared<Vector>(Vector{{items.begin(), items.end()}, items});
  }
};

// One input or output. Any part may be absent.
struct Argument {
  std::shared_ptr<Matrix> value;
  std::shared_ptr<Vector> ids;
  std::shared_ptr<Matrix> prob;
  std::array<std::shared_ptr<Vector>, 2> starts;
  Index frame_height = 0;
  Index frame_width = 0;
};

struct MatrixReference {
  static constexpr Tag kTag = Tag::kMatrix;
  std::shared_ptr<Matrix> target;
};

struct VectorReference {
  static constexpr Tag kTag = Tag::kVector;
  std::shared_ptr<Vector> target;
};

struct Arguments {
  static constexpr Tag kTag = Tag::kArguments;
  std::vector<Argument> slots;
};

// What a matrix or vector handle refers to; it must not be empty.
template <class Reference>
const auto& target_of(void* handle) {
  const auto& target = unwrap<Reference>(handle).target;
  if (!target) {
    fail(kPD_NULLPTR, "the handle is empty: it was made by create_none, and no slot has filled it");
  }
  return target;
}

// Throws DataError unless the offsets begin with 0, never fall, and end with `total`.
void check_offsets(std::span<const int> offsets, Index total, const std::string& what);

}  // namespace sampan::capi
