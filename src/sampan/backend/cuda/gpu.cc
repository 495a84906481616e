#include "sampan/backend/cuda/gpu.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "sampan/base/error.h"

namespace sampan::cuda {
namespace {

using driver::Direction;

constexpr std::size_t kLandingBytes = std::size_t{8} << 20;

thread_local CudaGpu* selected = nullptr;

// Lets a call act on another device than the thread's own.
class DeviceScope {
 public:
  explicit DeviceScope(int id) : id_(id) { driver::set_device(id); }
  ~DeviceScope() {
    try {
      if (selected != nullptr && selected->id() != id_) driver::set_device(selected->id());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the device's next call reports it.
    }
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int id_;
};

}  // namespace

// While one lives, the thread has the device to itself, and all earlier calls have been launched.
class CudaGpu::Turn {
 public:
  explicit Turn(CudaGpu& gpu) : lock_(gpu.mutex_), scope_(gpu.id_), outer_{selected} {
    selected = &gpu;
    if (const std::unique_ptr<JoinedCalls> calls = std::move(gpu.joined_)) {
      const Holding holding(gpu);
      calls->launch();
    }
    if (gpu.has_waiting_calls()) return;
    for (void* const block : std::exchange(gpu.released_, {})) gpu.blocks_.give_back(block);
  }

 private:
  struct Selection {
    ~Selection() { selected = gpu; }
    CudaGpu* gpu;
  };

  std::lock_guard<std::recursive_mutex> lock_;
  DeviceScope scope_;
  Selection outer_;
};

CudaGpu::CudaGpu(int id)
    : id_(id), landing_(static_cast<char*>(driver::allocate_pinned(kLandingBytes))) {}

void CudaGpu::select() {
  driver::set_device(id_);
  selected = this;
}

void* CudaGpu::take_block(std::size_t bytes) {
  if (void* const block = blocks_.take(bytes)) return block;
  const Turn turn(*this);  // which may set blocks free
  if (void* const block = blocks_.take(bytes)) return block;
  if (void* const block = blocks_.take_new(bytes)) return block;
  throw MemoryError(text("GPU ", id_, " (", name_, ") has no room for ", std::to_string(bytes),
                         " more bytes, with ", live_bytes_,
                         " in use. Try a smaller batch, or more GPUs"));
}

void CudaGpu::give_back(void* block) {
  has_waiting_calls() ? released_.push_back(block) : blocks_.give_back(block);
}

void* CudaGpu::allocate(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  void* const block = take_block(bytes);
  live_bytes_ += static_cast<Index>(bytes);
  return block;
}

void* CudaGpu::allocate_copy(const void* host, std::size_t bytes) {
  void* const block = allocate(bytes);
  upload(block, host, bytes);
  return block;
}

void CudaGpu::release(void* block) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    live_bytes_ -= static_cast<Index>(blocks_.bytes_of(block));
    give_back(block);
  } catch (...) {  // NOLINT(bugprone-empty-catch): without memory on the host, the block is lost.
  }
}

Index CudaGpu::live_bytes() const {
  const std::lock_guard lock(mutex_);
  return live_bytes_;
}

std::shared_ptr<const void> CudaGpu::stage(const void* host, std::size_t bytes) {
  if (bytes == 0) return nullptr;
  const std::lock_guard lock(mutex_);
  return staged_.get({static_cast<const char*>(host), bytes}, [&] {
    std::shared_ptr<void> block(take_block(bytes), [this](void* unused) {
      const std::lock_guard again(mutex_);
      give_back(unused);
    });
    upload(block.get(), host, bytes);
    return block;
  });
}

void CudaGpu::upload(void* device, const void* host, std::size_t bytes) {
  if (bytes == 0) return;
  const Turn turn(*this);
  ring_.upload(device, host, bytes);
}

void CudaGpu::download_all(std::span<const Download> copies) {
  const Turn turn(*this);
  std::vector<Download> landed;
  std::size_t used = 0;
  const auto deliver = [&] {
    synchronize();
    for (const Download& piece : landed) std::memcpy(piece.host, piece.device, piece.bytes);
    landed.clear();
    used = 0;
  };
  for (const Download& copy : copies) {
    for (std::size_t done = 0; done < copy.bytes;) {
      if (used == kLandingBytes) deliver();
      const std::size_t piece = std::min(copy.bytes - done, kLandingBytes - used);
      driver::copy(landing_ + used, static_cast<const char*>(copy.device) + done, piece,
                   Direction::kToHost);
      landed.push_back({static_cast<char*>(copy.host) + done, landing_ + used, piece});
      used += piece;
      done += piece;
    }
  }
  if (!landed.empty()) deliver();
}

void CudaGpu::copy(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  const Turn turn(*this);
  driver::copy(to, from, bytes, Direction::kWithinDevice);
}

void CudaGpu::copy_from(Gpu& source, void* to, const void* from, std::size_t bytes) {
  if (&source == this || bytes == 0) return copy(to, from, bytes);
  auto& other = static_cast<CudaGpu&>(source);
  const std::scoped_lock lock(mutex_, other.mutex_);
  other.launch_joined();
  const Turn turn(*this);
  follow(other);
  driver::copy_from_device(other.id_, to, from, bytes);
  // The source must not overwrite its block before the copy has run.
  other.follow(*this);
  driver::set_device(id_);
}

void CudaGpu::zero(void* device, std::size_t bytes) {
  if (bytes == 0) return;
  const Turn turn(*this);
  driver::zero(device, bytes);
}

void CudaGpu::synchronize() {
  const Turn turn(*this);
  driver::synchronize();
  ring_.restart();
  staged_.age();
}

void CudaGpu::launch_joined() {
  const std::lock_guard lock(mutex_);
  if (joined_) const Turn turn(*this);
}

void CudaGpu::follow(const CudaGpu& other) const {
  driver::set_device(other.id_);
  driver::record(other.reached_);
  driver::set_device(id_);
  driver::wait_on_stream(other.reached_);
}

Gpu& open_gpu(int id) {
  // Never destroyed, so that buffers can be released during static destruction.
  static auto& gpus = *new std::map<int, CudaGpu>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const auto found = gpus.find(id); found != gpus.end()) return found->second;
  const int count = driver::device_count();
  if (id < 0 || id >= count) {
    throw Error(text("there is no GPU ", id, ": this machine has ", count, ", numbered from 0"));
  }
  const DeviceScope scope(id);
  return gpus.try_emplace(id, id).first->second;
}

CudaGpu& selected_gpu() {
  expect(selected != nullptr, "a thread selects a GPU before it calls a kernel");
  return *selected;
}

void all_reduce(std::span<Gpu* const> gpus, std::span<Real* const> arrays, Index count) {
  expect(gpus.size() == arrays.size(), "an all-reduce has an array for each GPU");
  if (gpus.size() < 2 || count == 0) return;
  std::vector<int> ids;
  for (Gpu* gpu : gpus) {
    expect(std::ranges::count(ids, gpu->id()) == 0, "the GPUs of an all-reduce are distinct");
    ids.push_back(gpu->id());
    gpu->launch_joined();
  }
  const DeviceScope scope(ids[0]);
  driver::all_reduce(ids, arrays, count);
  driver::set_device(ids[0]);
}

ThreadSettings& thread_settings() {
  thread_local ThreadSettings settings;
  return settings;
}

}  // namespace sampan::cuda
