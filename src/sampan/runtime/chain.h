#pragma once

#include <span>

#include "sampan/runtime/executor.h"

namespace sampan {

// Each thread takes a few rows at a time through all the stages, so that values which die among
// them never leave its cache. The caller must still release those. Returns false, having computed
// nothing, if the stages are better run one by one.
bool run_chain(const Executor& executor, std::span<const Stage> stages, Frame& frame);

// For too few rows: threads divide each image by lines or by channels. Returns false unless the
// stages only convolve.
bool run_divided_chain(const Executor& executor, std::span<const Stage> stages, Frame& frame);

}  // namespace sampan
