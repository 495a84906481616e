#pragma once

#include "sampan/backend/cpu/backends.h"
#include "sampan/backend/crf.h"

namespace sampan::cpu {

// CrfKernels::best_path
void viterbi(const CpuBackend& backend, const CrfBatch& batch, const Index* allowed, Index* path);

}  // namespace sampan::cpu
