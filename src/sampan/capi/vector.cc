#include "paddle/vector.h"

#include <algorithm>

#include "sampan/capi/argument.h"

using namespace sampan;
using namespace sampan::capi;

paddle_ivector paddle_ivector_create(int* array, uint64_t size, bool copy, bool use_gpu) {
  return created([&] {
    refuse_gpu(use_gpu);
    const std::span<int> items(required(array, checked_size(size, "the size"), "the array"), size);
    return wrap(VectorReference{copy ? Vector::owning(Array<int>::copy_of(items))
                                     : std::make_shared<Vector>(Vector{items})});
  });
}

paddle_ivector paddle_ivector_create_none() {
  return created([] { return wrap(VectorReference{}); });
}

paddle_error paddle_ivector_destroy(paddle_ivector vector) {
  return guarded([&] { destroy<VectorReference>(vector); });
}

paddle_error paddle_ivector_get(paddle_ivector vector, int** items) {
  return guarded(
      [&] { *required(items, "items") = target_of<VectorReference>(vector)->items.data(); });
}

paddle_error paddle_ivector_get_size(paddle_ivector vector, uint64_t* size) {
  return guarded(
      [&] { *required(size, "size") = target_of<VectorReference>(vector)->items.size(); });
}

paddle_error paddle_ivector_resize(paddle_ivector vector, uint64_t size) {
  return guarded([&] {
    Vector& found = *target_of<VectorReference>(vector);
    if (size <= found.items.size()) {
      found.items = found.items.first(size);
      return;
    }
    const auto larger = Array<int>::filled(checked_size(size, "the size"), 0);
    std::copy(found.items.begin(), found.items.end(), larger.data());
    found = {{larger.begin(), larger.end()}, larger};
  });
}
