#pragma once

#include <string_view>

#include "sampan/backend/backend.h"

namespace sampan::cpu {

// The back end for a value of SAMPAN_ISA; the best one if that is empty. Throws like cpu_backend.
const Backend& backend_named(std::string_view name);

}  // namespace sampan::cpu
