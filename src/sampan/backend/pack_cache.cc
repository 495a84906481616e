#include "sampan/backend/pack_cache.h"

#include <utility>

#include "sampan/backend/matmul.h"
#include "sampan/base/thread_pool.h"

namespace sampan {

PackedWeights pack(const Backend& backend, const WeightView& weights) {
  const MatmulKernels& kernels = *backend.matmul;
  PackedWeights packed{Array<Real>(kernels.packed_size(weights.inner, weights.columns)),
                       weights.inner, weights.columns};
  const ConstMatrix source{weights.data, weights.transposed ? weights.inner : weights.columns};
  parallel_ranges(divide_up(weights.columns, kernels.panel_width),
                  2 * weights.inner * kernels.panel_width, [&](Range panels) {
                    kernels.pack(source, weights.transposed, weights.inner, weights.columns, panels,
                                 packed.panels.data());
                  });
  return packed;
}

PackCache::~PackCache() {
  for (const Entry* entry = newest_; entry != nullptr;) delete std::exchange(entry, entry->next);
}

PackedWeights PackCache::get(const Backend& backend, const WeightView& weights) {
  for (const Entry* entry = newest_; entry != nullptr; entry = entry->next) {
    if (entry->backend == &backend && entry->view == weights) return entry->packed;
  }
  return add({&backend, weights, pack(backend, weights)});
}

Array<Real> PackCache::get(const Backend& backend, std::vector<Index> recipe,
                           FunctionRef<Array<Real>()> make) {
  for (const Entry* entry = newest_; entry != nullptr; entry = entry->next) {
    if (entry->backend == &backend && entry->recipe == recipe) return entry->packed.panels;
  }
  return add({.backend = &backend, .packed = {make()}, .recipe = std::move(recipe)}).panels;
}

const PackedWeights& PackCache::add(Entry entry) {
  auto* added = new Entry(std::move(entry));
  added->next = newest_;
  while (!newest_.compare_exchange_weak(added->next, added)) {
  }
  return added->packed;
}

}  // namespace sampan
