#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "sampan/backend/scalar.h"

namespace sampan::cuda {

#ifdef SAMPAN_CUDA_HOST
// The real memory behind a device address, and the part of its block on either side.
struct Located {
  void* data = nullptr;
  Index bytes_before = 0;
  Index bytes_after = 0;
};

// Throws unless the address is null or in a live block of the selected device.
Located locate(const void* address);
[[noreturn]] void throw_out_of_bounds();
#endif

// Device memory as a kernel sees it. On a GPU it is a bare pointer. The emulator checks the
// address when the view is made, and every access against the ends of its block.
template <class T>
class View {
 public:
  View() = default;

#ifdef SAMPAN_CUDA_HOST
  View(T* address) : View(locate(address)) {}
  explicit View(const Located& found)
      : data_(static_cast<T*>(found.data)),
        first_(-found.bytes_before / Index{sizeof(T)}),
        end_(found.bytes_after / Index{sizeof(T)}) {}
  template <class U>
    requires std::is_same_v<const U, T>
  View(const View<U>& other) : data_(other.data_), first_(other.first_), end_(other.end_) {}

  constexpr T& operator[](Index i) const {
    if (i < first_ || i >= end_) throw_out_of_bounds();
    return data_[i];
  }
  constexpr View operator+(Index items) const {
    View moved = *this;
    moved.data_ += items;
    moved.first_ -= items;
    moved.end_ -= items;
    return moved;
  }
#else
  constexpr View(T* address) : data_(address) {}
  template <class U>
    requires std::is_same_v<const U, T>
  constexpr View(const View<U>& other) : data_(other.data_) {}

  constexpr T& operator[](Index i) const { return data_[i]; }
  constexpr View operator+(Index items) const { return data_ + items; }
#endif

  constexpr bool operator==(std::nullptr_t) const { return data_ == nullptr; }
  // For the vendors' libraries, atomic additions, and telling whether two views are the same.
  constexpr T* data() const { return data_; }

 private:
  template <class U>
  friend class View;

  T* data_ = nullptr;
#ifdef SAMPAN_CUDA_HOST
  Index first_ = 0;
  Index end_ = 0;
#endif
};

using In = View<const Real>;
using Out = View<Real>;
using Ids = View<const Index>;

// An operand of cuBLAS or cuDNN: reals, or else their bfloat16 forms.
struct Numbers {
  Numbers() = default;
  Numbers(In full) : reals(full) {}
  Numbers(View<const std::uint16_t> short_forms) : halves(short_forms) {}

  const void* data() const {
    return halves != nullptr ? static_cast<const void*>(halves.data()) : reals.data();
  }

  In reals;
  View<const std::uint16_t> halves;
};

// The same for a result.
struct Results {
  Results(Out full) : reals(full) {}
  Results(View<std::uint16_t> short_forms) : halves(short_forms) {}

  void* data() const {
    return halves != nullptr ? static_cast<void*>(halves.data()) : reals.data();
  }

  Out reals;
  View<std::uint16_t> halves;
};

}  // namespace sampan::cuda
