#pragma once

#include <span>

#include "sampan/backend/backend.h"
#include "sampan/base/function_ref.h"

namespace sampan {

// Sets `sums` to the sum of what `part` writes for ranges of [0, rows), found on all threads. What
// it writes beyond their size is summed into `further`.
void sum_over_rows(const Backend& backend, Index rows, Index row_cost, std::span<Real> sums,
                   FunctionRef<void(Range, Real*)> part, std::span<Real> further = {});

}  // namespace sampan
