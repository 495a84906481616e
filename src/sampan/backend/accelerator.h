#pragma once

// The engine's hold on GPUs: which ones a run may use, which one a thread is working on, and moving
// arrays between them and the host.

#include <map>
#include <vector>

#include "sampan/backend/device.h"
#include "sampan/base/buffer.h"

namespace sampan {

// A GPU with its kernels. It is never destroyed.
class Accelerator final : public DeviceMemory {
 public:
  Accelerator(const GpuModule& module, Gpu& gpu) : module_(&module), gpu_(&gpu) {}

  const GpuModule& kernels() const { return *module_; }
  Gpu& gpu() const { return *gpu_; }

  void* allocate(std::size_t bytes, const void* host_items) const override;
  void release(void* block) const noexcept override { gpu_->release(block); }
  void fill(Real* items, Index count, Real item) const override;

 private:
  const GpuModule* module_;
  Gpu* gpu_;
};

struct Devices {
  std::vector<const Accelerator*> gpus;  // at least one; the first holds what is trained
  bool places_layers = false;            // whether layers whose `device` is -1 run on the CPU
  GpuPrecision precision = GpuPrecision::kFloat32;
};

// What new trainers and inferences use; null, as at first, for the CPU. The caller of
// choose_devices keeps them alive for good.
const Devices* chosen_devices();
void choose_devices(const Devices* devices);
// The bytes that values take on the chosen GPUs.
Index live_gpu_bytes();

// While one lives, its thread works on that GPU, or on the host if it is null: new arrays of reals
// lie there, active_backend() runs there, and a GPU's work is not split among threads.
class DeviceScope {
 public:
  explicit DeviceScope(const Accelerator* gpu);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  const Accelerator* outer_;
};

struct HostScope : DeviceScope {
  HostScope() : DeviceScope(nullptr) {}
};

// Lets a GPU run many of this thread's kernel calls as one launch, which starts no later than this
// ends. With a null GPU it does nothing.
class JoinedLaunches {
 public:
  explicit JoinedLaunches(const Accelerator* gpu) : gpu_(gpu) {}
  ~JoinedLaunches() noexcept(false);
  JoinedLaunches(const JoinedLaunches&) = delete;
  JoinedLaunches& operator=(const JoinedLaunches&) = delete;

  // For the calls from now on.
  void promise(Joining joining) const {
    if (gpu_ != nullptr) gpu_->kernels().set_joining(joining);
  }

 private:
  const Accelerator* gpu_;
};

// Brings several arrays to the host with one wait for each GPU.
class Downloads {
 public:
  // The result is filled by finish().
  template <class T>
  Array<T> add(const Array<T>& array) {
    const Accelerator* gpu = static_cast<const Accelerator*>(array.memory());
    if (gpu == nullptr) return array;
    Array<T> copy(array.size(), nullptr);
    copies_[gpu].push_back({copy.data(), array.data(), array.size() * sizeof(T)});
    return copy;
  }

  // The arrays that were added, and their copies, must still be alive.
  void finish() const {
    for (const auto& [gpu, copies] : copies_) gpu->gpu().download_all(copies);
  }

 private:
  std::map<const Accelerator*, std::vector<Download>> copies_;
};

// Of several arrays together.
struct Magnitudes {
  double largest = 0;  // infinite if one has a NaN
  double norm = 0;
};

// Finds them on a GPU, with launches and a download that do not grow with the number of arrays.
class Measurement {
 public:
  // Only the first `in_norm` arrays count in the norm.
  Measurement(const Accelerator* gpu, std::span<const std::span<const Real>> arrays, Index in_norm,
              Downloads& downloads);

  // Once the downloads are finished.
  Magnitudes result() const;

 private:
  Array<double> on_gpu_;
  Array<double> on_host_;
};

inline const Accelerator* active_gpu() { return static_cast<const Accelerator*>(active_memory()); }
const Backend& active_backend();

// Null for an array on the host.
template <class T>
const Accelerator* gpu_of(const Array<T>& array) {
  return static_cast<const Accelerator*>(array.memory());
}

// The array itself if it lies there already, and else a copy. A null GPU is the host.
template <class T>
Array<T> moved_to(const Accelerator* gpu, const Array<T>& array) {
  const Accelerator* source = gpu_of(array);
  if (source == gpu || !array.allocated()) return array;
  if (source == nullptr) return Array<T>(array.size(), gpu, array.data());
  Array<T> moved(array.size(), gpu);
  const std::size_t bytes = array.size() * sizeof(T);
  if (gpu == nullptr) {
    source->gpu().download(moved.data(), array.data(), bytes);
  } else {
    gpu->gpu().copy_from(source->gpu(), moved.data(), array.data(), bytes);
  }
  return moved;
}

template <class T>
Array<T> to_host(const Array<T>& array) {
  return moved_to(nullptr, array);
}

template <class T>
Array<T> to_active_memory(const Array<T>& array) {
  return moved_to(active_gpu(), array);
}

// std::copy_n and std::fill_n for memory of the active device.
template <class T>
void copy_numbers(const T* from, Index count, T* to) {
  if (const Accelerator* gpu = active_gpu()) {
    if (count > 0) gpu->gpu().copy(to, from, count * sizeof(T));
  } else {
    std::copy_n(from, count, to);
  }
}
void fill_reals(Real* items, Index count, Real item);
// From the host to the active device.
void put_reals(std::span<const Real> from, Real* to);

}  // namespace sampan
