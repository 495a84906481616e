#pragma once

// What the engine gets from the CUDA module, which it loads only when a GPU is asked for.

#include <cstddef>
#include <span>
#include <string>

#include "sampan/backend/backend.h"

namespace sampan {

// What the factors of matmuls and convolutions may be rounded to. Sums are always float32.
enum class GpuPrecision : char { kFloat32, kTf32, kBfloat16 };

// What a thread promises of its next kernel calls, so that many of them can share a launch.
enum class Joining : char {
  kNone,
  // Row or query i of each call is sample i of a scan's step, and depends on no other sample.
  kSamples,
  // They are those of UpdateKernels for one step. An element may be copied, updated and summed, in
  // that order and once each.
  kUpdates,
};

struct Download {
  void* host;
  const void* device;
  std::size_t bytes;
};

// One device. All work on it is queued on one stream, in the order of the calls. Any thread may
// call. Failures are thrown as Error, possibly by a later call than the one that queued the work.
class Gpu {
 public:
  Gpu() = default;
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  virtual int id() const = 0;
  virtual std::string name() const = 0;
  // The calling thread's kernels run on this device from now on.
  virtual void select() = 0;

  // Uninitialised, aligned to 64 bytes, never null, and from a cache. Throws MemoryError, giving
  // the bytes.
  virtual void* allocate(std::size_t bytes) = 0;
  // A new block with a copy of host memory.
  virtual void* allocate_copy(const void* host, std::size_t bytes) = 0;
  // Queued work may still use the block.
  virtual void release(void* block) noexcept = 0;
  virtual Index live_bytes() const = 0;

  // `host` may be overwritten as soon as this returns.
  virtual void upload(void* device, const void* host, std::size_t bytes) = 0;
  // Waits for the queued work, and only once unless the copies are large.
  virtual void download_all(std::span<const Download> copies) = 0;
  void download(void* host, const void* device, std::size_t bytes) {
    const Download only{host, device, bytes};
    download_all({&only, 1});
  }
  // Within this device. The two must not overlap.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  // From another device, in the order of both streams.
  virtual void copy_from(Gpu& source, void* to, const void* from, std::size_t bytes) = 0;
  virtual void zero(void* device, std::size_t bytes) = 0;
  // Starts the calls that were held back to be joined. Any other work does so too.
  virtual void launch_joined() = 0;
  virtual void synchronize() = 0;

 protected:
  ~Gpu() = default;
};

// Kernels run on the selected device. Those that return a number or write ids wait for it, and the
// others only queue work. The same call gives the same bits, but unlike on the CPU, a row's
// rounding may depend on how many rows the call has.
struct GpuModule {
  // The module and the engine must come from the same source and have the same Real.
  static constexpr int kVersion = 5;
  int version;
  int real_bytes;
  // Whether this is the emulator, which tests use in place of a GPU.
  bool emulated;

  // Throws Error, giving the reason, if there is no driver or no device.
  int (*count)();
  // The same object for the same id; it is never destroyed. Throws Error for an unknown id.
  Gpu& (*open)(int id);
  // Sets each device's array to the sum of all, in the order of each device's stream.
  void (*all_reduce)(std::span<Gpu* const> gpus, std::span<Real* const> arrays, Index count);
  // These two hold for the calling thread.
  void (*set_precision)(GpuPrecision precision);
  void (*set_joining)(Joining joining);
  // Queues, in two launches at most: out[0] = the largest magnitude in all arrays, infinite if one
  // has a NaN, and out[1] = the sum of the squares in the first `squared` of them.
  void (*measure)(std::span<const std::span<const Real>> arrays, Index squared, double* out);
  // Nested ranges of the calling thread, for NVIDIA's profilers.
  void (*push_range)(const char* name);
  void (*pop_range)();

  Backend backend;
};

// The module's only symbol.
constexpr const char* kGpuModuleEntry = "sampan_gpu_module";
using GpuModuleEntry = const GpuModule* (*)();

}  // namespace sampan
