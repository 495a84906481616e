#pragma once

#include <span>

#include "sampan/runtime/executor.h"

namespace sampan {

// Each thread takes a few rows at a time through all the stages, so that values which die among
// them never leave its cache. It leaves the stages' releases to the caller. Returns false, having
// computed nothing, if the batch has too few rows for that to pay.
bool run_chain(const Executor& executor, std::span<const Stage> stages, Frame& frame);

}  // namespace sampan
