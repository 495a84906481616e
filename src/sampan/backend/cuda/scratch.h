#pragma once

// Memory of the selected device for the length of a call. Work that is queued by then keeps it.

#include <array>
#include <cstring>
#include <span>
#include <tuple>
#include <vector>

#include "sampan/backend/cuda/gpu.h"
#include "sampan/base/error.h"

namespace sampan::cuda {

// count * item_bytes, or a MemoryError if that overflows.
inline std::size_t bytes_of(Index count, std::size_t item_bytes) {
  std::size_t bytes = 0;
  if (count < 0 || __builtin_mul_overflow(count, item_bytes, &bytes)) {
    throw MemoryError(text("no GPU has room for ", count, " items of ", item_bytes, " bytes"));
  }
  return bytes;
}

template <class T>
class Scratch {
 public:
  explicit Scratch(Index count)
      : gpu_(selected_gpu()), data_(static_cast<T*>(gpu_.allocate(bytes_of(count, sizeof(T))))) {}
  ~Scratch() { gpu_.release(data_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T* address() const { return data_; }
  View<T> view() const { return data_; }
  void download(T* host, Index count) const { gpu_.download(host, data_, count * sizeof(T)); }
  T first() const {
    T item{};
    download(&item, 1);
    return item;
  }

 private:
  Gpu& gpu_;
  T* data_;
};

// A copy of ids or offsets, which is uploaded only if the device lacks it. Of nothing it is null.
template <class T>
class Staged {
 public:
  Staged(const T* host, Index count) : block_(selected_gpu().stage(host, count * sizeof(T))) {}
  explicit Staged(std::span<const T> host) : Staged(host.data(), std::ssize(host)) {}

  View<const T> view() const { return static_cast<const T*>(block_.get()); }

 private:
  std::shared_ptr<const void> block_;
};

// The lists that one launch works through, in one upload.
template <class... Items>
class Lists {
 public:
  explicit Lists(const std::vector<Items>&... lists) : Lists(joined(lists...)) {}

  template <std::size_t kNumber>
  auto view() const {
    using Item = std::tuple_element_t<kNumber, std::tuple<Items...>>;
    return View<Item>(reinterpret_cast<Item*>(device_.address() + starts_[kNumber]));
  }

 private:
  using Starts = std::array<std::size_t, sizeof...(Items)>;

  struct Joined {
    std::vector<char> bytes;
    Starts starts;
  };

  explicit Lists(const Joined& host) : starts_(host.starts), device_(std::ssize(host.bytes)) {
    selected_gpu().upload(device_.address(), host.bytes.data(), host.bytes.size());
  }

  static Joined joined(const std::vector<Items>&... lists) {
    constexpr std::size_t kAlignment = 16;
    Joined result;
    result.bytes.reserve(((std::span(lists).size_bytes() + kAlignment) + ...));
    std::size_t number = 0;
    const auto append = [&](const auto& list) {
      result.bytes.resize(divide_up(std::ssize(result.bytes), kAlignment) * kAlignment);
      result.starts[number++] = result.bytes.size();
      const char* const first = reinterpret_cast<const char*>(list.data());
      result.bytes.insert(result.bytes.end(), first, first + std::span(list).size_bytes());
    };
    (append(lists), ...);
    return result;
  }

  Starts starts_;
  Scratch<char> device_;
};

}  // namespace sampan::cuda
