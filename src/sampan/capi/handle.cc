#include "sampan/capi/handle.h"

#include <cstring>

namespace sampan::capi {
namespace {

const char* type_name(Tag tag) {
  switch (tag) {
    case Tag::kMatrix:
      return "paddle_matrix";
    case Tag::kVector:
      return "paddle_ivector";
    case Tag::kArguments:
      return "paddle_arguments";
    case Tag::kMachine:
      return "paddle_gradient_machine";
    case Tag::kTrainer:
      return "paddle_trainer";
  }
  return "pointer that is no handle";
}

}  // namespace

void check_handle(const void* handle, Tag wanted) {
  if (handle == nullptr) fail(kPD_NULLPTR, "the ", type_name(wanted), " is NULL");
  Tag found{};
  std::memcpy(&found, handle, sizeof found);
  if (found != wanted) {
    fail(kPD_NOT_SUPPORTED, "it needs a ", type_name(wanted), ", but got a ", type_name(found));
  }
}

void* created(FunctionRef<void*()> create, const char* function) {
  void* handle = nullptr;
  guarded([&] { handle = create(); }, function);
  return handle;
}

}  // namespace sampan::capi
