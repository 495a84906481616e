#include "sampan/ops/registry.h"

namespace sampan::ops {

const OpDefinition* find_op(std::string_view name) {
  static const OpDefinitions kOps = [] {
    OpDefinitions all;
    for (const auto family :
         {arithmetic_ops, axes_ops, batched_matmul_ops, constant_ops, chunk_ops, edit_distance_ops,
          id_ops, reduction_ops, regrouping_ops, top_k_ops}) {
      all.merge(family());
    }
    return all;
  }();
  const auto found = kOps.find(name);
  return found == kOps.end() ? nullptr : &found->second;
}

}  // namespace sampan::ops
