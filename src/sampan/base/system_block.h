#pragma once

#include "sampan/base/types.h"

// Memory straight from the system. Large blocks are mapped, in huge pages where there are any.

namespace sampan {

constexpr Index kBlockAlignment = 64;
constexpr Index kHugePage = Index{2} << 20;

struct Block {
  void* data = nullptr;
  Index bytes = 0;
};

// The size to ask for, to hold `wanted` bytes.
Index system_block_bytes(Index wanted);
// Null if the system refuses.
void* system_block(Index bytes);
// The same, in exchange for a smaller block of at least a huge page. Its pages are taken over where
// the system allows, since clearing new ones costs more than most uses of them.
void* enlarged_block(Block smaller, Index bytes);
void return_to_system(Block block);

}  // namespace sampan
