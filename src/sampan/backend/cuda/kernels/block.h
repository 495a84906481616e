#pragma once

// Kernels whose threads cooperate are written as a series of parallel loops, with a barrier after
// each. The emulator can then run the very same code on one thread. What stands between the loops
// runs on every thread, so it writes no memory, and reads none that the next loop writes.

#ifndef SAMPAN_CUDA_HOST
#include <cuda/atomic>
#endif

#include <algorithm>
#include <bit>

#include "sampan/backend/cuda/kernels/launch.h"

namespace sampan::cuda {

constexpr int kMostThreads = 512;
// The most partial results that one thread joins.
constexpr int kFanIn = 16;
// Of a partial result.
constexpr Index kTotalBytes = 16;

class Block {
 public:
#ifdef SAMPAN_CUDA_HOST
  Block(Index number, int threads, std::vector<char>& shared)
      : number_(number), threads_(threads), shared_{shared.data(), 0, std::ssize(shared)} {}
#else
  constexpr Block(Index number, int threads) : number_(number), threads_(threads) {}
#endif

  constexpr Index number() const { return number_; }
  constexpr int threads() const { return threads_; }

  // Calls work(i) for every i below `count`, in no particular order, and waits for all.
  template <class Count, class Work>
  SAMPAN_SHARED void each(Count count, const Work& work) const {
#ifdef __CUDA_ARCH__
    for (Count i = threadIdx.x; i < count; i += threads_) work(i);
#else
    for (Count i = count - 1; i >= 0; --i) work(i);
#endif
    wait();
  }

  SAMPAN_SHARED void wait() const {
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
  }

  // The block's fast memory, from that byte on.
  template <class T>
  SAMPAN_SHARED View<T> shared(int offset = 0) const {
#if defined(__CUDA_ARCH__)
    extern __shared__ __align__(16) char block_memory[];
    return reinterpret_cast<T*>(block_memory + offset);
#elif defined(SAMPAN_CUDA_HOST)
    return View<T>(
        Located{static_cast<char*>(shared_.data) + offset, 0, shared_.bytes_after - offset});
#else
    static_cast<void>(offset);
    return {};
#endif
  }

  // Leaves the totals of partials [lanes][width] in the first `kept` lanes.
  template <class Total>
  SAMPAN_SHARED void fold(View<Total> partials, int lanes, int kept, int width) const {
    each(kept * width, [&](int t) {
      Total total;
      for (int at = t; at < lanes * width; at += kept * width) total.add(partials[at]);
      partials[t] = total;
    });
  }

  // Joins term(i) for every i below `count`, in an order that depends only on the count and the
  // threads. It overwrites kTotalBytes of shared memory for each thread.
  template <class Total, class Term>
  SAMPAN_SHARED Total reduce(Index count, const Term& term) const {
    static_assert(sizeof(Total) <= kTotalBytes);
    const View<Total> partials = shared<Total>();
    const auto lanes = static_cast<int>(least<Index>(count, threads_));
    each(lanes, [&](int lane) {
      Total total;
      SAMPAN_UNROLL
      for (Index i = lane; i < count; i += lanes) total.add(term(i));
      partials[lane] = total;
    });
    if (lanes > kFanIn) fold(partials, lanes, kFanIn, 1);
    Total total;
    for (int lane = 0; lane < least(lanes, kFanIn); ++lane) total.add(partials[lane]);
    wait();
    return total;
  }

