#pragma once

#include <cstdint>

#include "sampan/base/types.h"

namespace sampan::cpu {

// Asks for the line `offset` items from `base`, which need not exist. The second-level cache can
// wait for many more lines at once than the first.
[[gnu::always_inline]] inline void prefetch_to_second_level(const Real* base, Index offset) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(base) + (offset * sizeof(Real));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

}  // namespace sampan::cpu
