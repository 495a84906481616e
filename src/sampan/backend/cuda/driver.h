#pragma once

// All calls of the CUDA runtime, cuBLAS, NCCL and NVTX. nvidia/ makes them, and host/ imitates
// them. They act on the calling thread's device, and throw Error when they fail.

#include <functional>
#include <span>
#include <string>

#include "sampan/backend/cuda/view.h"

struct CUstream_st;

namespace sampan::cuda::driver {

// Everything runs on the work stream but the copies of inputs.
enum class Stream : char { kWork, kInput };
enum class Direction : char { kToDevice, kToHost, kWithinDevice };

// Throws if there is none.
int device_count();
void set_device(int id);
// Creates the device's streams and handles. Called once, before the functions below.
void start_device();
std::string device_name();

// Usable in that stream's order. Null if the device has too little memory.
void* allocate(std::size_t bytes, Stream stream);
// In the order of the work stream.
void release(void* block);
void* allocate_pinned(std::size_t bytes);

// Only queues the copy, so host memory must stay as it is until the stream has passed it.
void copy(void* to, const void* from, std::size_t bytes, Direction direction, Stream stream);
void copy_from_device(int source, void* to, const void* from, std::size_t bytes);
void zero(void* device, std::size_t bytes);
void synchronize();

// A point in a stream of the device that made it. One that was never recorded has passed.
struct Event;
Event* make_event();
void record(Event* event, Stream stream);
void wait_on_host(Event* event);
// Later work waits for the point that the event has now. It may be another device's.
void wait_on_work_stream(Event* event);

#ifdef SAMPAN_CUDA_HOST
void enqueue(std::function<void()> work);
#else
CUstream_st* work_stream();
#endif

// BLAS's gemm, in column-major order: c [m x n] = op(a) [m x k] * op(b) [k x n] + beta * c. With
// beta 0, c is not read. A leading dimension is at least the rows of its matrix as it is stored.
struct Gemm {
  bool transpose_a = false;
  bool transpose_b = false;
  Index m = 0;
  Index n = 0;
  Index k = 0;
  In a;
  Index lda = 0;
  In b;
  Index ldb = 0;
  Real beta = 0;
  Out c;
  Index ldc = 0;
};

void gemm(const Gemm& call);

// The devices are distinct. It may change the calling thread's device.
void all_reduce(std::span<const int> devices, std::span<Real* const> arrays, Index count);

void push_range(const char* name);
void pop_range();

}  // namespace sampan::cuda::driver