 private:
  Index number_;
  int threads_;
#ifdef SAMPAN_CUDA_HOST
  Located shared_;
#endif
};

struct BlockSize {
  int threads = kThreads;
  Index shared_bytes = kTotalBytes * threads;
};

// A few items for each thread.
inline BlockSize block_for(Index items, Index items_of_thread = 4) {
  const Index wanted = std::clamp<Index>(divide_up(items, items_of_thread), kWarp, kMostThreads);
  return {static_cast<int>(std::bit_ceil(static_cast<unsigned>(wanted)))};
}

#ifndef SAMPAN_CUDA_HOST
template <class Work>
__global__ __launch_bounds__(kMostThreads) void run_blocks(Index count,
                                                           const __grid_constant__ Work work) {
  for (Index number = blockIdx.x; number < count; number += gridDim.x) {
    work(Block(number, static_cast<int>(blockDim.x)));
    __syncthreads();
  }
}
#endif

// Queues work(block) for `count` blocks, in no particular order.
template <class Work>
void launch_blocks(Index count, BlockSize size, Work work) {
  if (count <= 0) return;
  CudaGpu& gpu = selected_gpu();
  expect(size.shared_bytes <= gpu.limits().shared_bytes, "a block's shared memory fits the GPU");
  gpu.launch_joined();
#ifdef SAMPAN_CUDA_HOST
  driver::enqueue([=] {
    std::vector<char> shared;
    for (Index number = count - 1; number >= 0; --number) {
      shared.assign(size.shared_bytes, -1);
      work(Block(number, size.threads, shared));
    }
  });
#else
  constexpr Index kMostBlocks = Index{1} << 30;
  start(run_blocks<Work>, {least(count, kMostBlocks), size.threads, size.shared_bytes}, count,
        work);
#endif
}

// How often a team's blocks have met. Each has a cache line of its own, and starts at 0.
struct Meetings {
  std::array<unsigned, 32> arrivals{};
};

struct Teams {
  int count = 1;
  int blocks = 1;  // of each; if several, all teams' blocks must fit the GPU at once
  BlockSize size;
  View<Meetings> meetings;  // for each
};

// Blocks that can wait for each other.
class Team {
 public:
#ifdef SAMPAN_CUDA_HOST
  Team(const Teams& teams, int number, std::vector<std::vector<char>>& shared)
      : teams_(teams), number_(number), shared_(shared) {}

  // Calls work(block) for each of its blocks, which are numbered from 0.
  template <class Work>
  void each(const Work& work) const {
    for (int member = teams_.blocks - 1; member >= 0; --member)
      work(Block(member, teams_.size.threads, shared_[member]));
  }
  // For reading what all of them have in shared memory.
  Block any() const { return {0, teams_.size.threads, shared_[0]}; }
#else
  constexpr Team(const Teams& teams, int number, int member)
      : teams_(teams), number_(number), member_(member) {}

  template <class Work>
  SAMPAN_SHARED void each(const Work& work) const {
    work(any());
  }
  constexpr Block any() const { return {member_, teams_.size.threads}; }
#endif

  constexpr int number() const { return number_; }

  // Afterwards each block sees what the others wrote in their earlier loops.
  SAMPAN_SHARED void meet() {
    if (teams_.blocks == 1) return;
    expected_ += teams_.blocks;
#ifdef __CUDA_ARCH__
    if (threadIdx.x == 0) {
      const ::cuda::atomic_ref<unsigned, ::cuda::thread_scope_device> arrivals(
          teams_.meetings[number_].arrivals[0]);
      arrivals.fetch_add(1, ::cuda::memory_order_release);
      while (arrivals.load(::cuda::memory_order_acquire) < expected_) {
      }
    }
    __syncthreads();
#else
    teams_.meetings[number_].arrivals[0] = expected_;
#endif
  }

 private:
  const Teams& teams_;
  int number_;
  unsigned expected_ = 0;
#ifdef SAMPAN_CUDA_HOST
  std::vector<std::vector<char>>& shared_;
#else
  int member_;
#endif
};

#ifndef SAMPAN_CUDA_HOST
template <class Work>
__global__ __launch_bounds__(kMostThreads) void run_teams(const __grid_constant__ Teams teams,
                                                          const __grid_constant__ Work work) {
  const auto block = static_cast<int>(blockIdx.x);
  Team team(teams, block / teams.blocks, block % teams.blocks);
  work(team);
}
#endif

// Queues work(team) for each team, in no particular order.
template <class Work>
void launch_teams(Teams teams, Work work) {
  CudaGpu& gpu = selected_gpu();
  const Index blocks = Index{teams.count} * teams.blocks;
  expect(teams.size.shared_bytes <= gpu.limits().shared_bytes &&
             (teams.blocks == 1 || blocks <= gpu.limits().processors),
         "blocks that wait for each other fit the GPU");
  gpu.launch_joined();
#ifdef SAMPAN_CUDA_HOST
  driver::enqueue([=] {
    for (int number = teams.count - 1; number >= 0; --number) {
      std::vector shared(teams.blocks, std::vector<char>(teams.size.shared_bytes, -1));
      Team team(teams, number, shared);
      work(team);
    }
  });
#else
  start(run_teams<Work>, {blocks, teams.size.threads, teams.size.shared_bytes, teams.blocks > 1},
        teams, work);
#endif
}

}  // namespace sampan::cuda
