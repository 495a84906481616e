#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>

#include "sampan/base/types.h"

namespace sampan {

// The memory of a GPU, which the host can neither read nor write. Null stands for the host's own.
class DeviceMemory {
 public:
  // With a copy of `host_items`, unless that is null. Throws MemoryError, giving the bytes.
  virtual void* allocate(std::size_t bytes, const void* host_items) const = 0;
  virtual void release(void* block) const noexcept = 0;
  virtual void fill(Real* items, Index count, Real item) const = 0;

 protected:
  ~DeviceMemory() = default;
};

// Where this thread's new arrays of floats lie. Only a DeviceScope sets it.
const DeviceMemory* active_memory();
void set_active_memory(const DeviceMemory* memory);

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
  // It starts as a copy of `host_items`, if those are given.
  Buffer(Index count, std::size_t item_bytes, const DeviceMemory* memory = nullptr,
         const void* host_items = nullptr);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  void* data() const { return data_; }
  const DeviceMemory* memory() const { return memory_; }

 private:
  void* data_ = nullptr;
  std::size_t capacity_ = 0;
  const DeviceMemory* memory_;
};

struct MemoryStatistics {
  Index live_bytes = 0;
  Index peak_bytes = 0;
  Index cached_bytes = 0;
  Index system_allocations = 0;
};

MemoryStatistics memory_statistics();
// Returns the cache to the system, after work that will not come again.
void release_cached_buffers();

// rows * width, or a MemoryError if that overflows.
Index checked_product(Index rows, Index width);

// A shared view of part of a Buffer. Copies refer to the same items.
template <class T>
class Array {
 public:
  Array() = default;
  explicit Array(Index size) : Array(size, usual_memory()) {}
  Array(Index size, const DeviceMemory* memory, const T* host_items = nullptr)
      : buffer_(std::make_shared<Buffer>(size, sizeof(T), memory, host_items)),
        data_(static_cast<T*>(buffer_->data())),
        size_(size) {}

  static Array filled(Index size, T item) {
    Array array(size);
    if constexpr (std::is_same_v<T, Real>) {
      if (const DeviceMemory* memory = array.memory()) {
        memory->fill(array.data_, size, item);
        return array;
      }
    }
    std::fill_n(array.data_, size, item);
    return array;
  }

  // The items lie on the host.
  static Array copy_of(std::span<const T> items) {
    return Array(static_cast<Index>(items.size()), usual_memory(), items.data());
  }

  T* data() const { return data_; }
  Index size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](Index i) const { return data_[i]; }

  const DeviceMemory* memory() const { return buffer_ ? buffer_->memory() : nullptr; }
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
  // Ids, offsets and counts stay on the host.
  static const DeviceMemory* usual_memory() {
    return std::is_same_v<T, float> ? active_memory() : nullptr;
  }

  std::shared_ptr<Buffer> buffer_;
  T* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace sampan
