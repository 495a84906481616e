#include "sampan/backend/cuda/gpu.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "sampan/backend/cuda/driver.h"
#include "sampan/base/error.h"

namespace sampan::cuda {
namespace {

using driver::Direction;
using driver::Stream;

thread_local Gpu* selected = nullptr;

// Lets a call act on another device than the thread's own.
class DeviceScope {
 public:
  explicit DeviceScope(int id) { driver::set_device(id); }
  ~DeviceScope() {
    try {
      if (selected != nullptr) driver::set_device(selected->id());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the device's next call reports it.
    }
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
};

// Only a copy from pinned memory lets the host go on. A part of the ring is filled again once the
// stream has passed the copies from it.
class PinnedRing {
 public:
  PinnedRing(Stream stream, std::size_t part_bytes)
      : stream_(stream),
        part_bytes_(part_bytes),
        memory_(static_cast<char*>(driver::allocate_pinned(kParts * part_bytes))) {
    for (driver::Event*& event : drained_) event = driver::make_event();
  }

  void upload(void* device, const void* host, std::size_t bytes) {
    for (std::size_t done = 0; done < bytes;) {
      if (used_ == part_bytes_) advance();
      const std::size_t piece = std::min(bytes - done, part_bytes_ - used_);
      char* const pinned = memory_ + (part_ * part_bytes_) + used_;
      std::memcpy(pinned, static_cast<const char*>(host) + done, piece);
      driver::copy(static_cast<char*>(device) + done, pinned, piece, Direction::kToDevice, stream_);
      used_ += (piece + kAlignment - 1) / kAlignment * kAlignment;
      done += piece;
    }
  }

 private:
  static constexpr std::size_t kParts = 4;
  static constexpr std::size_t kAlignment = 64;

  void advance() {
    driver::record(drained_[part_], stream_);
    driver::wait_on_host(drained_[(part_ + 1) % kParts]);
    part_ = (part_ + 1) % kParts;
    used_ = 0;
  }

  Stream stream_;
  std::size_t part_bytes_;
  char* memory_;
  std::array<driver::Event*, kParts> drained_{};
  std::size_t part_ = 0;
  std::size_t used_ = 0;
};

class StreamGpu final : public Gpu {
 public:
  // The driver has started the device, and it is the thread's.
  explicit StreamGpu(int id) : id_(id), name_(driver::device_name()) {}

  int id() const override { return id_; }
  std::string name() const override { return name_; }

  void select() override {
    driver::set_device(id_);
    selected = this;
  }

  void* allocate(std::size_t bytes) override {
    const DeviceScope scope(id_);
    return allocate_on(Stream::kWork, bytes);
  }

  void* allocate_copy(const void* host, std::size_t bytes) override {
    const DeviceScope scope(id_);
    // From the work stream, the block would be usable only after all that is queued there.
    void* const block = allocate_on(Stream::kInput, bytes);
    const std::lock_guard lock(input_mutex_);
    input_ring_.upload(block, host, bytes);
    driver::record(input_arrived_, Stream::kInput);
    driver::wait_on_work_stream(input_arrived_);
    return block;
  }

  void release(void* block) noexcept override {
    try {
      if (!forget(block)) return;
      const DeviceScope scope(id_);
      driver::release(block);
    } catch (...) {  // NOLINT(bugprone-empty-catch): the device failed, or exit has begun.
    }
  }

  Index live_bytes() const override {
    const std::lock_guard lock(blocks_mutex_);
    return live_bytes_;
  }

  void upload(void* device, const void* host, std::size_t bytes) override {
    const DeviceScope scope(id_);
    const std::lock_guard lock(work_mutex_);
    work_ring_.upload(device, host, bytes);
  }

  void download(void* host, const void* device, std::size_t bytes) override {
    if (bytes == 0) return;
    const DeviceScope scope(id_);
    driver::copy(host, device, bytes, Direction::kToHost, Stream::kWork);
    driver::synchronize();
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes == 0) return;
    const DeviceScope scope(id_);
    driver::copy(to, from, bytes, Direction::kWithinDevice, Stream::kWork);
  }

