#pragma once

#include "sampan/graph/registry.h"

namespace sampan::ops {

// Null if no op has that name.
const OpDefinition* find_op(std::string_view name);

// The families, each defined in the file of that name.
OpDefinitions arithmetic_ops();
OpDefinitions axes_ops();
OpDefinitions batched_matmul_ops();
OpDefinitions constant_ops();
OpDefinitions chunk_ops();
OpDefinitions edit_distance_ops();
OpDefinitions id_ops();
OpDefinitions reduction_ops();
OpDefinitions regrouping_ops();
OpDefinitions top_k_ops();

}  // namespace sampan::ops
