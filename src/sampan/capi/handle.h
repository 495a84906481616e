#pragma once

#include <cstdint>
#include <utility>

#include "sampan/capi/status.h"

namespace sampan::capi {

// The first word of every handle. The values are unlikely to begin anything else.
enum class Tag : std::uint32_t {
  kMatrix = 0x53504d58,
  kVector = 0x53505643,
  kArguments = 0x53504147,
  kMachine = 0x5350474d,
  kTrainer = 0x53505452,
};

// Throws unless the handle has that tag.
void check_handle(const void* handle, Tag wanted);

// What a C handle points to: a tag, and a `T` that names its tag as `T::kTag`.
template <class T>
struct Handle {
  Tag tag = T::kTag;
  T object;
};

template <class T>
void* wrap(T object) {
  return new Handle<T>{.object = std::move(object)};
}

template <class T>
T& unwrap(void* handle) {
  check_handle(handle, T::kTag);
  return static_cast<Handle<T>*>(handle)->object;
}

template <class T>
void destroy(void* handle) {
  check_handle(handle, T::kTag);
  delete static_cast<Handle<T>*>(handle);
}

// The body of a constructor that returns its handle, or NULL.
void* created(FunctionRef<void*()> create, const char* function = __builtin_FUNCTION());

}  // namespace sampan::capi
