#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "sampan/backend/cuda/driver.h"

namespace sampan::cuda {

// Only a copy from pinned memory lets the host go on. A part of the ring is filled again once the
// stream has passed the copies from it.
class PinnedRing {
 public:
  PinnedRing() : memory_(static_cast<char*>(driver::allocate_pinned(kParts * kPartBytes))) {
    for (driver::Event*& event : drained_) event = driver::make_event();
  }

  void upload(void* device, const void* host, std::size_t bytes) {
    if (bytes <= kPartBytes && used_ + bytes > kPartBytes) advance();  // to keep it in one piece
    for (std::size_t done = 0; done < bytes;) {
      if (used_ == kPartBytes) advance();
      const std::size_t piece = std::min(bytes - done, kPartBytes - used_);
      char* const pinned = memory_ + (part_ * kPartBytes) + used_;
      std::memcpy(pinned, static_cast<const char*>(host) + done, piece);
      driver::copy(static_cast<char*>(device) + done, pinned, piece, driver::Direction::kToDevice);
      used_ += (piece + kAlignment - 1) / kAlignment * kAlignment;
      done += piece;
    }
  }

  // The stream has passed all copies, so memory that is still in the CPU's cache can serve again.
  void restart() { part_ = used_ = 0; }

 private:
  static constexpr std::size_t kParts = 4;
  static constexpr std::size_t kPartBytes = std::size_t{4} << 20;
  static constexpr std::size_t kAlignment = 64;

  void advance() {
    driver::record(drained_[part_]);
    driver::wait_on_host(drained_[(part_ + 1) % kParts]);
    part_ = (part_ + 1) % kParts;
    used_ = 0;
  }

  char* memory_;
  std::array<driver::Event*, kParts> drained_{};
  std::size_t part_ = 0;
  std::size_t used_ = 0;
};

}  // namespace sampan::cuda
