#include "sampan/runtime/hidden_nans.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "sampan/base/error.h"

namespace sampan {
namespace {

bool gives_ids(const LayerResult& result) {
  return result.ids || (result.value && result.value->kind == Kind::kIds);
}

std::optional<Index> first_row_with_nan(const Value& data) {
  if (data.kind == Kind::kIds || std::isfinite(largest_magnitude(data))) return std::nullopt;
  for (Index r = 0; r < data.rows; ++r) {
    const Range items = data.kind == Kind::kSparse ? data.entries_of(r)
                                                   : Range{r * data.width, (r + 1) * data.width};
    if (std::any_of(data.reals.data() + items.begin, data.reals.data() + items.end,
                    [](Real item) { return std::isnan(item); })) {
      return r;
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> hidden_nan_warnings(const Batch& batch,
                                             std::span<const LayerResult> outputs) {
  std::vector<std::string> warnings;
  if (std::none_of(outputs.begin(), outputs.end(), gives_ids)) return warnings;
  for (const auto& [name, data] : batch) {
    if (const std::optional<Index> row = first_row_with_nan(data)) {
      warnings.push_back(text("data layer '", name, "': sample ", data.batch_sample(*row),
                              " holds a NaN, so the ids chosen for it may mean nothing. ",
                              "Give a number in place of each missing value"));
    }
  }
  return warnings;
}

}  // namespace sampan
