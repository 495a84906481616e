#pragma once

#include <cstdint>
#include <string>

#include "paddle/error.h"
#include "sampan/base/error.h"
#include "sampan/base/function_ref.h"
#include "sampan/base/types.h"

namespace sampan::capi {

// An error that names its own code. The engine's errors get theirs from their class.
class Failure : public Error {
 public:
  Failure(paddle_error code, const std::string& message) : Error(message), code_(code) {}
  paddle_error code() const { return code_; }

 private:
  paddle_error code_;
};

template <class... Parts>
[[noreturn]] void fail(paddle_error code, const Parts&... parts) {
  throw Failure(code, text(parts...));
}

// Runs the body of a C function, and turns what it throws into a code and this thread's message.
paddle_error guarded(FunctionRef<void()> body, const char* function = __builtin_FUNCTION());

template <class T>
T* required(T* pointer, const char* what) {
  if (pointer == nullptr) fail(kPD_NULLPTR, what, " is NULL");
  return pointer;
}

// An array, which may be NULL if it has no items.
template <class T>
T* required(T* items, Index count, const char* what) {
  return count == 0 ? items : required(items, what);
}

// A size that a caller gave.
Index checked_size(std::uint64_t size, const char* what);

void refuse_gpu(bool use_gpu);

// Writes a line to the standard error stream.
void show(const std::string& line);

}  // namespace sampan::capi
