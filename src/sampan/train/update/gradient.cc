#include "sampan/train/update/gradient.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "sampan/backend/accelerator.h"
#include "sampan/backend/backend.h"
#include "sampan/backend/elementwise.h"
#include "sampan/backend/update.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"

namespace sampan {
namespace {

// Fixed, so that the number of threads never changes a sum.
constexpr Index kBlock = 8192;

Array<double> measure_blocks(const Array<Real>& items,
                             FunctionRef<Real(const Real*, Index)> measure) {
  const DeviceScope scope(gpu_of(items));
  const Index size = active_backend().blocks_for_cache ? kBlock : std::max(items.size(), kBlock);
  Array<double> results(divide_up(items.size(), size));
  parallel_ranges(results.size(), size, [&](Range blocks) {
    for (Index block = blocks.begin; block < blocks.end; ++block) {
      const Index begin = block * size;
      results[block] = measure(items.data() + begin, std::min(size, items.size() - begin));
    }
  });
  return results;
}

void check_rows(const ParameterSpec& spec, const Value& row_set) {
  Index previous = -1;
  for (const Index row : row_set.ids) {
    if (row <= previous || row >= row_set.rows) {
      throw ModelError(text("the gradient of parameter '", spec.name, "' names row ", row,
                            ", but its rows must rise and lie from 0 to ", row_set.rows - 1));
    }
    previous = row;
  }
}

}  // namespace

Value shaped_gradient(const ParameterSpec& spec, const Value* given) {
  Value gradient = Value::matrix(spec.rows(), spec.width());
  if (given == nullptr) {
    gradient.kind = Kind::kRowSet;
    return gradient;
  }
  const bool row_set = given->kind == Kind::kRowSet;
  const bool fits = (row_set || given->kind == Kind::kDense) && given->rows >= 0 &&
                    checked_product(given->rows, given->width) == spec.size();
  const Index count = checked_product(row_set ? given->ids.size() : given->rows, given->width);
  if (!fits || given->reals.size() < count) {
    throw ModelError(text("parameter '", spec.name, "' has the shape (", spec.rows(), ", ",
                          spec.width(), "), but its gradient has the shape (", given->rows, ", ",
                          given->width, ") and holds ", given->reals.size(), " numbers"));
  }
  if (row_set) check_rows(spec, *given);
  if (row_set && given->width == gradient.width) {
    gradient.kind = Kind::kRowSet;
    gradient.ids = given->ids;
    gradient.reals = given->reals.slice({0, count});
  } else {
    gradient.reals = to_dense(*given).reals.slice({0, spec.size()});
  }
  return gradient;
}

double largest_of(const Array<Real>& items) {
  const Array<double> results = measure_blocks(items, [](const Real* block, Index count) {
    return active_backend().elementwise->largest_magnitude(block, count);
  });
  return results.size() == 0 ? 0 : *std::max_element(results.begin(), results.end());
}

double norm_of(const Array<Real>& items, double largest) {
  // The scale is a normal number, since denormals may be flushed.
  const double tiny = std::numeric_limits<Real>::min();
  const auto scale = static_cast<Real>(1 / std::clamp(largest, tiny, 1 / tiny));
  const Array<double> results = measure_blocks(items, [&](const Real* block, Index count) {
    return active_backend().update->sum_squares(block, count, scale);
  });
  return std::sqrt(std::accumulate(results.begin(), results.end(), 0.0)) / scale;
}

}  // namespace sampan
