#include "sampan/backend/pack_cache.h"

#include <utility>

namespace sampan {

PackCache::~PackCache() {
  for (const Entry* entry = newest_; entry != nullptr;) delete std::exchange(entry, entry->next);
}

Array<Real> PackCache::get(PackCache* cache, const Backend& backend, std::vector<Index> recipe,
                           FunctionRef<Array<Real>()> make) {
  if (cache == nullptr) return make();
  for (const Entry* entry = cache->newest_; entry != nullptr; entry = entry->next) {
    if (entry->backend == &backend && entry->recipe == recipe) return entry->packed;
  }
  auto* added = new Entry{&backend, std::move(recipe), make(), cache->newest_};
  while (!cache->newest_.compare_exchange_weak(added->next, added)) {
  }
  return added->packed;
}

}  // namespace sampan
