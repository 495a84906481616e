#include "sampan/ops/registry.h"

namespace sampan::ops {

const OpDefinition* find_op(std::string_view name) {
  static const OpDefinitions kOps = [] {
    OpDefinitions all;
    for (const auto family :
         {arithmetic_ops, axes_ops, batched_matmul_ops, constant_ops, reduction_ops}) {
      all.merge(family());
    }
    return all;
  }();
  const auto found = kOps.find(name);
  return found == kOps.end() ? nullptr : &found->second;
}

}  // namespace sampan::ops
