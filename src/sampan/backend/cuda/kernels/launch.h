#pragma once

// How simple kernels are written: functors of one index. block.h has those whose threads cooperate.

#include <limits>

#include "sampan/backend/cuda/driver.h"
#include "sampan/backend/cuda/scratch.h"

// For a loop whose loads are independent, so that they wait for memory together.
#ifdef __CUDA_ARCH__
#define SAMPAN_UNROLL _Pragma("unroll 4")
#else
#define SAMPAN_UNROLL
#endif

namespace sampan::cuda {

constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
constexpr int kWarp = 32;
constexpr int kThreads = 256;

// By value: std::min takes addresses, which would move a kernel's arguments to local memory.
template <class T>
constexpr T least(T a, T b) {
  return b < a ? b : a;
}

#ifndef SAMPAN_CUDA_HOST
template <class Work>
__global__ void run_items(Index count, const __grid_constant__ Work work) {
  const Index i = (Index{blockIdx.x} * blockDim.x) + threadIdx.x;
  if (i < count) work(i);
}

template <class... Parameters>
void start(void (*kernel)(Parameters...), const driver::Grid& grid,
           const std::type_identity_t<Parameters>&... arguments) {
  std::array<const void*, sizeof...(Parameters)> addresses{&arguments...};
  driver::launch(reinterpret_cast<const void*>(kernel), grid, const_cast<void**>(addresses.data()));
}
#endif

// Queues work(i) for every i below `count`, in no particular order.
template <class Work>
void launch(Index count, Work work) {
  if (count <= 0) return;
  selected_gpu().launch_joined();
#ifdef SAMPAN_CUDA_HOST
  // Backwards, so that a kernel that counts on the natural order fails its test.
  driver::enqueue([=] {
    for (Index i = count - 1; i >= 0; --i) work(i);
  });
#else
  start(run_items<Work>, {divide_up(count, kThreads), kThreads}, count, work);
#endif
}

// Queues work(row, column).
template <class Work>
void launch(Index rows, Index width, Work work) {
  launch(rows * width, [=] SAMPAN_SHARED(Index i) { work(i / width, i % width); });
}

inline void fill(Out items, Index count, Real item) {
  launch(count, [=] SAMPAN_SHARED(Index i) { items[i] = item; });
}

// Turns into the pointer that a kernel table wants, for a function that takes views in place of
// device addresses.
template <auto kFunction>
struct Entry {
  template <class Result, class... Arguments>
  using Pointer = Result (*)(Arguments...);

  template <class Result, class... Arguments>
  static Result call(Arguments... arguments) {
    return kFunction(arguments...);
  }

  template <class Result, class... Arguments>
  operator Pointer<Result, Arguments...>() const {
    return &call<Result, Arguments...>;
  }
};

}  // namespace sampan::cuda
