#include <nccl.h>

#include <algorithm>
#include <map>
#include <vector>

#include "sampan/backend/cuda/driver.h"
#include "sampan/backend/cuda/nvidia/context.h"
#include "sampan/base/error.h"

namespace sampan::cuda::driver {
namespace {

void check_nccl(ncclResult_t status, const char* what) {
  if (status == ncclSuccess) return;
  throw Error(text("NCCL: ", what, " failed: ", ncclGetErrorString(status),
                   ". NCCL_DEBUG=WARN prints the cause"));
}

// Within one process NCCL may touch a peer's array directly, and the peer access that it enables
// does not extend to pools. So the sums are made in buffers from outside the pools.
class Clique {
 public:
  static constexpr Index kBufferItems = Index{1} << 23;

  explicit Clique(const std::vector<int>& devices)
      : devices_(devices), communicators_(devices.size()) {
    check_nccl(
        ncclCommInitAll(communicators_.data(), static_cast<int>(devices.size()), devices.data()),
        "ncclCommInitAll");
    for (const int device : devices) {
      set_device(device);
      check(cudaMalloc(&buffers_.emplace_back(), kBufferItems * sizeof(Real)),
            text("allocating ", kBufferItems * sizeof(Real), " bytes for NCCL").c_str());
    }
  }

  void sum(std::span<Real* const> arrays, Range part) const {
    const std::size_t bytes = part.size() * sizeof(Real);
    for (std::size_t i = 0; i < devices_.size(); ++i) {
      set_device(devices_[i]);
      copy(buffers_[i], arrays[i] + part.begin, bytes, Direction::kWithinDevice);
    }
    sum_buffers(part.size());
    for (std::size_t i = 0; i < devices_.size(); ++i) {
      set_device(devices_[i]);
      copy(arrays[i] + part.begin, buffers_[i], bytes, Direction::kWithinDevice);
    }
  }

 private:
  // Outside a group, the first call could wait for the others. The group ends even after a failure.
  void sum_buffers(Index count) const {
    constexpr ncclDataType_t kType = sizeof(Real) == sizeof(float) ? ncclFloat : ncclDouble;
    std::vector<cudaStream_t> streams;
    streams.reserve(devices_.size());
    for (const int device : devices_) streams.push_back(context_of(device).stream);
    check_nccl(ncclGroupStart(), "ncclGroupStart");
    ncclResult_t status = ncclSuccess;
    for (std::size_t i = 0; i < devices_.size() && status == ncclSuccess; ++i) {
      status = ncclAllReduce(buffers_[i], buffers_[i], count, kType, ncclSum, communicators_[i],
                             streams[i]);
    }
    const ncclResult_t ended = ncclGroupEnd();
    check_nccl(status, "ncclAllReduce");
    check_nccl(ended, "ncclGroupEnd");
  }

  std::vector<int> devices_;
  std::vector<ncclComm_t> communicators_;
  std::vector<void*> buffers_;
};

}  // namespace

void all_reduce(std::span<const int> devices, std::span<Real* const> arrays, Index count) {
  static auto& cliques = *new std::map<std::vector<int>, Clique>;
  // All devices must see the collectives in the same order.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const std::vector<int> ids(devices.begin(), devices.end());
  const Clique& clique = cliques.try_emplace(ids, ids).first->second;
  for (Index first = 0; first < count; first += Clique::kBufferItems) {
    clique.sum(arrays, {first, std::min(count, first + Clique::kBufferItems)});
  }
}

}  // namespace sampan::cuda::driver
