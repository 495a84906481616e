#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

#include "sampan/base/types.h"

namespace sampan {

enum class Device : char { kCpu };

// AddressSanitizer sees misuse only of blocks that have their exact size and are really freed.
#if defined(__SANITIZE_ADDRESS__)
constexpr bool kBuffersAreCached = false;
#elif defined(__has_feature)
constexpr bool kBuffersAreCached = !__has_feature(address_sanitizer);
#else
constexpr bool kBuffersAreCached = true;
#endif

// Uninitialised memory aligned to 64 bytes. It comes from, and returns to, a bounded cache of size
// classes, so a steady-state step asks the system for nothing. Thread-safe and fork-safe.
class Buffer {
 public:
  // Throws MemoryError, giving the bytes, if count * item_bytes overflows or cannot be had.
  Buffer(Index count, std::size_t item_bytes, Device device = Device::kCpu);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  void* data() const { return data_; }
  Device device() const { return device_; }

 private:
  void* data_ = nullptr;
  std::size_t capacity_ = 0;
  Device device_;
};

struct MemoryStatistics {
  Index live_bytes = 0;
  Index peak_bytes = 0;
  Index cached_bytes = 0;
  Index system_allocations = 0;
};

MemoryStatistics memory_statistics();

// rows * width, or a MemoryError if that overflows.
Index checked_product(Index rows, Index width);

// A shared view of part of a Buffer. Copies refer to the same items.
template <class T>
class Array {
 public:
  Array() = default;
  explicit Array(Index size)
      : buffer_(std::make_shared<Buffer>(size, sizeof(T))),
        data_(static_cast<T*>(buffer_->data())),
        size_(size) {}

  static Array filled(Index size, T item) {
    Array array(size);
    std::fill_n(array.data_, size, item);
    return array;
  }

  static Array copy_of(std::span<const T> items) {
    Array array(static_cast<Index>(items.size()));
    std::copy(items.begin(), items.end(), array.data_);
    return array;
  }

  T* data() const { return data_; }
  Index size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](Index i) const { return data_[i]; }

  bool allocated() const { return buffer_ != nullptr; }
  // Whether nothing else refers to the buffer, so that it may be overwritten.
  bool unique() const { return buffer_.use_count() == 1; }

  Array slice(Range range) const {
    Array part = *this;
    part.data_ += range.begin;
    part.size_ = range.size();
    return part;
  }

 private:
  std::shared_ptr<Buffer> buffer_;
  T* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace sampan
