#pragma once

// All calls of the CUDA runtime, cuBLAS, NCCL and NVTX. nvidia/ makes them, and emulator/ imitates
// them. They act on the calling thread's device and its one stream, and throw Error when they fail.

#include <functional>
#include <span>
#include <string>

#include "sampan/backend/cuda/view.h"
#include "sampan/backend/device.h"

namespace sampan::cuda::driver {

enum class Direction : char { kToDevice, kToHost, kWithinDevice };

struct Limits {
  int processors = 0;
  int shared_bytes = 0;  // the most that a block may ask for
};

// Throws if there is none.
int device_count();
void set_device(int id);
// Creates the device's stream and handles. Called once, before the functions below.
Limits start_device();
std::string device_name();

// Both in the stream's order. Null if the device has too little memory.
void* allocate(std::size_t bytes);
void release(void* block);
void* allocate_pinned(std::size_t bytes);

// Only queues the copy, so host memory must be pinned, and stay as it is until the stream has
// passed it.
void copy(void* to, const void* from, std::size_t bytes, Direction direction);
void copy_from_device(int source, void* to, const void* from, std::size_t bytes);
void zero(void* device, std::size_t bytes);
void synchronize();

// A point in the stream of the device that made it. One that was never recorded has passed.
struct Event;
Event* make_event();
void record(Event* event);
void wait_on_host(Event* event);
// Later work waits for the point that the event has now. It may be another device's.
void wait_on_stream(Event* event);

#ifdef SAMPAN_CUDA_HOST
void enqueue(std::function<void()> work);
// A block is used for many arrays in turn, and the emulator holds each to its own size.
void begin_use(int device, void* block, std::size_t bytes);
void end_use(int device, void* block);
#else
struct Grid {
  Index blocks = 0;
  int threads = 0;
  Index shared_bytes = 0;
  bool cooperative = false;  // all blocks run at once, so that they can wait for each other
};

void launch(const void* kernel, const Grid& grid, void** arguments);
inline void begin_use(int /*device*/, void* /*block*/, std::size_t /*bytes*/) {}
inline void end_use(int /*device*/, void* /*block*/) {}
#endif

// BLAS's gemm, in column-major order: c [m x n] = op(a) [m x k] * op(b) [k x n] + beta * c. With
// beta 0, c is not read. A leading dimension is at least the rows of its matrix as it is stored.
struct Gemm {
  bool transpose_a = false;
  bool transpose_b = false;
  Index m = 0;
  Index n = 0;
  Index k = 0;
  Numbers a;
  Index lda = 0;
  Numbers b;
  Index ldb = 0;
  Real beta = 0;
  Out c;
  Index ldc = 0;
  GpuPrecision precision = GpuPrecision::kFloat32;  // with kBfloat16, a and b are halves
};

void gemm(const Gemm& call);

// The devices are distinct. It may change the calling thread's device.
void all_reduce(std::span<const int> devices, std::span<Real* const> arrays, Index count);

void push_range(const char* name);
void pop_range();

}  // namespace sampan::cuda::driver
