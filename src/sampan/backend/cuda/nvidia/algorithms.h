#pragma once

// The choice among cuDNN's algorithms for a convolution.

#include <algorithm>
#include <exception>
#include <limits>
#include <vector>

#include "sampan/backend/cuda/nvidia/descriptors.h"

namespace sampan::cuda::dnn {

constexpr std::size_t kMostWorkspaceBytes = std::size_t{1} << 30;

struct Algorithm {
  int number = 0;
  std::size_t workspace_bytes = 0;
};

// The usable algorithms in the order of cuDNN's heuristics, but the deterministic ones first.
// Timing them instead would make results differ from run to run.
template <class Performance, class Ask, class Measure>
std::vector<Algorithm> rank(const Ask& ask, const Measure& measure) {
  std::vector<Performance> offers(32);
  int count = 0;
  check_dnn(ask(static_cast<int>(offers.size()), &count, offers.data()), "choosing an algorithm");
  offers.resize(count);
  std::stable_partition(offers.begin(), offers.end(), [](const Performance& offer) {
    return offer.determinism == CUDNN_DETERMINISTIC;
  });
  std::vector<Algorithm> usable;
  cudnnStatus_t installation = CUDNN_STATUS_SUCCESS;
  for (const Performance& offer : offers) {
    std::size_t bytes = 0;
    const cudnnStatus_t status =
        offer.status == CUDNN_STATUS_SUCCESS ? measure(offer.algo, &bytes) : offer.status;
    if (is_bad_installation(status)) installation = status;
    if (status == CUDNN_STATUS_SUCCESS && bytes <= kMostWorkspaceBytes)
      usable.push_back({offer.algo, bytes});
  }
  // One algorithm may need another GPU or library while the others run.
  if (usable.empty()) check_dnn(installation, "choosing an algorithm");
  return usable;
}

// run(algorithm) returns cuDNN's status, or throws MemoryError if the workspace does not fit. Only
// smaller workspaces are tried after that, and the error stands if none of them serves.
template <class Run>
void run_first_that_works(const std::vector<Algorithm>& algorithms, const Run& run) {
  std::size_t too_many_bytes = std::numeric_limits<std::size_t>::max();
  std::exception_ptr no_memory;
  for (const Algorithm& algorithm : algorithms) {
    if (algorithm.workspace_bytes >= too_many_bytes) continue;
    try {
      const cudnnStatus_t status = run(algorithm);
      if (is_unsupported(status)) continue;
      check_dnn(status, "a convolution");
      return;
    } catch (const MemoryError&) {
      too_many_bytes = algorithm.workspace_bytes;
      no_memory = std::current_exception();
    }
  }
  if (no_memory) std::rethrow_exception(no_memory);
  throw Unsupported();
}

}  // namespace sampan::cuda::dnn
