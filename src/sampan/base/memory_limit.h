#pragma once

#include <cstddef>

#include "sampan/base/types.h"

namespace sampan {

// From now on, a Buffer that would take the live ones past this many bytes is a MemoryError. 0
// leaves only the machine's limit.
void limit_buffer_memory(Index bytes);

// Throws the MemoryError that a Buffer of this size would. For a std::vector whose size a
// description decides.
void check_room(Index count, std::size_t item_bytes);

}  // namespace sampan
