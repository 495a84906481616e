#pragma once

#include <paddle/error.h>

#include <memory>
#include <stdexcept>
#include <string>

// The inner namespace keeps these names apart from the engine's own in a static link.
namespace sampan {
inline namespace v1 {

// What every function of this API throws. The call that threw has changed nothing.
class Error : public std::runtime_error {
 public:
  Error(paddle_error code, const std::string& message) : std::runtime_error(message), code_(code) {}
  paddle_error code() const { return code_; }

 private:
  paddle_error code_;
};

}  // namespace v1

// Not part of the API.
namespace over_c {

inline void check(paddle_error code) {
  if (code != kPD_NO_ERROR) throw Error(code, paddle_error_message());
}

using Handle = std::unique_ptr<void, paddle_error (*)(void*)>;

// Takes over what a C constructor returned.
inline Handle own(void* handle, paddle_error (*destroy)(void*)) {
  if (handle == nullptr) check(kPD_UNDEFINED_ERROR);
  return {handle, destroy};
}

}  // namespace over_c
}  // namespace sampan
