#include "sampan/capi/status.h"

#include <array>
#include <cstdio>
#include <new>

namespace sampan::capi {
namespace {

// Of a fixed size, so that a lack of memory can be reported too.
thread_local std::array<char, 2048> latest_message;

paddle_error code_of(const std::exception& error) {
  if (const auto* failure = dynamic_cast<const Failure*>(&error)) return failure->code();
  if (dynamic_cast<const FormatError*>(&error) != nullptr) return kPD_PROTOBUF_ERROR;
  if (dynamic_cast<const DataError*>(&error) != nullptr) return kPD_OUT_OF_RANGE;
  if (dynamic_cast<const ModelError*>(&error) != nullptr) return kPD_NOT_SUPPORTED;
  return kPD_UNDEFINED_ERROR;
}

}  // namespace

paddle_error guarded(FunctionRef<void()> body, const char* function) {
  try {
    body();
    return kPD_NO_ERROR;
  } catch (const std::exception& error) {
    const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
    std::snprintf(latest_message.data(), latest_message.size(), "%s: %s", function,
                  no_memory ? "out of memory" : error.what());
    return code_of(error);
  }
}

Index checked_size(std::uint64_t size, const char* what) {
  // Far beyond any memory, and low enough that sizes can be added.
  constexpr std::uint64_t kLargest = std::uint64_t{1} << 56;
  if (size > kLargest) {
    fail(kPD_OUT_OF_RANGE, what, " is ", std::to_string(size), ", but must be at most ", kLargest);
  }
  return static_cast<Index>(size);
}

void refuse_gpu(bool use_gpu) {
  if (use_gpu)
    fail(kPD_NOT_SUPPORTED, "this build of Sampan computes on the CPU; use_gpu must be false");
}

void show(const std::string& line) { std::fprintf(stderr, "%s\n", line.c_str()); }

}  // namespace sampan::capi

const char* paddle_error_string(paddle_error err) {
  switch (err) {
    case kPD_NO_ERROR:
      return "";
    case kPD_NULLPTR:
      return "nullptr error";
    case kPD_OUT_OF_RANGE:
      return "out of range error";
    case kPD_PROTOBUF_ERROR:
      return "protobuf error";
    case kPD_NOT_SUPPORTED:
      return "not supported error";
    default:
      return "undefined error";
  }
}

const char* paddle_error_message() { return sampan::capi::latest_message.data(); }
