#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "sampan/backend/backend.h"
#include "sampan/backend/matmul.h"
#include "sampan/graph/value.h"

namespace sampan {

// One of the consecutive matrices that matmuls see in a parameter. Most parameters are just one.
struct WeightBlock {
  Index inner = 0;
  Index columns = 0;
  bool transposed = false;

  Index size() const { return inner * columns; }
  bool operator==(const WeightBlock&) const = default;
};

using WeightBlocks = std::vector<WeightBlock>;

// "float32", "bfloat16" or "int8".
const char* name_of(Precision precision);
// Throws ModelError, listing the names, for any other.
Precision precision_named(std::string_view name);

// A parameter's values in bfloat16 or int8, in their usual order, on the host.
struct CompactWeights {
  // `precision` is not kFull. In int8, a column that is not finite becomes NaN.
  static CompactWeights of(const Array<Real>& values, WeightBlocks blocks, Precision precision);

  Precision precision() const {
    return halves.allocated() ? Precision::kBfloat16 : Precision::kInt8;
  }
  Array<Real> expanded() const;
  WeightView view(int block) const;

  WeightBlocks blocks;
  Array<std::uint16_t> halves;
  Array<std::int8_t> integers;
  Array<Real> scales;  // of the integers, for each column of each block
};

// The matrix `number` of a parameter that holds these, whether it is compact or not. Of one that is
// still in a file, it has only the shape.
WeightView weight_view(const Value& parameter, std::span<const WeightBlock> blocks, int number);
// What Matmul::packed points to for that matrix.
Array<Real> packed_weights(const Backend& backend, const Value& parameter,
                           std::span<const WeightBlock> blocks, int number);

}  // namespace sampan
