#pragma once

#include "sampan/base/types.h"

namespace sampan {

// From now on, a Buffer that would take the live ones past this many bytes is a MemoryError. 0
// leaves only the machine's limit.
void limit_buffer_memory(Index bytes);

}  // namespace sampan
