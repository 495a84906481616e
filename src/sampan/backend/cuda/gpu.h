#pragma once

#include <span>
#include <utility>

#include "sampan/backend/cuda/view.h"
#include "sampan/backend/device.h"

namespace sampan::cuda {

Gpu& open_gpu(int id);
// The one that the calling thread selected. Throws if there is none.
Gpu& selected_gpu();
void all_reduce(std::span<Gpu* const> gpus, std::span<Real* const> arrays, Index count);

// count * item_bytes, or a MemoryError if that overflows.
std::size_t bytes_of(Index count, std::size_t item_bytes);

// Memory of the selected device for the length of a call. Work that is queued by then keeps it.
template <class T>
class Scratch {
 public:
  explicit Scratch(Index count)
      : gpu_(selected_gpu()), data_(static_cast<T*>(gpu_.allocate(bytes_of(count, sizeof(T))))) {}
  // A copy of host memory.
  Scratch(const T* host, Index count) : Scratch(count) {
    gpu_.upload(data_, host, count * sizeof(T));
  }
  explicit Scratch(std::span<const T> host) : Scratch(host.data(), std::ssize(host)) {}
  ~Scratch() { gpu_.release(data_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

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

}  // namespace sampan::cuda
