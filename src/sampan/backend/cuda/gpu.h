#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "sampan/backend/cuda/block_cache.h"
#include "sampan/backend/cuda/driver.h"
#include "sampan/backend/cuda/pinned_ring.h"
#include "sampan/backend/cuda/upload_cache.h"

namespace sampan::cuda {

// Kernel calls that wait to be launched as one.
class JoinedCalls {
 public:
  virtual ~JoinedCalls() = default;
  // On the selected device.
  virtual void launch() = 0;
};

class CudaGpu final : public Gpu {
 public:
  // The device is the driver's.
  explicit CudaGpu(int id);

  int id() const override { return id_; }
  std::string name() const override { return name_; }
  const driver::Limits& limits() const { return limits_; }
  void select() override;

  void* allocate(std::size_t bytes) override;
  void* allocate_copy(const void* host, std::size_t bytes) override;
  void release(void* block) noexcept override;
  Index live_bytes() const override;
  // A copy that is never written, and may be one that is there already.
  std::shared_ptr<const void> stage(const void* host, std::size_t bytes);

  void upload(void* device, const void* host, std::size_t bytes) override;
  void download_all(std::span<const Download> copies) override;
  void copy(void* to, const void* from, std::size_t bytes) override;
  void copy_from(Gpu& source, void* to, const void* from, std::size_t bytes) override;
  void zero(void* device, std::size_t bytes) override;
  void synchronize() override;

  void launch_joined() override;
  // Calls add(calls) with the waiting calls, after launching any that are of another type.
  template <class Calls, class Add>
  void join(const Add& add) {
    const std::lock_guard lock(mutex_);
    if (dynamic_cast<Calls*>(joined_.get()) == nullptr) launch_joined();
    const Holding holding(*this);
    std::unique_ptr<JoinedCalls> calls = joined_ ? std::move(joined_) : std::make_unique<Calls>();
    add(static_cast<Calls&>(*calls));
    joined_ = std::move(calls);
  }

 private:
  class Turn;

  // While one lives, calls that are not in joined_ are yet to be launched.
  class Holding {
   public:
    explicit Holding(CudaGpu& gpu) : count_(++gpu.holdings_) {}
    ~Holding() { --count_; }
    Holding(const Holding&) = delete;
    Holding& operator=(const Holding&) = delete;

   private:
    int& count_;
  };

  bool has_waiting_calls() const { return joined_ != nullptr || holdings_ > 0; }

  void* take_block(std::size_t bytes);
  void give_back(void* block);
  // Later work here waits for what is queued there. Leaves this device as the driver's.
  void follow(const CudaGpu& other) const;

  int id_;
  driver::Limits limits_ = driver::start_device();
  std::string name_ = driver::device_name();

  mutable std::recursive_mutex mutex_;  // guards the rest
  BlockCache blocks_{id_};
  Index live_bytes_ = 0;
  UploadCache staged_;
  PinnedRing ring_;
  char* landing_;  // pinned, for downloads
  driver::Event* reached_ = driver::make_event();
  // They belong to the device, so that no other thread's work can overtake them.
  std::unique_ptr<JoinedCalls> joined_;
  int holdings_ = 0;
  std::vector<void*> released_;  // blocks that waiting calls may still use
};

Gpu& open_gpu(int id);
// The one that the calling thread selected. Throws if there is none.
CudaGpu& selected_gpu();
void all_reduce(std::span<Gpu* const> gpus, std::span<Real* const> arrays, Index count);

struct ThreadSettings {
  GpuPrecision precision = GpuPrecision::kFloat32;
  Joining joining = Joining::kNone;
};

ThreadSettings& thread_settings();

}  // namespace sampan::cuda
