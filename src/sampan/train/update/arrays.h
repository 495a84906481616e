#pragma once

#include <algorithm>
#include <string>
#include <type_traits>

#include "sampan/backend/accelerator.h"
#include "sampan/base/buffer.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/train/optimizer.h"

// Making, saving and restoring the arrays of an optimizer's state. Those of reals and doubles lie
// on the active device, and all others on the host.

namespace sampan {

template <class T>
void fill_zeros(T* items, Index count) {
  if (std::is_floating_point_v<T> && active_gpu() != nullptr) {
    if (count > 0) active_gpu()->gpu().zero(items, count * sizeof(T));
    return;
  }
  parallel_ranges(count, 1, [&](Range part) { std::fill_n(items + part.begin, part.size(), T{}); });
}

template <class T>
Array<T> zeros(Index size) {
  Array<T> array(size);
  fill_zeros(array.data(), size);
  return array;
}

// Makes room for `capacity` items, keeping the first `used`.
template <class T>
void reserve(Array<T>& array, Index used, Index capacity) {
  if (array.size() >= capacity) return;
  const Accelerator* gpu = std::is_floating_point_v<T> ? active_gpu() : nullptr;
  const Array<T> larger(capacity, gpu);
  const DeviceScope scope(gpu);
  parallel_ranges(used, 2, [&](Range part) {
    copy_numbers(array.data() + part.begin, part.size(), larger.data() + part.begin);
  });
  array = larger;
}

template <class T>
Array<T> array_of(std::initializer_list<T> items) {
  return Array<T>::copy_of({items.begin(), items.size()});
}

// Throws FormatError unless the array is there with this size.
template <class T>
Array<T> saved_array(const std::map<std::string, Array<T>>& arrays, const std::string& name,
                     Index size) {
  const auto found = arrays.find(name);
  if (found == arrays.end()) {
    throw FormatError(text("the optimizer's saved state has no array '", name,
                           "'; it comes from another optimizer or network"));
  }
  if (found->second.size() != size) {
    throw FormatError(text("the optimizer's saved array '", name, "' has ", found->second.size(),
                           " items, but needs ", size));
  }
  return found->second;
}

// The same for counts, which must lie in [0, limit].
inline Array<Index> saved_counts(const OptimizerState& saved, const std::string& name, Index size,
                                 Index limit) {
  Array<Index> counts = saved_array(saved.integers, name, size);
  for (const Index count : counts) {
    if (count >= 0 && count <= limit) continue;
    throw FormatError(text("the optimizer's saved array '", name, "' holds ", count,
                           ", but accepts only 0 to ", limit));
  }
  return counts;
}

}  // namespace sampan
