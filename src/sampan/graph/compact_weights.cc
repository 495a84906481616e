#include "sampan/graph/compact_weights.h"

#include <algorithm>
#include <cmath>

#include "sampan/backend/accelerator.h"
#include "sampan/backend/pack_cache.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/file_tensor.h"

namespace sampan {
namespace {

constexpr Real kLargestInteger = 127;

// Calls visit(place, scale's place) for each weight, on all threads. No two threads share a column.
template <class Visit>
void for_each_weight(const WeightBlocks& blocks, const Visit& visit) {
  constexpr Index kLineWeights = 64;
  Index first = 0;
  Index first_scale = 0;
  for (const WeightBlock& block : blocks) {
    const auto run = [=](Range part) {
      const Range rows = block.transposed ? part : Range{0, block.inner};
      const Range items = block.transposed ? Range{0, block.inner} : part;
      const Index stride = block.transposed ? block.inner : block.columns;
      for (Index r = rows.begin; r < rows.end; ++r) {
        for (Index j = items.begin; j < items.end; ++j)
          visit(first + (r * stride) + j, first_scale + (block.transposed ? r : j));
      }
    };
    parallel_ranges(block.columns, 4 * block.inner, run, kLineWeights);
    first += block.size();
    first_scale += block.columns;
  }
}

}  // namespace

const char* name_of(Precision precision) {
  if (precision == Precision::kFull) return "float32";
  return precision == Precision::kBfloat16 ? "bfloat16" : "int8";
}

Precision precision_named(std::string_view name) {
  for (const Precision precision : {Precision::kFull, Precision::kBfloat16, Precision::kInt8}) {
    if (name == name_of(precision)) return precision;
  }
  throw ModelError(text("the precision is '", name, "', but must be float32, bfloat16 or int8"));
}

CompactWeights CompactWeights::of(const Array<Real>& values, WeightBlocks blocks,
                                  Precision precision) {
  const HostScope host;
  CompactWeights result{std::move(blocks)};
  const Real* const from = values.data();
  if (precision == Precision::kBfloat16) {
    result.halves = Array<std::uint16_t>(values.size());
    for_each_weight(result.blocks, [from, to = result.halves.data()](Index i, Index) {
      to[i] = scalar::to_bfloat16(static_cast<float>(from[i]));
    });
    return result;
  }
  Index columns = 0;
  for (const WeightBlock& block : result.blocks) columns += block.columns;
  result.scales = Array<Real>::filled(columns, 0);
  result.integers = Array<std::int8_t>(values.size());
  Real* const scales = result.scales.data();
  for_each_weight(result.blocks, [=](Index i, Index column) {
    scales[column] = std::isfinite(from[i]) ? std::max(scales[column], std::abs(from[i]))
                                            : std::numeric_limits<Real>::quiet_NaN();
  });
  for (Real& scale : result.scales) scale /= kLargestInteger;
  for_each_weight(result.blocks, [=, to = result.integers.data()](Index i, Index column) {
    const bool usable = scales[column] >= std::numeric_limits<Real>::min();
    to[i] =
        static_cast<std::int8_t>(usable ? scalar::nearest_integer(from[i] / scales[column]) : 0);
  });
  return result;
}

Array<Real> CompactWeights::expanded() const {
  const Array<Real> values(halves.size() + integers.size(), nullptr);
  for_each_weight(blocks, [&](Index i, Index column) {
    values[i] = halves.allocated() ? scalar::from_bfloat16(halves[i])
                                   : static_cast<Real>(integers[i]) * scales[column];
  });
  return values;
}

WeightView CompactWeights::view(int block) const {
  Index first = 0;
  Index first_scale = 0;
  for (const WeightBlock& earlier : std::span(blocks).first(block)) {
    first += earlier.size();
    first_scale += earlier.columns;
  }
  WeightView view{nullptr, blocks[block].inner, blocks[block].columns, blocks[block].transposed};
  if (halves.allocated()) {
    view.halves = halves.data() + first;
  } else {
    view.integers = integers.data() + first;
    view.scales = scales.data() + first_scale;
  }
  return view;
}

WeightView weight_view(const Value& parameter, std::span<const WeightBlock> blocks, int number) {
  if (parameter.compact) return parameter.compact->view(number);
  WeightView view{nullptr, blocks[number].inner, blocks[number].columns, blocks[number].transposed};
  if (parameter.provider) return view;
  view.data = parameter.row(0);
  for (const WeightBlock& earlier : blocks.first(number)) view.data += earlier.size();
  return view;
}

Array<Real> packed_weights(const Backend& backend, const Value& parameter,
                           std::span<const WeightBlock> blocks, int number) {
  const WeightView view = weight_view(parameter, blocks, number);
  const FileTensor* const in_file = FileTensor::of(parameter);
  if (in_file == nullptr) return backend.matmul->pack(view, parameter.packs.get());
  return PackCache::get(
      parameter.packs.get(), backend,
      {PackCache::kMatmulFromFile, number, view.inner, view.columns, view.transposed ? 1 : 0}, [&] {
        Value whole = Value::matrix(parameter.rows, parameter.width);
        whole.reals = in_file->all();
        return backend.matmul->pack(weight_view(whole, blocks, number), nullptr);
      });
}

}  // namespace sampan
