#include "sampan/backend/parallel.h"

#include "sampan/backend/rows.h"
#include "sampan/base/thread_pool.h"

namespace sampan {

void sum_over_rows(const Backend& backend, Index rows, Index row_cost, std::span<Real> sums,
                   FunctionRef<void(Range, Real*)> part, std::span<Real> further) {
  constexpr Index kLeastWork = Index{1} << 15;
  // Several parts for each thread let a fast one take more, if adding them up costs next to
  // nothing.
  constexpr Index kMostRounds = 4;
  constexpr Index kWorkPerSum = 64;
  const Index threads = thread_count();
  const Index size = std::ssize(sums) + std::ssize(further);
  const Index work = rows * row_cost;
  const Index round_cost = threads * std::max(kLeastWork, kWorkPerSum * size);
  const Index rounds = threads == 1 ? 1 : std::clamp<Index>(work / round_cost, 1, kMostRounds);
  const Index count = std::clamp<Index>(std::min(rows, work / kLeastWork), 1, threads * rounds);
  if (count == 1 && further.empty()) {
    part({0, rows}, sums.data());
    return;
  }
  const Array<Real> parts(checked_product(count, size));
  parallel_tasks(count, [&](Index i) {
    part({rows * i / count, rows * (i + 1) / count}, parts.data() + (i * size));
  });
  const auto add_up = [&](const Real* first, std::span<Real> out) {
    parallel_ranges(std::ssize(out), count + 1, [&](Range columns) {
      backend.rows->column_sums({first + columns.begin, size}, count, columns.size(),
                                out.data() + columns.begin);
    });
  };
  add_up(parts.data(), sums);
  add_up(parts.data() + sums.size(), further);
}

}  // namespace sampan