  void copy_from(Gpu& source, void* to, const void* from, std::size_t bytes) override {
    if (&source == this || bytes == 0) return copy(to, from, bytes);
    auto& other = static_cast<StreamGpu&>(source);
    const DeviceScope scope(id_);
    const std::scoped_lock lock(work_mutex_, other.work_mutex_);
    follow(other);
    driver::copy_from_device(other.id_, to, from, bytes);
    // The source must not overwrite or free its block before the copy has run.
    other.follow(*this);
  }

  void zero(void* device, std::size_t bytes) override {
    if (bytes == 0) return;
    const DeviceScope scope(id_);
    driver::zero(device, bytes);
  }

  void synchronize() override {
    const DeviceScope scope(id_);
    driver::synchronize();
  }

 private:
  void* allocate_on(Stream stream, std::size_t bytes) {
    const std::size_t asked = std::max<std::size_t>(bytes, 1);
    void* const block = driver::allocate(asked, stream);
    if (block == nullptr) {
      throw MemoryError(text("GPU ", id_, " (", name_, ") has no room for ", std::to_string(bytes),
                             " more bytes, with ", live_bytes(),
                             " in use. Try a smaller batch, or more GPUs"));
    }
    const std::lock_guard lock(blocks_mutex_);
    blocks_.emplace(block, bytes);
    live_bytes_ += static_cast<Index>(bytes);
    return block;
  }

  bool forget(void* block) {
    const std::lock_guard lock(blocks_mutex_);
    const auto known = blocks_.extract(block);
    if (known) live_bytes_ -= known.mapped();
    return !known.empty();
  }

  // Later work here waits for what is queued there. Leaves this device as the driver's.
  void follow(const StreamGpu& other) const {
    driver::set_device(other.id_);
    driver::record(other.reached_, Stream::kWork);
    driver::set_device(id_);
    driver::wait_on_work_stream(other.reached_);
  }

  int id_;
  std::string name_;

  mutable std::mutex blocks_mutex_;
  std::unordered_map<void*, Index> blocks_;
  Index live_bytes_ = 0;

  std::mutex work_mutex_;
  PinnedRing work_ring_{Stream::kWork, std::size_t{2} << 20};
  driver::Event* reached_ = driver::make_event();

  std::mutex input_mutex_;
  PinnedRing input_ring_{Stream::kInput, std::size_t{4} << 20};
  driver::Event* input_arrived_ = driver::make_event();
};

}  // namespace

Gpu& open_gpu(int id) {
  // Never destroyed, so that buffers can be released during static destruction.
  static auto& gpus = *new std::map<int, StreamGpu>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const auto found = gpus.find(id); found != gpus.end()) return found->second;
  const int count = driver::device_count();
  if (id < 0 || id >= count) {
    throw Error(text("there is no GPU ", id, ": this machine has ", count, ", numbered from 0"));
  }
  const DeviceScope scope(id);
  driver::start_device();
  return gpus.try_emplace(id, id).first->second;
}

Gpu& selected_gpu() {
  expect(selected != nullptr, "a thread selects a GPU before it calls a kernel");
  return *selected;
}

void all_reduce(std::span<Gpu* const> gpus, std::span<Real* const> arrays, Index count) {
  expect(gpus.size() == arrays.size(), "an all-reduce has an array for each GPU");
  if (gpus.size() < 2 || count == 0) return;
  std::vector<int> ids;
  for (const Gpu* gpu : gpus) {
    expect(std::ranges::count(ids, gpu->id()) == 0, "the GPUs of an all-reduce are distinct");
    ids.push_back(gpu->id());
  }
  const DeviceScope scope(ids[0]);
  driver::all_reduce(ids, arrays, count);
}

std::size_t bytes_of(Index count, std::size_t item_bytes) {
  std::size_t bytes = 0;
  if (count < 0 || __builtin_mul_overflow(count, item_bytes, &bytes)) {
    throw MemoryError(text("no GPU has room for ", count, " items of ", item_bytes, " bytes"));
  }
  return bytes;
}

}  // namespace sampan::cuda
