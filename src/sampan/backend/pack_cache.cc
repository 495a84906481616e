#include "sampan/backend/pack_cache.h"

#include <memory>
#include <utility>

namespace sampan {

PackCache::~PackCache() {
  for (const Entry* entry = newest_; entry != nullptr;) delete std::exchange(entry, entry->next);
}

Array<Real> PackCache::get(PackCache* cache, const Backend& backend, std::vector<Index> recipe,
                           FunctionRef<Array<Real>()> make) {
  if (cache == nullptr) return make();
  const auto find = [&](const Entry* entry) {
    while (entry != nullptr && (entry->backend != &backend || entry->recipe != recipe))
      entry = entry->next;
    return entry;
  };
  if (const Entry* found = find(cache->newest_)) return found->packed;
  auto added = std::make_unique<Entry>(Entry{&backend, recipe, make(), cache->newest_});
  // Threads that met an empty cache together keep one copy between them.
  while (find(added->next) == nullptr) {
    if (cache->newest_.compare_exchange_weak(added->next, added.get()))
      return added.release()->packed;
  }
  return find(added->next)->packed;
}

}  // namespace sampan
